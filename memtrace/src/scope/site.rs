//! One scope in the source.

use std::sync::OnceLock;

use super::every::Windows;
use crate::publish::event::ScopeEvents;
use crate::spec::Spec;
use memtrace_core::base::sync::cached;
use memtrace_core::context::SiteId;
use memtrace_core::context::path::Name;
use memtrace_format::self_type;

/// What the calls of one scope in the source share.
#[derive(Debug)]
pub struct Site {
    pub(super) events: ScopeEvents,
    pub(super) windows: Windows,
    self_type: OnceLock<Option<&'static str>>,
}

impl Site {
    /// A site that has had no calls.
    #[expect(clippy::new_without_default, reason = "it only ever initialises a static")]
    pub const fn new() -> Self {
        Self { events: ScopeEvents::new(), windows: Windows::new(), self_type: OnceLock::new() }
    }

    /// The name that the source gives it.
    #[inline(always)]
    pub(super) fn name(&self, spec: &Spec) -> Name<'static> {
        match *cached(&self.self_type, || self_type::declared_in(spec.place?())) {
            Some(self_type) => Name::Method { name: spec.name, self_type },
            None => Name::Fixed(spec.name),
        }
    }

    #[inline]
    pub(super) fn id(&'static self) -> SiteId {
        SiteId(std::ptr::from_ref(self).addr())
    }
}
