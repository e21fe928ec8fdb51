//! Hears every device allocation of the process, through CUPTI's callbacks, and keeps each device's
//! ledger.
//!
//! A callback runs on the program's thread, at the entry and the exit of a driver call. It may make
//! no driver call, and it must neither panic nor abort.

mod block;
mod blocks;
mod call;
mod callback;
mod heard;
mod sites;
mod start;
mod virtual_memory;

pub use self::blocks::pool_bytes;
pub use self::heard::{Heard, HeardWindow};
pub use self::start::{Silence, status};
pub use self::start::{has_started, meet, start};
