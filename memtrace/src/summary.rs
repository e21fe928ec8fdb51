//! What a run's reports add up to: its peaks, a tree of scopes, the failed allocations and the leaks.
//!
//! [`Summary::overview`](crate::layer::Summary::overview) gives these types at any time. The
//! command-line tool computes the same from a recording.

pub use memtrace_analysis::leaks::verdict::{Cause, Leak, StillLive};
pub use memtrace_analysis::overview::Overview;
pub use memtrace_analysis::peak::{OutOfMemory, Peak};
pub use memtrace_analysis::stats::ScopeStats;
pub use memtrace_format::holdings::{Beside, LimitKind, Owner};
pub use memtrace_format::host::RssParts;
pub use memtrace_format::space::Resource;
