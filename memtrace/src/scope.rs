//! Scopes: from a place in the source, through the meters, to a report.
//!
//! A macro expands to a [`Site`]. [`Site::begin`] decides what this call is for and gives an
//! [`Entry`] for its arguments, which opens at once under a guard, or becomes a [`Prepared`] call
//! that a future opens when it is first polled.
//!
//! A `tracing` [`span`] gets a site at run time, and its calls are opened by a layer.
//!
//! A `fast` call is some hundreds of instructions, so calls between these modules show in a
//! profile. The steps of opening and of closing are each inlined into one function that guards and
//! futures share, and what only some options need is kept out of line.

#![expect(clippy::inline_always, reason = "see above")]

mod call;
mod closing;
mod entry;
mod every;
mod future;
mod guard;
mod handle;
mod meters;
mod opening;
mod site;
pub(crate) mod span;
mod too_early;

pub use self::entry::{Entry, Prepared};
pub use self::future::Scoped;
pub use self::guard::{ScopeGuard, measure, no_scope};
pub use self::handle::{HandleGuard, ScopeHandle, carry, carry_each};
pub use self::site::Site;
pub use self::too_early::note_entry;
pub(crate) use self::too_early::warn_if_opened_too_early;
