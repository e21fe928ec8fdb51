//! Writes a recording that outlives the process.

mod checkpoint;
mod essentials;
mod file;
mod histories;
mod line;
mod name;
mod recording;
mod retry;
mod stream;
mod trim;

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use self::essentials::Essentials;
use self::file::RecordingFile;
use self::histories::Histories;
use self::name::Claim;
use self::recording::Recording;
use super::background::{self, Registration, Task};
use super::{out_of_memory, run};
use crate::meter::call_stacks;
use crate::meter::present::{Present, Pulse};
use crate::publish::followers::Seat;
use crate::publish::sink::{self, Sink};
use crate::publish::{device_times, silenced};
use memtrace_core::base::guard::{Own, Unmetered};
use memtrace_core::base::sync::{Lock, PerProcess};
use memtrace_core::base::system;
use memtrace_core::base::warning::Warning;
use memtrace_core::base::{clock, env, rank, stderr, sys};
use memtrace_format::ending::Ending;
use memtrace_format::record::{FORMAT, Header, Record};

const DEFAULT_MAX_BYTES: u64 = 256 << 20;

/// Records scopes to a JSON Lines file, for `memtrace report` and its kin. Clones share the file.
///
/// Each opening and closing is with the kernel before the program goes on, so after `SIGKILL`, an
/// abort or `process::exit` the file has every scope that finished and those that were open. It
/// hears of those whatever the log level.
///
/// The newest run has the name, and no recording is overwritten. One that is finished is moved
/// aside, from `run.jsonl` to `run.rank0.4711.jsonl` with its rank and process id. While another
/// process is recording to the name, this one takes such a name instead. Either is printed.
///
/// While the file cannot be written, as on a full disk, the program goes on: there is one warning,
/// and recording resumes when it can. If the program closes its descriptor, the file is opened again. If
/// it is renamed it is followed, on Linux, and if it is deleted it comes back at the cap. A pipe whose
/// reader leaves raises no `SIGPIPE`, and the next reader gets the header.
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
/// assert_eq!(std::fs::read_to_string(&path)?.matches(r#""path":"step""#).count(), 1);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recorder {
    shared: Arc<Shared>,
    seat: Seat,
    _finish: Arc<(FinishOnDrop, run::Part)>,
}

/// Ends the recording with the last clone. memtrace's thread may hold `Shared` a moment longer.
#[derive(Debug)]
struct FinishOnDrop(Arc<Shared>);

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        self.0.finish();
    }
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    max_bytes: AtomicU64,
    output: PerProcess<Output>,
    /// Whether the file is waiting for memtrace's thread to trim it.
    is_due_a_trim: AtomicBool,
    failure: Warning,
    pulse: PerProcess<Own<(Pulse, Histories)>>,
    registration: Lock<Option<Registration>>,
    this: Weak<Shared>,
}

/// What this process has of the recording.
#[derive(Debug, Default)]
enum Output {
    /// In a forked child until its first record, and in a recorder that is not in use.
    #[default]
    Nothing,
    /// The name, if it could be had. The header waits, since the program may yet set its rank.
    Claimed(Option<Claim>),
    Open {
        recording: Box<Recording>,
        is_finished: bool,
    },
}

impl Recorder {
    /// A recorder that writes to `path`. It takes the name at once.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let recorder = Self::idle(path.as_ref());
        recorder.begin();
        recorder
    }

    /// One that touches no file until [`begin`](Self::begin).
    pub(crate) fn idle(path: &Path) -> Self {
        out_of_memory::record();
        call_stacks::start();
        let shared = Arc::new_cyclic(|this| Shared {
            // The program may change directory before its first scope.
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            max_bytes: AtomicU64::new(DEFAULT_MAX_BYTES),
            output: PerProcess::default(),
            failure: Warning::new(),
            pulse: PerProcess::default(),
            registration: Lock::default(),
            this: this.clone(),
            is_due_a_trim: AtomicBool::new(false),
        });
        Self {
            _finish: Arc::new((FinishOnDrop(Arc::clone(&shared)), run::Part::new())),
            shared,
            seat: Seat::new(),
        }
    }

    pub(crate) fn begin(&self) {
        let _unmetered = Unmetered::begin();
        if let output @ Output::Nothing = &mut *self.shared.output.lock() {
            // A failure is reported with the first record, which tries again.
            *output = Output::Claimed(recording::claim(&self.shared.path));
        }
        self.shared.register();
    }

    /// One for a process that `memtrace run` has loaded memtrace into.
    #[doc(hidden)]
    pub fn preloaded(path: &Path) -> Self {
        let recorder = Self::idle(path)
            .with_max_bytes(env::recording_max_bytes().unwrap_or(DEFAULT_MAX_BYTES));
        if env::is_launched() {
            recorder.begin();
            // So that a program that is killed at once has a recording too.
            recorder.shared.beat(false);
        } else {
            recorder.begin_as_a_child();
        }
        recorder
    }

    /// Records this process under a name of its own, from its first record on. Many a child is over
    /// before that, or has become another program.
    #[doc(hidden)]
    pub fn begin_as_a_child(&self) {
        let _unmetered = Unmetered::begin();
        *self.shared.output.lock() = Output::Claimed(None);
        self.shared.register();
        background::keep_running();
    }

    /// Caps the file, by default at 256 MiB. Near the cap it keeps the scopes that are open, the newer
    /// half of the records, and a checkpoint with the figures of the whole run.
    #[must_use]
    pub fn with_max_bytes(self, bytes: u64) -> Self {
        self.shared.max_bytes.store(bytes, Ordering::Relaxed);
        self
    }

    /// Ends the recording, with what is still live. Dropping the last clone does the same, and so
    /// does the end of the process.
    pub fn finish(&self) {
        self.shared.finish();
    }

    /// Like [`finish`](Self::finish), with the very figures that a summary is given.
    pub(crate) fn finish_at(&self, present: &Present) {
        self.shared.finish_at(present);
    }
}

impl Shared {
    /// Adds a record to this process's recording, and gives the warning if that is the first to fail.
    fn write(&self, output: &mut Output, record: Record<'_>) -> Option<String> {
        if !matches!(output, Output::Open { .. }) {
            *output = self.open(std::mem::take(output));
        }
        let Output::Open { recording, is_finished } = output else { return None };
        *is_finished = matches!(record, Record::End(_));
        let result = recording.add(record);
        if recording.take_wish_for_a_trim() {
            self.is_due_a_trim.store(true, Ordering::Relaxed);
            background::wake();
        }
        let error = result.err()?;
        // The warning is still to be had once there is the memory to word it.
        sys::has_spare_memory().then_some(())?;
        let cause: &dyn Display = match error.kind() {
            ErrorKind::BrokenPipe => &"it has no reader",
            ErrorKind::WouldBlock => &"its reader has stalled",
            _ => &error,
        };
        self.failure.text(format_args!(
            "cannot record to {}: {cause}; the program goes on, and recording resumes when it can",
            self.path.display()
        ))
    }

    #[cold]
    fn open(&self, before: Output) -> Output {
        let header = Header {
            format: FORMAT,
            pid: std::process::id(),
            rank: rank::rank(),
            host: system::host_name(),
            start_unix_ms: clock::origin_unix_ms(),
            memory_limit_bytes: system::memory_limit(),
            ulimit: crate::meter::limits::ulimits().min_by_key(|limit| limit.bytes),
            unwritten_calls: 0,
        };
        let max_bytes = self.max_bytes.load(Ordering::Relaxed);
        let claim = if let Output::Claimed(claim) = before { claim } else { None };
        let recording = Box::new(Recording::new(&self.path, claim, header, max_bytes));
        Output::Open { recording, is_finished: false }
    }

    fn register(&self) {
        self.registration.lock().get_or_insert_with(|| background::register(self.this.clone()));
    }

    /// Writes records that no scope has made, unless the recording is over or has yet to begin.
    fn write_if_running<'a>(&self, records: impl IntoIterator<Item = Record<'a>>) {
        let mut output = self.output.lock();
        if output.is_running() {
            let said: String =
                records.into_iter().filter_map(|record| self.write(&mut output, record)).collect();
            drop(output);
            stderr::write(&said);
        }
    }

    fn finish(&self) {
        let _unmetered = Unmetered::begin();
        if self.output.lock().is_running() {
            device_times::publish_the_rest(Some(self));
            background::read_the_host();
            self.finish_at(&out_of_memory::present(Ending::here()));
        }
    }

    fn finish_at(&self, present: &Present) {
        self.write_if_running(present.records());
        let registration = self.registration.lock().take();
        drop(registration);
    }
}

impl Output {
    fn is_running(&self) -> bool {
        matches!(self, Self::Claimed(_) | Self::Open { is_finished: false, .. })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.finish();
        let _unmetered = Unmetered::begin();
        *self.output.lock() = Output::Nothing;
    }
}

impl Task for Shared {
    fn beat(&self, is_slow: bool) {
        let (pulse, histories) = &mut self.pulse.lock().0;
        pulse.take(is_slow, |record| self.write_if_running([record]));
        let max_bytes = self.max_bytes.load(Ordering::Relaxed);
        histories.take_news(max_bytes, |history| self.write_if_running([Record::History(history)]));
    }

    /// Trims the file, and holds its lock only to begin and to finish.
    fn catch_up(&self) {
        if !self.is_due_a_trim.swap(false, Ordering::Relaxed) {
            return;
        }
        let with_file = |work: &mut dyn FnMut(&mut RecordingFile, &mut Essentials)| {
            if let Output::Open { recording, is_finished: false } = &mut *self.output.lock() {
                recording.with_file(work);
            }
        };
        file::trim_beside_the_writers(&with_file);
    }

    fn has_an_end(&self) -> bool {
        true
    }

    fn end(&self, ending: Ending) {
        if self.output.lock().is_running() {
            self.finish_at(&out_of_memory::present(ending));
        }
    }
}

impl Sink for Shared {
    fn accept(&self, record: Record<'_>) -> Option<String> {
        let mut output = self.output.lock();
        let (was_running, warning) = (output.is_running(), self.write(&mut output, record));
        drop(output);
        match record {
            Record::Open(_) if !was_running => {
                self.register();
                background::keep_running();
            }
            Record::Report(_) | Record::Close(_) => background::note_call_end(),
            _ => {}
        }
        warning
    }
}

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.seat.take_in(subscriber, &self.shared);
        silenced::check(subscriber);
    }

    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        self.seat.hear(&self.shared);
        Interest::always()
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        sink::claim(event, &self.shared);
    }
}
