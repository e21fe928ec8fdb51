//! Scopes: from a place in the source, through the meters, to a report.
//!
//! A macro expands to a [`Site`]. [`Site::begin`] decides what this call is for and gives an
//! [`Entry`] for its arguments, which becomes a [`Prepared`] call. That is opened by a guard at
//! once, or by a future when it is first polled.

mod call;
mod every;
mod future;
mod guard;
mod handle;
mod meters;
mod path;
mod site;
mod stack;

pub use self::future::Scoped;
pub use self::guard::{ScopeGuard, measure};
pub use self::handle::{HandleGuard, ScopeHandle};
pub(crate) use self::path::live_bytes_by_path;
pub use self::site::{Entry, Prepared, Site};
