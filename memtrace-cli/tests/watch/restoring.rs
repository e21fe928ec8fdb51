//! The terminal is given back however the command ends.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;
use test_support::{GIB, Isolated};

use crate::job::{loaded, replace};
use crate::support::{Folder, assert_contains};
use crate::window::Window;

/// No input makes the command panic, so the test of that drives this part of it directly.
#[expect(dead_code, reason = "that test does not suspend")]
#[path = "../../src/watch/terminal.rs"]
mod terminal;

/// Ends a live view by `end`, and checks that the terminal was taken and is restored.
#[track_caller]
fn ended_by(end: impl FnOnce(&mut Window, &Folder)) -> (ExitStatus, String) {
    let folder = Folder::with(loaded(0, GIB).killed());
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["1.00 GiB", "q quit"]);
    assert_eq!(window.is_restored(), [false; 3]);
    end(&mut window, &folder);
    let status = window.exit_status();
    assert_eq!(window.is_restored(), [true; 3]);
    (status, window.text().trim().to_owned())
}

#[test]
fn q_and_control_c_quit_and_leave_nothing_behind() {
    for key in ["q", "\x03"] {
        let (status, text) = ended_by(|window, _| window.press(key));
        assert_eq!((status.code(), &*text), (Some(0), ""));
    }
}

#[test]
fn a_signal_still_ends_the_process_as_that_signal() {
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let (status, text) = ended_by(|window, _| window.signal(signal));
        assert_eq!((status.signal(), &*text), (Some(signal.as_raw()), ""));
    }
}

#[test]
fn an_error_is_told_on_the_restored_screen() {
    let (status, text) = ended_by(|_, folder| replace(folder, "run.jsonl", "some other text\n"));
    assert_eq!(status.code(), Some(2));
    assert!(text.starts_with("error: run.jsonl: not a memtrace recording"), "{text}");
}

#[test]
fn a_panic_on_any_thread_is_told_on_the_restored_screen() {
    let panic_while_drawn = |panic: fn()| {
        let mut terminal = terminal::Terminal::take().unwrap().unwrap();
        let paint = |frame: &mut ratatui::Frame<'_>| frame.render_widget("a frame", frame.area());
        terminal.draw(paint).unwrap();
        std::io::Read::read_exact(&mut std::io::stdin(), &mut [0]).unwrap();
        panic();
        terminal.draw(|frame| frame.render_widget("too late", frame.area())).unwrap();
    };
    let children = [
        Isolated::prepare(|| panic_while_drawn(|| panic!("the message"))),
        Isolated::prepare(|| {
            panic_while_drawn(|| drop(std::thread::spawn(|| panic!("the message")).join()));
        }),
    ];
    for Isolated(mut command) in children.into_iter().flatten() {
        let mut window = Window::run(command.env("RUST_BACKTRACE", "0"));
        window.shows(&["a frame"]);
        window.press("x");
        window.exit_status();
        assert_eq!(window.is_restored(), [true; 3]);
        assert_contains(&window.text(), "\nthe message\n");
        assert!(!String::from_utf8_lossy(&window.output).contains("late"));
    }
}

#[test]
fn a_terminal_that_hangs_up_ends_the_command_without_a_panic() {
    let folder = Folder::with(loaded(0, GIB).killed());
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["q quit"]);
    window.hang_up();
    let status = window.exit_status();
    // A frame may fail before the signal is acted on.
    assert!(status.signal() == Some(Signal::HUP.as_raw()) || status.code() == Some(2), "{status}");
}

#[test]
fn control_z_gives_the_terminal_to_the_shell_and_fg_takes_it_again() {
    let folder = Folder::with(loaded(0, GIB).ended());
    let mut shell = Command::new("sh");
    let script = r#""$0" watch run.jsonl; echo the shell; read line; fg"#;
    shell.args(["-mc", script, env!("CARGO_BIN_EXE_memtrace")]).current_dir(folder.path(""));
    let mut window = Window::run(&shell);
    let before = window.shows(&["ended", "q quit"]);

    window.press("\x1a");
    window.shows(&["the shell"]);
    assert_eq!(window.is_restored(), [true; 3]);

    window.press("\n");
    window.until("the whole view again", |text| text == before);
    assert_eq!(window.is_restored(), [false; 3]);
    window.press("q");
    assert!(window.exit_status().success());
    assert_eq!(window.is_restored(), [true; 3]);
}
