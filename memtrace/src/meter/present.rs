//! The process as it is now, as records.

use crate::base::clock;
use crate::context::path;
use crate::model::record::End;

/// What a run that ended now would leave.
pub(crate) fn end() -> End {
    End { at_ns: clock::now_ns(), heap_live_bytes: path::large_bytes_by_path() }
}
