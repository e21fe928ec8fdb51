//! Stands between the program and whoever started this process, and changes nothing between them.

#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

/// Runs the program to its end, and passes on each signal that a process sends to this one. Those of
/// the terminal reach the whole group already. Gives the program's process id and status.
pub fn run(mut command: Command) -> io::Result<(u32, ExitStatus)> {
    // SAFETY: all zeros is a valid set of signals and a valid `siginfo_t`, and each pointer is to a
    // local that outlives its call. Between `fork` and `exec` only system calls are made.
    unsafe {
        let (mut awaited, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&raw mut awaited);
        // So that Ctrl-Z stops this process too, which is the one that the shell waits for.
        for stop in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
            libc::sigdelset(&raw mut awaited, stop);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &raw const awaited, &raw mut before);
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const before, null_mut());
            // The one signal that cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
        let mut child = command.spawn()?;
        let pid = child.id() as libc::pid_t;
        loop {
            if let Some(status) = child.try_wait()? {
                forget_pending(&awaited);
                libc::sigprocmask(libc::SIG_SETMASK, &raw const before, null_mut());
                return Ok((child.id(), status));
            }
            let mut info: libc::siginfo_t = zeroed();
            let signal = libc::sigwaitinfo(&raw const awaited, &raw mut info);
            if signal > 0 && info.si_code <= libc::SI_USER && info.si_pid() != pid {
                libc::kill(pid, signal);
            }
        }
    }
}

/// The Ctrl-C that ended the program must not end this process before its summary.
fn forget_pending(signals: &libc::sigset_t) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both pointers are valid, and the signal's details may be left out.
    while unsafe { libc::sigtimedwait(signals, null_mut(), &raw const at_once) } > 0 {}
}

/// Dies of the signal that the program died of, or else gives its status.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: none of these takes a pointer.
    unsafe {
        // A core dump of this process would take the place of the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
