//! Converts recordings of formats 1 and 2 as they are read, so that nothing else knows of them.
//!
//! Their lines are today's records written out in full. They have no histories, which [`owners`]
//! works out from their reports. Their [`checkpoint`] is the state of an analysis that is gone.

mod checkpoint;
mod owners;
mod series;

use memtrace_format::history::History;
use memtrace_format::record::{End, Record};
use memtrace_format::report::Report;

use self::checkpoint::Parts;
pub use self::checkpoint::{LastRecords, Part};
use self::owners::Owners;
use super::checkpoint::Assembled;

/// The newest format that needs converting.
pub const FORMAT: u32 = 2;

pub struct Converter {
    format: u32,
    owners: Owners,
    parts: Parts,
    end: Option<End>,
    /// Whether the histories have changed since they were last taken.
    has_news: bool,
}

impl Converter {
    pub fn new(format: u32) -> Self {
        Self {
            format,
            owners: Owners::default(),
            parts: Parts::default(),
            end: None,
            has_news: false,
        }
    }

    /// Takes a record, and the line that it was read from.
    pub fn add(&mut self, record: Record<'_>, line: &[u8]) {
        match record {
            Record::Report(report @ Report { recursive: false, .. }) if self.format == 1 => {
                self.owners.add_format_1(report);
            }
            Record::Report(report @ Report { recursive: false, .. }) => {
                self.owners.add_format_2(report, &serde_json::from_slice(line).unwrap_or_default());
            }
            Record::End(end) => self.end = Some(end.clone()),
            _ => return,
        }
        self.has_news = true;
    }

    /// Takes a line of a checkpoint. Once that is complete, `last` has the records that it kept.
    pub fn add_part(&mut self, part: &Part, last: &mut LastRecords) -> Assembled {
        let converted = self.parts.add(part)?.and_then(|text| checkpoint::convert(&text));
        Some(converted.map(|(checkpoint, owners, records)| {
            (self.owners, self.has_news, *last) = (owners, true, records);
            checkpoint
        }))
    }

    /// Notes a line that is no part of a checkpoint.
    pub fn interrupt(&mut self) -> Assembled {
        self.parts.interrupt().map(Err)
    }

    /// Every owner's history, unless none has changed.
    pub fn take_news(&mut self) -> Vec<History> {
        if std::mem::take(&mut self.has_news) {
            self.owners.histories(self.end.as_ref())
        } else {
            Vec::new()
        }
    }
}
