//! How a run ended.

use serde::{Deserialize, Serialize};

use crate::base::shutdown::Cause;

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
    pub(crate) fn here() -> Self {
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

impl From<Cause> for Ending {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Exit(exit_status) => Self::Exit { exit_status },
            Cause::Signal(signal) => Self::Signal { signal },
            Cause::Panic => Self::Panic,
        }
    }
}
