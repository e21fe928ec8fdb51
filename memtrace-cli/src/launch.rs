//! `memtrace run`: records a program that was not rebuilt.
//!
//! The `program` is checked, and started with a `library` preloaded. This process stays as its
//! `parent`, so that it can print the summary afterwards with the functions' names in it.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod library;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod parent;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod program;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod recordings;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

/// Record any program, with call stacks, and print its summary. Linux only.
///
/// The program needs no rebuilding: it may be C, C++, Python or Rust. Its arguments, standard streams,
/// signals and exit status pass through, and the summary goes to standard error. Each child gets a
/// recording of its own beside FILE. A program that has memtrace in it is just recorded.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording to write.
    #[arg(short, long, value_name = "FILE", default_value = "run.jsonl")]
    output: PathBuf,
    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Runs the program, prints its summary, and ends as it did.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn run(args: &Args) -> Result<ExitCode> {
    use std::time::SystemTime;

    use anyhow::Context;
    use memtrace_core::base::env;

    let (name, arguments) = args.command.split_first().context("no program was given")?;
    program::check(name)?;
    let (path, library) = (recordings::check(&args.output)?, library::Library::install()?);

    let mut command = std::process::Command::new(name);
    command.args(arguments).env("LD_PRELOAD", library.before_other_preloads());
    command.env("MEMTRACE_RECORD", &path).env(env::LAUNCHER, std::process::id().to_string());
    for (variable, value) in [("MEMTRACE_STACKS", "on"), ("MEMTRACE_CUPTI", "on")] {
        command.env(variable, std::env::var_os(variable).unwrap_or(value.into()));
    }
    let start = SystemTime::now();
    let (pid, status) =
        parent::run(command).with_context(|| format!("cannot run {}", name.display()))?;
    if let Err(error) = recordings::summarise(&args.output, (pid, status), start) {
        crate::output::tell("error", format_args!("{error:#}"));
    }
    drop(library);
    Ok(parent::end_as(status))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn run(_: &Args) -> Result<ExitCode> {
    anyhow::bail!("`memtrace run` needs Linux with glibc")
}
