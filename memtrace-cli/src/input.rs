//! Reads a recording as a stream of records, in constant memory.

mod checkpoint;
mod error;
mod growing;
mod lines;
mod old;
mod parser;
mod recording;
mod sites;
mod source;
mod tail;

pub use checkpoint::Checkpoint;
pub use error::Error;
pub use recording::{Entry, Recording, can_reopen, check_stdin_once, is_recording};
pub use tail::{Look, Tail};
