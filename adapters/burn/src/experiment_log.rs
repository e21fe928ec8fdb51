//! burn-train's experiment log, for a program that has a `tracing` subscriber of its own.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::panic;
use std::path::Path;

use log::{Level, LevelFilter, Log, Metadata, Record};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

/// Keeps `experiment.log` in `directory`, and the panic hook that writes to it, as burn-train would.
///
/// burn-train sets up both along with a global `tracing` subscriber, and silently does without them
/// if there is one already, as there is after [`memtrace::init`]. This needs no subscriber: burn
/// logs through the `log` crate, whose records go straight to the file, whatever `RUST_LOG` says.
/// Events of `tracing` stay with the subscriber.
///
/// ```no_run
/// let _memtrace = memtrace::init();
/// memtrace_burn::install_experiment_log("artifacts")?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Give the training `.with_application_logger(None)`, or it logs that its own attempt failed.
///
/// # Errors
///
/// When the file cannot be opened, or the `log` crate has a logger already.
pub fn install_experiment_log(directory: impl AsRef<Path>) -> io::Result<()> {
    let path = directory.as_ref().join("experiment.log");
    let failure = |kind, cause: &dyn std::fmt::Display| {
        io::Error::new(kind, format!("cannot log to {}: {cause}", path.display()))
    };
    let file = fs::create_dir_all(directory)
        .and_then(|()| File::options().append(true).create(true).open(&path))
        .map_err(|error| failure(error.kind(), &error))?;
    log::set_boxed_logger(Box::new(ExperimentLog(file))).map_err(|_| {
        failure(io::ErrorKind::AlreadyExists, &"the `log` crate has a logger already")
    })?;
    log::set_max_level(LevelFilter::Info);

    let earlier_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        log::error!("PANIC => {panic}");
        let _ = writeln!(io::stderr(), "The experiment's log is in {}", path.display());
        earlier_hook(panic);
    }));
    Ok(())
}

/// Writes the records that burn-train's own logger would, in the same form.
struct ExperimentLog(File);

impl Log for ExperimentLog {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // wgpu says a great deal at `info`.
        let least = if metadata.target().starts_with("wgpu") { Level::Warn } else { Level::Info };
        metadata.level() <= least
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let mut line = String::new();
            let _ = SystemTime.format_time(&mut Writer::new(&mut line));
            let _ = writeln!(line, " {:>5} {}: {}", record.level(), record.target(), record.args());
            // One write, so that threads' lines do not mix. A full disk must not end the training.
            let _ = (&self.0).write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}
