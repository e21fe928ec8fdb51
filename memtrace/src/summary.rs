//! What a run's reports add up to: its peaks, a tree of scopes, the failed allocations and the leaks.
//!
//! [`Summary::overview`](crate::layer::Summary::overview) gives these types at any time. The
//! command-line tool computes the same from a recording.

pub use crate::analysis::overview::{Overview, ScopeStats};
pub use crate::analysis::peak::{OutOfMemory, Peak};
pub use crate::analysis::verdict::{Leak, StillLive};
pub use crate::model::holdings::{Beside, LimitKind, Owner};
pub use crate::model::resource::Resource;
