//! `/proc/self/status`.

use memtrace_core::base::kernel_files;

/// The kernel's account of the process's memory. It is empty where there is none.
pub(super) struct Status(String);

impl Status {
    pub(super) fn read() -> Self {
        Self::of("/proc/self/status")
    }

    /// From a file of that form.
    pub(super) fn of(path: &str) -> Self {
        // The process's name is in there, in whatever encoding.
        Self(String::from_utf8_lossy(&kernel_files::read(path).unwrap_or_default()).into_owned())
    }

    /// The figure on the line that starts with `key`, such as `VmHWM:`.
    pub(super) fn bytes(&self, key: &str) -> Option<u64> {
        let figure = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix(" kB"))?;
        figure.trim().parse::<u64>().ok()?.checked_mul(1024)
    }
}
