//! Reads a recording as a stream of records, in constant memory.

mod error;
mod lines;
mod parser;
mod recording;
mod source;

pub use error::Error;
pub use recording::{Entry, Recording, check_stdin_once, is_recording};
