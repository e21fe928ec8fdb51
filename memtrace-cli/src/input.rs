//! Reads a recording as a stream of records, in constant memory.

mod error;
mod growing;
mod lines;
mod parser;
mod recording;
mod source;
mod tail;

pub use error::Error;
pub use recording::{Entry, Recording, can_reopen, check_stdin_once, is_recording};
pub use tail::{Look, Tail};
