//! Writes a recording that outlives the process.

mod file;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, mem};

use tracing::{Dispatch, Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use self::file::RecordingFile;
use crate::base::clock;
use crate::base::fork;
use crate::base::rank;
use crate::base::sync::Lock;
use crate::base::units::shortened;
use crate::base::warning::Warning;
use crate::meter::heap::Unmetered;
use crate::meter::system;
use crate::model::record::{Closing, End, FORMAT, Header, MAX_LINE_BYTES, Opening, Record};
use crate::model::report::{FieldValue, Report};
use crate::publish::event;
use crate::publish::hook::{self, Listener};
use crate::scope;

const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Records scopes to a JSON Lines file, for `memtrace report` and its kin. Clones share the file.
///
/// Each opening and closing is with the kernel before the program goes on, so after `SIGKILL`, an
/// abort or `process::exit` the file has every scope that finished and those that were open. It
/// hears of those whatever the log level, provided that it is not behind a `reload` layer.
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
/// assert_eq!(std::fs::read_to_string(&path)?.lines().count(), 4);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    max_bytes: AtomicU64,
    /// The fork generation that made the recorder.
    made_in: u32,
    output: Lock<Output>,
    failure: Warning,
    _hook: hook::Installed,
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
        fn find(subscriber: &Dispatch) -> Option<Arc<dyn Listener>> {
            Some(subscriber.downcast_ref::<Recorder>()?.0.clone())
        }
        let path = path.as_ref();
        Self(Arc::new(Shared {
            // The program may change directory before its first scope.
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            max_bytes: AtomicU64::new(DEFAULT_MAX_BYTES),
            made_in: fork::generation(),
            output: Lock::default(),
            failure: Warning::new(),
            _hook: hook::Installed::new(find),
        }))
    }

    /// Caps the file, by default at 256 MiB. At the cap it keeps the header, the scopes that are
    /// open and the newer half of the records.
    #[must_use]
    pub fn with_max_bytes(self, bytes: u64) -> Self {
        self.0.max_bytes.store(bytes, Ordering::Relaxed);
        self
    }

    /// Notes that the program ended in order, and what is still live. Dropping the last clone does
    /// the same, but a global subscriber is never dropped.
    pub fn finish(&self) {
        self.0.finish();
    }

    /// Leaves no file behind, for a recorder that never got into a subscriber.
    pub(crate) fn abandon(&self) {
        *self.0.output.lock() = Output::Failed;
    }
}

impl Shared {
    /// Runs `write` on this process's file, and gives up for good if that fails.
    fn with_file(&self, write: impl FnOnce(&mut RecordingFile) -> io::Result<()>) {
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
        if let Err(error) = result {
            *output = Output::Failed;
            drop(output);
            let path = self.path.display();
            self.failure.give(format_args!("cannot record to {path}: {error}; going on without"));
        }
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

    fn record(&self, report: &Report) {
        let mut line = Record::Report(report).to_line();
        // Only the user's fields have no limit of their own.
        if line.len() > MAX_LINE_BYTES {
            let mut report = report.clone();
            // An escape is up to six times as long as its character.
            let share = MAX_LINE_BYTES / 12 / report.fields.0.len().max(1);
            for (_, value) in &mut report.fields.0 {
                if let FieldValue::Text(text) = value {
                    *text = shortened(text, share).into_owned();
                }
            }
            line = Record::Report(&report).to_line();
        }
        self.with_file(|file| {
            file.append(&line)?;
            file.forget_opening(report.id);
            Ok(())
        });
    }

    fn finish(&self) {
        let _unmetered = Unmetered::begin();
        let is_due = match *self.output.lock() {
            // A child that merely inherited the recorder has nothing to finish.
            Output::Unopened => self.made_in == fork::generation(),
            Output::Open { generation, is_finished, .. } => {
                generation == fork::generation() && !is_finished
            }
            Output::Failed => false,
        };
        if is_due {
            let mut end =
                End { at_ns: clock::now_ns(), heap_live_bytes: scope::live_bytes_by_path() };
            while Record::End(&end).to_line().len() > MAX_LINE_BYTES {
                let mut sizes: Vec<_> = end.heap_live_bytes.values().copied().collect();
                sizes.sort_unstable();
                end.heap_live_bytes.retain(|_, bytes| *bytes > sizes[sizes.len() / 2]);
            }
            self.with_file(|file| file.append(&Record::End(&end).to_line()));
            if let Output::Open { is_finished, .. } = &mut *self.output.lock() {
                *is_finished = true;
            }
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Listener for Shared {
    fn opened(&self, opening: &Opening) {
        let line = Record::Open(opening).to_line();
        self.with_file(|file| file.append_opening(opening.id, line));
    }

    fn closed(&self, closing: &Closing) {
        self.with_file(|file| {
            // Unless the scope's report has closed it already.
            if file.is_open(closing.id) {
                file.append(&Record::Close(closing).to_line())?;
                file.forget_opening(closing.id);
            }
            Ok(())
        });
    }
}

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event::with_report(event, |report| self.0.record(report));
    }
}
