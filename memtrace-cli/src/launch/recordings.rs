//! The recordings that a program and its children leave.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use memtrace_format::ending::Ending;
use memtrace_format::units::{Printable, counted};

use crate::input::{self, Recording};
use crate::{flame, report};

const MAX_LISTED: usize = 5;

/// The whole path, since the program may change directory. Fails if it is of no use.
pub fn check(output: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(output)?;
    let is_ours = path
        .metadata()
        .map_or(true, |it| it.is_file() && (it.len() == 0 || input::is_recording(&path)));
    ensure!(
        is_ours && output != Path::new("-"),
        "{} is not a recording: choose another name with -o",
        output.display()
    );
    let folder = path.parent().unwrap_or(&path);
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(path)
}

/// Prints the summary of the program with this process id and status, and lists its children's files.
pub fn summarise(output: &Path, (pid, status): (u32, ExitStatus), start: SystemTime) -> Result<()> {
    let (own, mut others): (Vec<_>, Vec<_>) =
        written_since(output, start).into_iter().partition(|it| it.pid == pid);
    let mut out = io::stderr().lock();
    // A program that has become another has a recording for each.
    if let Some(last) = own.iter().max_by_key(|it| it.start_unix_ms) {
        let mut run = flame::read_with_call_sites(&last.path)?;
        if run.ending == Ending::CutShort {
            let exit = Ending::Exit { exit_status: status.code() };
            run.ending = status.signal().map_or(exit, |signal| Ending::Signal { signal });
        }
        writeln!(out)?;
        report::write_run(&mut out, &run, report::layout(&io::stderr(), false))?;
    }
    if !others.is_empty() {
        others.sort_by_key(|it| std::cmp::Reverse(it.path.metadata().map_or(0, |it| it.len())));
        writeln!(
            out,
            "\nits children left {}, for `memtrace report`:",
            counted(others.len() as u64, "recording")
        )?;
        for child in others.iter().take(MAX_LISTED) {
            writeln!(out, "     {}", Printable(&child.path.to_string_lossy()))?;
        }
        if others.len() > MAX_LISTED {
            writeln!(out, "     and {} shorter ones", others.len() - MAX_LISTED)?;
        }
    }
    ensure!(
        !own.is_empty(),
        "the program recorded nothing: it was over at once, MEMTRACE=off is set, or it has memtrace in it and does not call memtrace::init()"
    );
    Ok(())
}

struct Written {
    path: PathBuf,
    pid: u32,
    start_unix_ms: u64,
}

/// The recording with this name, and those beside it with a rank and a process id in theirs.
fn written_since(output: &Path, start: SystemTime) -> Vec<Written> {
    let start_unix_ms =
        start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let prefix = format!("{}.rank", output.file_stem().unwrap_or_default().display());
    let folder = output.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let beside = names
        .filter(|name| name.to_string_lossy().starts_with(&prefix))
        .map(|name| output.with_file_name(name));
    let written = |path: PathBuf| {
        let header = Recording::open(&path).ok()?.header;
        // The header's time is rounded down.
        (header.start_unix_ms + 1 >= start_unix_ms).then_some(Written {
            path,
            pid: header.pid,
            start_unix_ms: header.start_unix_ms,
        })
    };
    beside.chain([output.to_owned()]).filter_map(written).collect()
}
