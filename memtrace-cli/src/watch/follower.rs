//! Keeps one file's analysis and status up to date.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memtrace_format::record::{Ending, Header, Record};

use super::job::Rank;
use super::process::{Presence, Process};
use super::status::{Status, Vigil};
use crate::input::{self, Entry, Look, Tail};
use crate::run::Reader;

/// What judging a run may take for each look at its file. One with hundreds of paths takes longer,
/// and so is judged at every few looks.
const TIME_TO_JUDGE: Duration = Duration::from_millis(4);
const MAX_LOOKS_UNJUDGED: u32 = 10;

pub struct Follower {
    path: PathBuf,
    timeout: Duration,
    tail: Tail,
    /// Of the entries since `header`.
    reader: Reader,
    header: Option<Header>,
    writer: Option<Writer>,
    rank: Rank,
    /// Whether `rank` lacks some of the entries.
    is_behind: bool,
    /// For how many more looks it may stay so, while the file grows.
    looks_to_skip: u32,
}

/// The run that is being followed. It stays the same when the cap replaces its file.
struct Writer {
    header: Header,
    process: Process,
    vigil: Vigil,
}

impl Follower {
    pub fn of_each(paths: &[PathBuf], timeout: Duration) -> Vec<Self> {
        paths.iter().map(|path| Self::new(path, timeout)).collect()
    }

    fn new(path: &Path, timeout: Duration) -> Self {
        Self {
            path: path.to_owned(),
            timeout,
            tail: Tail::new(path),
            reader: Reader::default(),
            header: None,
            writer: None,
            rank: Rank::unread(path),
            is_behind: false,
            looks_to_skip: 0,
        }
    }

    pub fn rank(&self) -> Rank {
        self.rank.clone()
    }

    /// Reads what is new. A failure to read is only a note once a run is known, since a shared
    /// file system's failures pass.
    pub fn look(&mut self) -> Result<(), input::Error> {
        let presence = self.writer.as_mut().map(|writer| writer.process.look(&self.path));
        let look = self.tail.look(|entry| {
            if let Entry::Record(Record::Header(header)) = entry {
                (self.reader, self.header) = (Reader::default(), Some(header.clone()));
            }
            if let Entry::Record(Record::Header(_) | Record::Refusal(_) | Record::End(_)) = entry {
                self.looks_to_skip = 0;
            }
            self.reader.add(entry);
        });
        self.rank.notes = Vec::from_iter(self.tail.warning().map(str::to_owned));
        let look = match look {
            Ok(Look::Absent) if self.writer.is_some() => {
                self.rank.notes.push("the file is gone, and these are its last figures".into());
                Look::Absent
            }
            Err(error) if error.is_io() && self.writer.is_some() => {
                self.rank.notes.push(error.to_string());
                Look::Absent
            }
            other => other?,
        };
        let has_grown = matches!(look, Look::Changed { .. });
        self.is_behind |= has_grown;
        self.catch_up(has_grown && presence != Some(Presence::Exited));
        self.rank.status = self.judge(look, presence.unwrap_or(Presence::Unknown));
        Ok(())
    }

    /// A file that is not growing may be a dead job's, whose last figures must not wait.
    fn catch_up(&mut self, is_growing: bool) {
        if is_growing && self.looks_to_skip > 0 {
            self.looks_to_skip -= 1;
        } else if std::mem::take(&mut self.is_behind) {
            let start = Instant::now();
            self.rank.run = Some(Arc::new(self.reader.run(self.rank.file.clone())));
            let looks = start.elapsed().div_duration_f64(TIME_TO_JUDGE) as u32;
            self.looks_to_skip = looks.min(MAX_LOOKS_UNJUDGED);
        }
    }

    fn judge(&mut self, look: Look, presence: Presence) -> Status {
        let (Some(header), Some(run)) = (&self.header, &self.rank.run) else {
            return Status::Waiting;
        };
        let now = Instant::now();
        let status = match (&mut self.writer, look) {
            (Some(writer), Look::Changed { .. }) if writer.header == *header => {
                writer.vigil.judge(now, presence, true)
            }
            (writer, Look::Changed { modified }) => {
                let age = modified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
                let writer = writer.insert(Writer {
                    header: header.clone(),
                    process: Process::of(header),
                    vigil: Vigil::new(self.timeout, now, age),
                });
                // Seen now, its death is known at once. Not found now, it may have just written
                // its last lines, which the next look must not take for a sign of life.
                let presence = match writer.process.look(&self.path) {
                    Presence::NotFound => Presence::Unknown,
                    presence => presence,
                };
                writer.vigil.judge(now, presence, false)
            }
            (Some(writer), _) => writer.vigil.judge(now, presence, false),
            (None, _) => Status::Waiting,
        };
        match run.ending {
            Ending::CutShort => status,
            Ending::Panic | Ending::Signal { .. } => Status::Died,
            Ending::Orderly | Ending::Exit { .. } => Status::Ended,
        }
    }
}
