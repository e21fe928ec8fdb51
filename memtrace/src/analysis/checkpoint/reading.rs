//! Puts a checkpoint together from its lines, and checks it.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

use super::text::{Checksum, MAX_BYTES, VERSION};
use crate::analysis::run::Analysis;
use crate::analysis::timeline::past::Past;
use crate::base::units::Bytes;
use crate::model::record::Record;

/// All of a run up to the place in its recording where this stands.
#[derive(Debug, Deserialize)]
pub struct Checkpoint {
    /// What the records added up to.
    pub analysis: Analysis,
    /// Their timeline.
    pub past: Past,
}

/// Why a checkpoint cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It has a version that this release does not know.
    Version(u32),
    /// One of its lines is missing.
    Incomplete,
    /// It is longer than any that is written.
    TooLong,
    /// Its text is not what was written.
    Altered,
    /// Its text is not what any run could have left.
    Unsound,
}

/// Follows a recording's records, for the checkpoints that make up for missing ones.
#[derive(Debug, Default)]
pub struct Assembly {
    /// A reader that has seen every record has no use for a checkpoint.
    is_needed: bool,
    progress: Progress,
}

#[derive(Debug, Default)]
enum Progress {
    #[default]
    Between,
    Gathering {
        text: String,
        parts: u32,
    },
    /// In a checkpoint whose flaw has been told.
    Skipping,
}

impl Assembly {
    /// Takes the next record, and gives the checkpoint that it completes or shows to be of no use.
    /// One that the file's end cuts short gives nothing, since any kill may do that.
    #[inline]
    pub fn add(&mut self, record: Record<'_>) -> Option<Result<Box<Checkpoint>, Flaw>> {
        self.is_needed |= matches!(record, Record::Dropped(_));
        if !self.is_needed {
            return None;
        }
        let progress = std::mem::take(&mut self.progress);
        let Record::Checkpoint(line) = record else {
            return matches!(progress, Progress::Gathering { .. }).then_some(Err(Flaw::Incomplete));
        };
        let text = match progress {
            _ if line.part == 0 => Ok(String::new()),
            Progress::Gathering { text, parts } if parts == line.part => Ok(text),
            Progress::Skipping => {
                self.progress = Progress::Skipping;
                return None;
            }
            _ => Err(Flaw::Incomplete),
        };
        let text = match text {
            _ if line.version != VERSION => Err(Flaw::Version(line.version)),
            Ok(text) if text.len() + line.text.len() > MAX_BYTES => Err(Flaw::TooLong),
            text => text.map(|text| text + &line.text),
        };
        let checkpoint = match (text, line.checksum) {
            (Ok(text), None) => {
                self.progress = Progress::Gathering { text, parts: line.part.wrapping_add(1) };
                return None;
            }
            (Ok(text), Some(sum)) if Checksum::EMPTY.and(&text).0 == sum => parse(&text),
            (Ok(_), Some(_)) => Err(Flaw::Altered),
            (Err(flaw), _) => Err(flaw),
        };
        (self.is_needed, self.progress) = match checkpoint {
            Ok(_) => (false, Progress::Between),
            Err(_) => (true, Progress::Skipping),
        };
        Some(checkpoint)
    }
}

pub(super) fn parse(text: &str) -> Result<Box<Checkpoint>, Flaw> {
    let checkpoint = serde_json::from_str::<Box<Checkpoint>>(text).ok();
    checkpoint.filter(|checkpoint| checkpoint.analysis.is_sound()).ok_or(Flaw::Unsound)
}

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => write!(
                f,
                "it is of version {version}, and this release reads {VERSION}: install a newer memtrace"
            ),
            Self::Incomplete => f.write_str("a part of it is missing"),
            Self::TooLong => write!(f, "it is over the limit of {}", Bytes(MAX_BYTES as u64)),
            Self::Altered => f.write_str("it does not match its checksum"),
            Self::Unsound => f.write_str("it is not a state that a run can be in"),
        }
    }
}
