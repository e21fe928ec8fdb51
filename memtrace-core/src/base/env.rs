//! The environment variables that set memtrace up. Those that describe the job or the machine are
//! read where they are understood: in [`rank`](super::rank), and in the search for libraries.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::sync::cached;
use crate::base::warning::Warning;

/// An environment variable with a parsed value.
#[derive(Debug)]
pub struct Variable<T> {
    name: &'static str,
    /// What to write instead of a bad value.
    expected: &'static str,
    /// Gets the value trimmed and in lower case.
    parse: fn(&str) -> Option<T>,
    value: OnceLock<Option<T>>,
    /// What the program has set in code, which comes first.
    chosen: OnceLock<T>,
    bad_value: Warning,
}

impl<T> Variable<T> {
    pub(crate) const fn new(
        name: &'static str,
        expected: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Self {
        Self {
            name,
            expected,
            parse,
            value: OnceLock::new(),
            chosen: OnceLock::new(),
            bad_value: Warning::new(),
        }
    }

    /// `None` when it is unset, empty or bad. A bad value gets one warning.
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        self.chosen.get().or_else(|| self.in_environment())
    }

    #[inline]
    fn in_environment(&self) -> Option<&T> {
        cached(&self.value, || self.read()).as_ref()
    }

    /// Overrides the environment for the rest of the process, unless that has been done before.
    pub fn choose(&self, value: T) {
        cached(&self.chosen, || value);
    }

    #[cold]
    fn read(&self) -> Option<T> {
        let Self { name, expected, .. } = self;
        let raw = std::env::var_os(name)?;
        let raw = raw.to_string_lossy();
        let keyword = Some(raw.trim().to_lowercase()).filter(|keyword| !keyword.is_empty())?;
        let value = (self.parse)(&keyword);
        if value.is_none() {
            self.bad_value.give(format_args!("ignoring {name}={raw:?}: expected {expected}"));
        }
        value
    }
}

fn on_or_off(value: &str) -> Option<bool> {
    match value {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    }
}

/// `MEMTRACE`.
pub static ENABLED: Variable<bool> = Variable::new("MEMTRACE", "`on` or `off`", on_or_off);

/// Whether `MEMTRACE=off` has turned every scope off.
#[inline]
pub fn is_off() -> bool {
    ENABLED.get() == Some(&false)
}

/// Whether a scope waits for the device: the values of the macros' `sync` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Waiting {
    /// `false`: its time covers only the queueing of its work.
    Never,
    /// `true`: at entry and at exit, so that its time covers its kernels.
    AtEdges,
    /// `deferred`: never, and the device's time follows once it is known.
    Deferred,
}

impl Waiting {
    /// What `MEMTRACE_SYNC` leaves of it.
    #[must_use]
    #[doc(hidden)]
    pub fn as_allowed(self) -> Self {
        match (self, SYNC_LIMIT.get()) {
            (Self::Never, _) | (_, None | Some(Self::AtEdges)) => self,
            (_, Some(&limit)) => limit,
        }
    }
}

/// The most that scopes may do by way of waiting for the device.
pub static SYNC_LIMIT: Variable<Waiting> =
    Variable::new("MEMTRACE_SYNC", "`none`, `deferred`, `context`, or no value", |value| {
        if value == "context" { Some(Waiting::AtEdges) } else { less_waiting(value) }
    });

fn less_waiting(value: &str) -> Option<Waiting> {
    match value {
        "none" => Some(Waiting::Never),
        "deferred" => Some(Waiting::Deferred),
        _ => None,
    }
}

/// Whether `MEMTRACE_SYNC=context` asks for the whole context, even where a capture may be ruined.
/// The builder's `AtEdges` only restores the default, so it does not count.
pub fn insists_on_the_context() -> bool {
    SYNC_LIMIT.in_environment() == Some(&Waiting::AtEdges)
}

/// `MEMTRACE_STACKS`.
pub static STACKS: Variable<bool> = Variable::new("MEMTRACE_STACKS", "`on` or `off`", on_or_off);

/// Whether `MEMTRACE_STACKS=on` asks for call stacks.
pub fn wants_stacks() -> bool {
    STACKS.get() == Some(&true)
}

/// Whether `MEMTRACE_ROWS=all` asks for every row of the summary's table.
pub fn wants_all_rows() -> bool {
    static ROWS: Variable<()> =
        Variable::new("MEMTRACE_ROWS", "`all`", |value| (value == "all").then_some(()));
    ROWS.get().is_some()
}

/// `MEMTRACE_SPANS`, or nothing. Targets differ by case.
pub fn spans() -> String {
    std::env::var_os("MEMTRACE_SPANS").unwrap_or_default().to_string_lossy().into_owned()
}

/// `MEMTRACE_SPANS_SYNC`.
pub fn spans_sync() -> Option<Waiting> {
    static SYNC: Variable<Waiting> =
        Variable::new("MEMTRACE_SPANS_SYNC", "`on`, `none` or `deferred`", |value| match value {
            "on" => Some(Waiting::AtEdges),
            _ => less_waiting(value),
        });
    SYNC.get().copied()
}

/// `MEMTRACE_RECORD`: where `init()` records.
pub fn recording_path() -> Option<PathBuf> {
    std::env::var_os("MEMTRACE_RECORD").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// `MEMTRACE_RECORD_MAX_MIB`, in bytes.
pub fn recording_max_bytes() -> Option<u64> {
    static MAX_MIB: Variable<u64> =
        Variable::new("MEMTRACE_RECORD_MAX_MIB", "a whole number from 1", |value| {
            value.parse().ok().filter(|&mib| mib > 0)
        });
    MAX_MIB.get().map(|mib| mib.saturating_mul(1 << 20))
}

/// The variable in which `memtrace run` leaves its process id.
pub const LAUNCHER: &str = "MEMTRACE_LAUNCHER";

/// Whether this process is the program of a `memtrace run`, or descends from it.
pub fn is_under_launcher() -> bool {
    launcher().is_some()
}

/// Whether this process is the very program of a `memtrace run`, which then prints its summary.
pub fn is_launched() -> bool {
    #[cfg(unix)]
    return launcher() == Some(std::os::unix::process::parent_id());
    #[cfg(not(unix))]
    false
}

/// Set in the library that `memtrace run` loads into a program.
pub static IS_PRELOADED: AtomicBool = AtomicBool::new(false);

/// Whether this copy of memtrace is that library.
pub fn is_preloaded() -> bool {
    IS_PRELOADED.load(Ordering::Relaxed)
}

fn launcher() -> Option<u32> {
    static PID: Variable<u32> = Variable::new(LAUNCHER, "a process id", |value| value.parse().ok());
    PID.get().copied()
}

/// `RUST_LOG`, or nothing.
pub fn log_filter() -> String {
    std::env::var("RUST_LOG").unwrap_or_default()
}

/// Whether to colour what goes to `stream`: only on a terminal, and never under `NO_COLOR`.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// What `MEMTRACE_CUPTI` says.
#[derive(Clone, Debug)]
pub enum CuptiChoice {
    /// Nothing: search, unless a profiler may need CUPTI.
    Unset,
    /// Wherever it can be found.
    Search,
    /// Nowhere: the listener stays off.
    Off,
    /// In this file.
    At(PathBuf),
}

/// What the program has set in code, which comes first.
pub static CHOSEN_CUPTI: OnceLock<CuptiChoice> = OnceLock::new();

/// The builder's choice, or else `MEMTRACE_CUPTI`.
pub fn cupti() -> CuptiChoice {
    if let Some(choice) = CHOSEN_CUPTI.get() {
        return choice.clone();
    }
    let value = std::env::var_os("MEMTRACE_CUPTI").unwrap_or_default();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "" => CuptiChoice::Unset,
        "on" => CuptiChoice::Search,
        "off" => CuptiChoice::Off,
        _ => CuptiChoice::At(value.into()),
    }
}

/// Whether one of NVIDIA's profilers has started this process.
pub fn has_injected_profiler() -> bool {
    std::env::var_os("CUDA_INJECTION64_PATH").is_some_and(|path| !path.is_empty())
}
