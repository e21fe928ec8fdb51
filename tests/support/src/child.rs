//! Runs the calling test again, alone in a process of its own.

use std::fs;
use std::io::Write;
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, io, thread};

/// Set in the child, to the number of the call that it is to run.
const CHILD: &str = "ISOLATED_CALL";

/// What a child printed.
#[derive(Debug, Default)]
pub struct Finished {
    /// Standard output, the test harness's own lines included.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Finished {
    /// The lines of standard error that contain `text`.
    pub fn lines_with(&self, text: &str) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.contains(text)).collect()
    }
}

/// Runs `scenario` in a child process and returns what it printed. See [`isolated_with`].
pub fn isolated(scenario: impl FnOnce()) -> Finished {
    isolated_with(&[], scenario)
}

/// Runs `scenario` in a child process that has the given environment variables.
///
/// The child runs the test from its start, and exits when the scenario returns. A test may make
/// several calls; in the child the earlier ones return nothing, so assert on them after the last.
///
/// # Panics
///
/// When the child fails.
pub fn isolated_with(variables: &[(&str, &str)], scenario: impl FnOnce()) -> Finished {
    let Some(Isolated(mut command)) = Isolated::prepare(scenario) else {
        return Finished::default();
    };
    finished(command.envs(variables.iter().copied()).output().expect("the test binary starts"))
}

fn finished(Output { status, stdout, stderr }: Output) -> Finished {
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(status.success(), "the child ended with {status}\n{stdout}\n{stderr}");
    assert!(stdout.contains("running 1 test"), "the child did not find this test\n{stdout}");
    Finished { stdout, stderr }
}

/// Like [`isolated`], for a scenario that has to wait for what memtrace's thread prints. It is given a
/// function that returns once standard error has a text.
///
/// # Panics
///
/// When the child fails, or waits for a minute.
pub fn isolated_until(scenario: impl FnOnce(&dyn Fn(&str))) -> Finished {
    const STDERR: &str = "ISOLATED_STDERR";
    let wait_for = |text: &str| {
        let (path, start) = (env::var_os(STDERR).unwrap(), Instant::now());
        while !fs::read_to_string(&path).is_ok_and(|printed| printed.contains(text)) {
            assert!(start.elapsed() < Duration::from_mins(1), "{text:?} was never printed");
            thread::sleep(Duration::from_millis(10));
        }
    };
    let Some(Isolated(mut command)) = Isolated::prepare(|| scenario(&wait_for)) else {
        return Finished::default();
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = command.env(STDERR, file.path()).stderr(file.reopen().unwrap()).output();
    finished(Output { stderr: fs::read(file).unwrap(), ..output.unwrap() })
}

/// The command that runs a scenario, for a test that starts, kills or wraps the child itself.
#[derive(Debug)]
pub struct Isolated(pub Command);

impl Isolated {
    /// In the parent, the child's command, with none of memtrace's variables inherited. In the
    /// child, runs `scenario` and exits, or returns `None` if the child is there for a later call.
    ///
    /// # Panics
    ///
    /// Off a test's own thread, whose name is how the child finds the test.
    pub fn prepare(scenario: impl FnOnce()) -> Option<Self> {
        thread_local!(static CALLS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
        let call = CALLS.replace(CALLS.get() + 1).to_string();
        if let Ok(wanted) = env::var(CHILD) {
            if wanted != call {
                return None;
            }
            scenario();
            std::process::exit(0);
        }

        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        let mut command = Command::new(env::current_exe().expect("the test binary has a path"));
        command.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(CHILD, call);
        let ours = |name: &str| {
            name.starts_with("MEMTRACE") || name.contains("RANK") || name == "SLURM_PROCID"
        };
        for (name, _) in env::vars_os().filter(|(name, _)| ours(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env_remove("RUST_LOG").env_remove("NO_COLOR");
        Some(Self(command))
    }
}

/// Says that the calling test was skipped, past the harness's capture of output.
///
/// # Panics
///
/// In CI, which must install what its tests need: when `CI` is set, and not to `false` or `0`.
#[track_caller]
pub fn skip(reason: &str) {
    let in_ci = env::var_os("CI").is_some_and(|ci| !(ci.is_empty() || ci == "false" || ci == "0"));
    assert!(!in_ci, "no test may be skipped in CI: {reason}");
    let thread = thread::current();
    let _ = writeln!(io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
}

#[cfg(test)]
mod tests {
    use super::{Isolated, skip};

    #[test]
    fn a_skip_is_announced_and_in_ci_it_fails() {
        let Isolated(mut child) = Isolated::prepare(|| skip("no such tool")).unwrap();
        for (ci, passes) in
            [(None, true), (Some("false"), true), (Some("true"), false), (Some("1"), false)]
        {
            let output = child.env_remove("CI").envs(ci.map(|ci| ("CI", ci))).output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.success(), passes, "CI={ci:?}: {stderr}");
            assert_eq!(stderr.contains("SKIPPED"), passes, "CI={ci:?}: {stderr}");
            assert!(stderr.contains("no such tool"), "CI={ci:?}: {stderr}");
        }
    }
}
