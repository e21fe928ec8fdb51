//! How large and how long a rise must be. The tests of its shape are in `trend` and `chance`.

pub(super) const MIB: u64 = 1 << 20;

/// Fewer calls than this cannot be told from a start-up.
pub(crate) const MIN_CALLS: u64 = 8;
/// With no more than this many calls left there is no time to wait for more evidence, and
/// [`MIN_URGENT_CALLS`] are enough.
pub(super) const URGENT_CALLS: u64 = 32;
pub(super) const MIN_URGENT_CALLS: u64 = 5;

/// The smallest rise that gets a verdict: more than a list of losses comes to.
pub(super) const MIN_BYTES: u64 = 2 * MIB;
/// An owner may be one of several that share a leak.
pub(super) const MIN_OWNER_BYTES: u64 = MIN_BYTES / 4;
/// Allocators hold pages back and hand them out again, so the resident set wanders far more.
pub(super) const MIN_RSS_BYTES: u64 = 16 * MIB;
/// A total that rises more slowly is not worth a verdict that can name no owner, until it has come to
/// [`SLOW_BYTES`].
pub(super) const MIN_TOTAL_BYTES_A_CALL: f64 = 1024.0;
pub(super) const SLOW_BYTES: u64 = 256 * MIB;

/// Where no scope repeats, a rise is judged by time, and must last longer than reading a file does.
pub(super) const MIN_TIMED_NS: u64 = 1_000_000_000;
/// Scopes that are each called once are taken for a loop when there are this many side by side.
/// Fewer may be a program's stages.
pub(super) const MIN_ONE_OFF_SCOPES: usize = 32;
