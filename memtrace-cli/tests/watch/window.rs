//! A pseudo-terminal, and what an emulator makes of its output.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::{Child, Command, ExitStatus};

use pty_process::Size;
use pty_process::blocking::{Pts, Pty};
use rustix::process::{Pid, Signal, kill_process};

use crate::job::{eventually, has_words};
use crate::support::Folder;

/// Each frame ends by hiding the cursor.
pub const END_OF_FRAME: &[u8] = b"\x1b[?25l";

pub struct Window {
    /// `None` once it has hung up.
    pty: Option<Pty>,
    /// Keeps the terminal's settings readable after the child has exited.
    pts: Pts,
    child: Child,
    emulator: vt100::Parser,
    first_settings: String,
    /// All that was written to it.
    pub output: Vec<u8>,
}

impl Window {
    /// Runs `memtrace watch` with `arguments` at 80 by 24.
    pub fn watch(folder: &Folder, arguments: &str) -> Self {
        Self::run(&folder.command(&format!("watch --interval 0.05 {arguments}")))
    }

    pub fn run(command: &Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        rustix::io::ioctl_fionbio(&pty, true).unwrap();
        let first_settings = settings(&pts);
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let child = pty_process::blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap_or(".".as_ref()))
            .env("TERM", "xterm")
            .env_remove("NO_COLOR")
            .envs(variables)
            .spawn_borrowed(&pts)
            .unwrap();
        let emulator = vt100::Parser::default();
        Self { pty: Some(pty), pts, child, emulator, first_settings, output: Vec::new() }
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        let start = self.output.len();
        if let Some(pty) = &mut self.pty {
            // It fails when there is nothing more for now.
            let _ = pty.read_to_end(&mut self.output);
        }
        self.emulator.process(&self.output[start..]);
        self.emulator.screen()
    }

    pub fn text(&mut self) -> String {
        let screen = self.screen();
        screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    fn is_half_drawn(&self) -> bool {
        self.emulator.screen().alternate_screen() && !self.output.ends_with(END_OF_FRAME)
    }

    /// Waits until the screen's text is as `is_right` wants it, and returns that.
    #[track_caller]
    pub fn until(&mut self, what: &str, is_right: impl Fn(&str) -> bool) -> String {
        eventually(|| match self.text() {
            text if !self.is_half_drawn() && is_right(&text) => Ok(text),
            text => Err(format!("the screen never had {what}:\n{text}")),
        })
    }

    /// Waits until the screen has each of `phrases` on some line.
    #[track_caller]
    pub fn shows(&mut self, phrases: &[&str]) -> String {
        let has_all = |text: &str| phrases.iter().all(|words| has_words(text, words));
        self.until(&format!("{phrases:?}"), has_all)
    }

    pub fn press(&mut self, keys: &str) {
        self.pty.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.screen();
        let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
        self.emulator.set_size(at_least_one(rows), at_least_one(columns));
        self.pty.as_ref().unwrap().resize(Size::new(rows, columns)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn hang_up(&mut self) {
        self.pty = None;
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        eventually(|| {
            let status = self.child.try_wait().unwrap();
            let text = self.text();
            status.ok_or_else(|| format!("it never ended:\n{text}"))
        })
    }

    /// Whether the settings, the screen and the cursor are as they were at first.
    pub fn is_restored(&mut self) -> [bool; 3] {
        let is_cooked = settings(&self.pts) == self.first_settings;
        let screen = self.screen();
        [is_cooked, !screen.alternate_screen(), !screen.hide_cursor()]
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn settings(pts: &Pts) -> String {
    format!("{:?}", rustix::termios::tcgetattr(pts).unwrap())
}
