//! `/proc/self/status`.

use std::fs::File;
use std::io::Read;

/// The kernel's account of the process's memory. It is empty where there is none.
pub(super) struct Status(String);

impl Status {
    pub(super) fn read() -> Self {
        let mut text = Vec::with_capacity(4096);
        let _ = File::open("/proc/self/status").and_then(|mut file| file.read_to_end(&mut text));
        // The process's name is in there, in whatever encoding.
        Self(String::from_utf8_lossy(&text).into_owned())
    }

    /// From another file of that form.
    pub(super) fn of(text: String) -> Self {
        Self(text)
    }

    /// The figure on the line that starts with `key`, such as `VmHWM:`.
    pub(super) fn bytes(&self, key: &str) -> Option<u64> {
        let figure = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix(" kB"))?;
        figure.trim().parse::<u64>().ok()?.checked_mul(1024)
    }
}
