//! One entry of a thread's stack.

use triomphe::Arc;

use super::account::Account;
use super::owner::Owner;
use super::path::{Name, Path, Source};
use super::tally::Tallies;
use memtrace_format::fields::Fields;

/// Tells one scope in the source from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(pub usize);

/// An open call, as the calls that open inside it see it.
#[derive(Clone, Debug)]
pub(super) struct Parent {
    pub(super) id: u64,
    pub(super) path: Path,
    pub(super) site: SiteId,
    /// Inside a call that `every` passes over, nothing synchronizes or reports.
    pub(super) is_muted: bool,
    /// Whether it is, or may be, a future's.
    pub(super) may_be_polled: bool,
    /// Its own fields and those of the calls around it.
    pub(super) fields: Option<Arc<Fields>>,
}

impl Parent {
    #[inline]
    pub(super) fn owns_memory(&self) -> bool {
        self.fields.is_some() || self.path.own_holder().is_none()
    }

    /// Whether a call of `site` named `name` inside this one has this one's path.
    #[inline]
    pub(super) fn is_repeated_by(&self, site: SiteId, name: &str) -> bool {
        // Two functions that are both called `forward` are no recursion, so the site must match.
        self.path.is_too_deep() || (self.site == site && self.path.ends_with(name))
    }
}

/// The path of a new call inside `parent`, and whether the call is a recursion.
#[inline(always)]
pub(super) fn path_inside(
    parent: Option<&Parent>,
    site: SiteId,
    name: Name<'_>,
    source: Source,
) -> (Path, bool) {
    match parent {
        Some(parent) if parent.is_repeated_by(site, name.text()) => (parent.path.clone(), true),
        _ => (Path::of(parent.map(|parent| &parent.path), name, source), false),
    }
}

/// A call that this thread runs, or its part in one from elsewhere.
#[derive(Debug)]
pub(super) struct Frame {
    /// What its guard finds it by.
    pub(super) key: u64,
    pub(super) call: Parent,
    /// The height of the stack at the frame that was current before this one.
    pub(super) opened_in: usize,
    /// What happened while this was the top frame, or in frames above it that have gone. It belongs
    /// to the figures of this frame and of all below, which hear of it when this one goes.
    pub(super) unsettled: Tallies,
    /// `None` until a block has needed an owner, or another thread has taken part. That is the
    /// usual case for a hot scope, which then closes with no more than an addition.
    pub(super) shared: Option<Shared>,
}

/// What a frame needs once other threads can reach it.
#[derive(Debug, Default)]
pub(super) struct Shared {
    /// The start of this frame's figures. The frames below have their own copy.
    pub(super) settled: Tallies,
    /// The account of the call whose home this frame is.
    pub(super) account: Option<Arc<Account>>,
    /// The calls that the frame joined, if it is a handle's or a resumed future's.
    pub(super) joined: Option<Owner>,
    /// How many of the stack's guests it brought.
    pub(super) guests: usize,
    /// This frame and all below it.
    pub(super) owner: Option<Owner>,
}

impl Frame {
    #[inline]
    pub(super) fn owner(&self) -> Option<&Owner> {
        self.shared.as_ref()?.owner.as_ref()
    }

    pub(super) fn guests(&self) -> usize {
        self.shared.as_ref().map_or(0, |shared| shared.guests)
    }
}
