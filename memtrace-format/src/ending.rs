//! How a run ended.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub enum Ending {
    /// The program dropped the guard, or finished the recorder.
    Orderly,
    /// A panic unwound through the guard, or aborted the process.
    Panic,
    /// The process exited while the run was going on.
    Exit {
        /// Its status, where the system tells that.
        exit_status: Option<i32>,
    },
    /// A signal ended the process.
    Signal {
        /// Its number.
        signal: i32,
    },
    /// No end is on record.
    CutShort,
}

impl Ending {
    /// Of a run that this thread is ending itself.
    pub fn here() -> Self {
        if std::thread::panicking() { Self::Panic } else { Self::Orderly }
    }

    /// One word or two, for a table.
    pub fn word(self) -> &'static str {
        match self {
            Self::Orderly => "orderly",
            Self::Panic => "panic",
            Self::Exit { .. } => "exit",
            Self::Signal { .. } => "signal",
            Self::CutShort => "cut short",
        }
    }

    /// Whether the program chose to end when it did.
    pub fn is_deliberate(self) -> bool {
        matches!(self, Self::Orderly | Self::Exit { .. })
    }

    /// Whether it did so with no sign of failure.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Orderly | Self::Exit { exit_status: None | Some(0) })
    }
}

/// What follows "the run".
impl Display for Ending {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Orderly => f.write_str("ended in order"),
            Self::Panic => f.write_str("ended in a panic"),
            Self::Exit { exit_status: None } => f.write_str("exited"),
            Self::Exit { exit_status: Some(status) } => write!(f, "exited with status {status}"),
            Self::Signal { signal } => match signal_name(signal) {
                Some(name) => write!(f, "was ended by {name}"),
                None => write!(f, "was ended by signal {signal}"),
            },
            Self::CutShort => f.write_str("was cut short"),
        }
    }
}

/// Only the numbers that every Unix shares, since a recording may come from another system.
fn signal_name(signal: i32) -> Option<&'static str> {
    Some(match signal {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        6 => "SIGABRT",
        13 => "SIGPIPE",
        14 => "SIGALRM",
        15 => "SIGTERM",
        24 => "SIGXCPU",
        25 => "SIGXFSZ",
        _ => return None,
    })
}
