//! How a check ends.

use std::fmt::Display;

use memtrace_cuda::{self as cuda, Cause};
use memtrace_format::units::Bytes;
use serde::{Deserialize, Serialize};

/// A job's result, or why it has none.
pub type Answer<T = ()> = Result<T, Stop>;

/// Why a check did not pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stop {
    Fail { expected: String, seen: String },
    Skip { reason: String },
}

impl Stop {
    pub fn fail(expected: impl Display, seen: impl Display) -> Self {
        Self::Fail { expected: expected.to_string(), seen: seen.to_string() }
    }

    pub fn skip(reason: impl Display) -> Self {
        Self::Skip { reason: reason.to_string() }
    }
}

impl From<cuda::Error> for Stop {
    fn from(cuda::Error { function, cause }: cuda::Error) -> Self {
        match cause {
            Cause::Missing => Self::skip(format_args!("the driver has no {function}")),
            // A card that others are using says nothing about the driver.
            Cause::Code(cuda::code::OUT_OF_MEMORY | cuda::code::DEVICE_UNAVAILABLE) => {
                Self::skip(format_args!("the device is full or taken: {function} gave {cause}"))
            }
            Cause::Code(_) => Self::fail(format_args!("{function} succeeds"), cause),
        }
    }
}

/// For a call that a sound device may lack.
pub fn if_supported<T>(answer: cuda::Result<T>) -> Answer<T> {
    answer.map_err(|error| match error.cause {
        Cause::Code(cuda::code::NOT_SUPPORTED) => {
            Stop::skip(format_args!("the device does not support {}", error.function))
        }
        _ => error.into(),
    })
}

/// Passes if one of several tries does. Other processes move the card's figures too.
pub fn in_one_of_several_tries(mut check: impl FnMut() -> Answer) -> Answer {
    (1..5).fold(check(), |answer, _| match answer {
        Err(Stop::Fail { .. }) => check(),
        settled => settled,
    })
}

/// Fails unless something `holds`.
pub fn ensure(holds: bool, expected: impl Display, seen: impl Display) -> Answer {
    if holds { Ok(()) } else { Err(Stop::fail(expected, seen)) }
}

/// Fails unless a figure, described by `what`, is right to the byte.
pub fn ensure_bytes(what: &str, expected: u64, seen: u64) -> Answer {
    let exactly = |bytes| format!("{} ({bytes} bytes)", Bytes(bytes));
    ensure(expected == seen, format_args!("{what} is {}", exactly(expected)), exactly(seen))
}

/// Fails unless a call is refused with this code.
pub fn ensure_refused<T: Copy>(function: &str, code: i32, answer: cuda::Result<T>) -> Answer {
    let expected = format_args!("{function} gives {}", Cause::Code(code));
    match answer {
        Ok(_) => Err(Stop::fail(expected, "success")),
        Err(error) if error.cause == Cause::Missing => Err(error.into()),
        Err(error) => ensure(error.cause == Cause::Code(code), expected, error.cause),
    }
}
