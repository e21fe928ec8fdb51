//! The environment variables that set memtrace up. Those that describe the job or the machine are
//! read where they are understood: in [`rank`](super::rank), and in the search for libraries.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::base::sync::cached;
use crate::base::warning::Warning;

/// An environment variable with a parsed value.
pub(crate) struct Variable<T> {
    name: &'static str,
    /// What to write instead of a bad value.
    expected: &'static str,
    /// Gets the value trimmed and in lower case.
    parse: fn(&str) -> Option<T>,
    value: OnceLock<Option<T>>,
    bad_value: Warning,
}

impl<T> Variable<T> {
    pub(crate) const fn new(
        name: &'static str,
        expected: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Self {
        Self { name, expected, parse, value: OnceLock::new(), bad_value: Warning::new() }
    }

    /// `None` when it is unset, empty or bad. A bad value gets one warning.
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        cached(&self.value, || self.read()).as_ref()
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

/// Whether `MEMTRACE=off` has turned every scope off.
#[inline]
pub(crate) fn is_off() -> bool {
    static OFF: Variable<bool> = Variable::new("MEMTRACE", "`on` or `off`", |value| match value {
        "off" => Some(true),
        "on" => Some(false),
        _ => None,
    });
    OFF.get() == Some(&true)
}

/// What `MEMTRACE_SYNC` makes of the scopes that would wait for the device.
#[derive(Clone, Copy)]
pub(crate) enum SyncLimit {
    None,
    Deferred,
}

pub(crate) fn sync_limit() -> Option<SyncLimit> {
    static LIMIT: Variable<SyncLimit> =
        Variable::new("MEMTRACE_SYNC", "`none`, `deferred`, or no value", |value| match value {
            "none" => Some(SyncLimit::None),
            "deferred" => Some(SyncLimit::Deferred),
            _ => None,
        });
    LIMIT.get().copied()
}

/// Whether `MEMTRACE_STACKS=on` asks for call stacks.
pub(crate) fn wants_stacks() -> bool {
    static ON: Variable<bool> =
        Variable::new("MEMTRACE_STACKS", "`on` or `off`", |value| match value {
            "on" => Some(true),
            "off" => Some(false),
            _ => None,
        });
    ON.get() == Some(&true)
}

/// `MEMTRACE_RECORD`: where `init()` records.
pub(crate) fn recording_path() -> Option<PathBuf> {
    std::env::var_os("MEMTRACE_RECORD").filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn recording_max_mib() -> Option<u64> {
    static MAX_MIB: Variable<u64> =
        Variable::new("MEMTRACE_RECORD_MAX_MIB", "a whole number from 1", |value| {
            value.parse().ok().filter(|&mib| mib > 0)
        });
    MAX_MIB.get().copied()
}

/// `RUST_LOG`, or nothing.
pub(crate) fn log_filter() -> String {
    std::env::var("RUST_LOG").unwrap_or_default()
}

/// Whether to colour what goes to `stream`: only on a terminal, and never under `NO_COLOR`.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// What `MEMTRACE_CUPTI` says.
pub(crate) enum CuptiChoice {
    Search,
    Off,
    At(PathBuf),
}

pub(crate) fn cupti() -> CuptiChoice {
    let value = std::env::var_os("MEMTRACE_CUPTI").unwrap_or_default();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "" | "on" => CuptiChoice::Search,
        "off" => CuptiChoice::Off,
        _ => CuptiChoice::At(value.into()),
    }
}

/// Whether one of NVIDIA's profilers has started this process.
pub(crate) fn has_injected_profiler() -> bool {
    std::env::var_os("CUDA_INJECTION64_PATH").is_some_and(|path| !path.is_empty())
}
