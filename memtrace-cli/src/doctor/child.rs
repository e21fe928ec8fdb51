//! Runs one job in a process of its own.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::answer::{Answer, Stop};

/// What every child is started with.
pub struct Children {
    pub device: u16,
    pub timeout: Duration,
}

impl Children {
    /// What a child answers. A crash or a hang is a failure.
    pub fn ask<T: DeserializeOwned>(&self, job: &str) -> io::Result<Answer<T>> {
        let mut child = Command::new(env::current_exe()?)
            .args(["doctor", "--job", job, "--device", &self.device.to_string()])
            // These would turn off the very things that are being checked.
            .env_remove("MEMTRACE")
            .env_remove("MEMTRACE_SYNC")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start a child process: {error}")))?;

        let mut stdout = child.stdout.take().expect("it was piped above");
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut output = Vec::new();
            sender.send(stdout.read_to_end(&mut output).map(|_| output))
        });
        let Ok(output) = receiver.recv_timeout(self.timeout) else {
            // No wait follows: a process that is stuck in the kernel's driver may never end.
            child.kill()?;
            let expected = format!("an answer within {} s", self.timeout.as_secs());
            return Ok(Err(Stop::fail(expected, "none, so the child process was killed")));
        };

        let status = child.wait()?;
        // A driver, or a tool that wraps it, may print lines of its own.
        let output = String::from_utf8_lossy(&output?).into_owned();
        let answer = output.lines().find_map(|line| serde_json::from_str(line).ok());
        Ok(answer.unwrap_or_else(|| {
            Err(Stop::fail("an answer", format_args!("the child process ended with {status}")))
        }))
    }
}

/// A child's reply to [`Children::ask`].
pub fn answer<T: Serialize>(answer: &Answer<T>) -> io::Result<()> {
    writeln!(io::stdout(), "\n{}", serde_json::to_string(answer)?)
}
