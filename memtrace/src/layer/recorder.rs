//! Writes a recording that outlives the process.

mod file;
mod heartbeat;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::{io, mem};

use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use self::file::RecordingFile;
use self::heartbeat::Heartbeat;
use super::out_of_memory;
use crate::base::guard::Unmetered;
use crate::base::sync::Lock;
use crate::base::warning::Warning;
use crate::base::{clock, fork, rank, sys};
use crate::meter::present::Present;
use crate::meter::{call_stacks, system};
use crate::model::record::{Closing, FORMAT, Header, MAX_LINE_BYTES, Record};
use crate::model::report::Report;
use crate::publish::device_times;
use crate::publish::followers::Seat;
use crate::publish::sink::{self, Sink};

const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Records scopes to a JSON Lines file, for `memtrace report` and its kin. Clones share the file.
///
/// Each opening and closing is with the kernel before the program goes on, so after `SIGKILL`, an
/// abort or `process::exit` the file has every scope that finished and those that were open. It
/// hears of those whatever the log level.
///
/// The file is created at the first scope. One that exists is never overwritten: `run.jsonl`
/// becomes `run.rank0.4711.jsonl`, with the rank and process id. If it cannot be written, there is
/// one warning and the program goes on.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("run.jsonl");
/// let recorder = memtrace::layer::Recorder::new(&path).with_max_bytes(64 << 20);
/// tracing_subscriber::registry().with(recorder.clone()).init();
///
/// memtrace::resource_scope!("step", {});
/// recorder.finish();
/// assert_eq!(std::fs::read_to_string(&path)?.matches(r#""path":"step""#).count(), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder {
    shared: Arc<Shared>,
    seat: Seat,
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    max_bytes: AtomicU64,
    /// The fork generation that made the recorder.
    made_in: u32,
    output: Lock<Output>,
    failure: Warning,
    heartbeat: Lock<Option<Heartbeat>>,
    this: Weak<Shared>,
}

#[derive(Debug, Default)]
enum Output {
    #[default]
    Unopened,
    Open {
        file: RecordingFile,
        generation: u32,
        is_finished: bool,
    },
    Failed,
}

impl Recorder {
    /// A recorder that will write to `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        out_of_memory::record();
        call_stacks::start();
        let shared = Arc::new_cyclic(|this| Shared {
            // The program may change directory before its first scope.
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            max_bytes: AtomicU64::new(DEFAULT_MAX_BYTES),
            made_in: fork::generation(),
            output: Lock::default(),
            failure: Warning::new(),
            heartbeat: Lock::default(),
            this: this.clone(),
        });
        Self { shared, seat: Seat::new() }
    }

    /// Caps the file, by default at 256 MiB. At the cap it keeps the header, the scopes that are
    /// open and the newer half of the records.
    #[must_use]
    pub fn with_max_bytes(self, bytes: u64) -> Self {
        self.shared.max_bytes.store(bytes, Ordering::Relaxed);
        self
    }

    /// Notes that the program ended in order, and what is still live. Dropping the last clone does
    /// the same, but a global subscriber is never dropped.
    pub fn finish(&self) {
        let _unmetered = Unmetered::begin();
        self.shared.finish(None);
    }

    /// Like [`finish`](Self::finish), with the very figures that a summary is given.
    pub(crate) fn finish_at(&self, present: &Present) {
        self.shared.finish(Some(present));
    }

    /// Leaves no file behind, for a recorder that never got into a subscriber.
    pub(crate) fn abandon(&self) {
        *self.shared.output.lock() = Output::Failed;
    }
}

impl Shared {
    /// Runs `write` on this process's file, and if that fails gives up for good, with a warning.
    fn with_file(
        &self,
        write: impl FnOnce(&mut RecordingFile) -> io::Result<()>,
    ) -> Option<String> {
        let mut output = self.output.lock();
        if let Output::Open { generation, .. } = *output
            && generation != fork::generation()
        {
            // The parent's. The child may have reused its descriptor, so it is not closed either.
            mem::forget(mem::take(&mut *output));
        }
        let result = self.open(&mut output).and_then(|()| match &mut *output {
            Output::Open { file, is_finished, .. } => {
                *is_finished = false;
                write(file)
            }
            _ => Ok(()),
        });
        let error = result.err()?;
        *output = Output::Failed;
        let path = self.path.display();
        self.failure.text(format_args!("cannot record to {path}: {error}; going on without"))
    }

    fn open(&self, output: &mut Output) -> io::Result<()> {
        if matches!(output, Output::Unopened) {
            let header = Header {
                format: FORMAT,
                pid: std::process::id(),
                rank: rank::rank(),
                host: system::host_name(),
                start_unix_ms: clock::origin_unix_ms(),
                memory_limit_bytes: system::memory_limit(),
            };
            let max_bytes = self.max_bytes.load(Ordering::Relaxed);
            let file = RecordingFile::create(&self.path, &header, max_bytes)?;
            *output = Output::Open { file, generation: fork::generation(), is_finished: false };
        }
        Ok(())
    }

    /// Starts the heartbeat, unless this process has one.
    fn keep_beating(&self) -> Option<String> {
        static NO_THREAD: Warning = Warning::new();

        let mut heartbeat = self.heartbeat.lock();
        if heartbeat.as_ref().is_some_and(Heartbeat::is_beating) {
            return None;
        }
        let error = Heartbeat::start(self.this.clone()).map(|new| *heartbeat = Some(new)).err()?;
        NO_THREAD.text(format_args!("cannot record memory between scopes: {error}"))
    }

    fn finish(&self, present: Option<&Present>) {
        let _unmetered = Unmetered::begin();
        let heartbeat = self.heartbeat.lock().take();
        drop(heartbeat);
        let is_due = match *self.output.lock() {
            // A child that merely inherited the recorder has nothing to finish.
            Output::Unopened => self.made_in == fork::generation(),
            Output::Open { generation, is_finished, .. } => {
                generation == fork::generation() && !is_finished
            }
            Output::Failed => false,
        };
        if is_due {
            device_times::publish_the_rest(Some(self));
            let write = |present: &Present| {
                present.records().filter_map(|record| self.accept(record)).collect::<String>()
            };
            sys::write_stderr(&present.map_or_else(|| write(&out_of_memory::present()), write));
            if let Output::Open { is_finished, .. } = &mut *self.output.lock() {
                *is_finished = true;
            }
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.finish(None);
    }
}

impl Sink for Shared {
    fn accept(&self, record: Record<'_>) -> Option<String> {
        let line = line_of(record);
        self.with_file(|file| match record {
            Record::Open(opening) => file.append_opening(opening.id, line),
            Record::Report(&Report { id, .. }) | Record::Close(&Closing { id, .. }) => {
                file.append(&line).map(|()| file.forget_opening(id))
            }
            _ => file.append(&line),
        })
        .or_else(|| matches!(record, Record::Open(_)).then(|| self.keep_beating())?)
    }
}

/// The record's line, with whatever has no limit of its own cut down to fit.
fn line_of(record: Record<'_>) -> Vec<u8> {
    let line = record.to_line();
    match record {
        _ if line.len() <= MAX_LINE_BYTES => line,
        Record::Report(report) => {
            let mut report = report.clone();
            // An escape is up to six times as long as its character.
            report.fields.shorten(MAX_LINE_BYTES / 12);
            Record::Report(&report).to_line()
        }
        Record::End(end) => {
            let mut sizes: Vec<_> = end.heap_live_bytes.values().collect();
            let mut end = end.clone();
            sizes.sort_unstable();
            end.heap_live_bytes.retain(|_, bytes| *bytes > *sizes[sizes.len() / 2]);
            line_of(Record::End(&end))
        }
        _ => line,
    }
}

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.seat.take_in(subscriber, &self.shared);
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        self.seat.hear(&self.shared);
        Interest::always()
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.shared);
    }
}
