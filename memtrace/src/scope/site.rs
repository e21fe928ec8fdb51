//! One scope in the source.

use super::every::Windows;
use crate::context::SiteId;
use crate::publish::event::ScopeEvents;

/// What the calls of one scope in the source share.
#[derive(Debug)]
pub struct Site {
    pub(super) events: ScopeEvents,
    pub(super) windows: Windows,
}

impl Site {
    /// A site that has had no calls.
    #[expect(clippy::new_without_default, reason = "it only ever initialises a static")]
    pub const fn new() -> Self {
        Self { events: ScopeEvents::new(), windows: Windows::new() }
    }

    #[inline]
    pub(super) fn id(&'static self) -> SiteId {
        SiteId(std::ptr::from_ref(self).addr())
    }
}
