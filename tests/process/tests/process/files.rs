//! memtrace keeps to its own files, and takes nothing of standard error that the program needs.

use std::fs::{self, File};
use std::io::Write;

use test_support::KIB;

use crate::support::{Program, forked, give_up_after, steps};

/// What `/proc/self/statm` would say of a process with 4 GiB resident.
const THEIRS: &str = "10 999999 5 1 0 1 0\n";

fn close_all_then_work() {
    for descriptor in 3..64 {
        // SAFETY: nothing of this test's has one open. That memtrace may have is what is tested.
        unsafe { libc::close(descriptor) };
    }
    let mut options = File::options();
    options.read(true).write(true).create(true);
    let files = [0, 1, 2, 3].map(|number| options.open(format!("user{number}.dat")).unwrap());
    for mut file in &files {
        file.write_all(THEIRS.as_bytes()).unwrap();
    }
    steps("after", 3, 1);
    assert!(memtrace::measure("look", || ()).1.rss_bytes.is_some_and(|bytes| bytes < 1 << 30));
    for file in &files {
        assert_eq!(file.metadata().unwrap().len(), THEIRS.len() as u64);
    }
}

#[test]
fn a_program_that_closes_every_descriptor_keeps_its_files_and_its_recording() {
    let mut program = Program::new(|mode| {
        let _memtrace = memtrace::init();
        steps("before", 1, 1);
        if mode == "daemon" {
            assert_eq!(forked(close_all_then_work), 0);
        } else {
            close_all_then_work();
        }
    });
    for mode in ["daemon", "in place"] {
        program.run(mode).succeeded();
        assert!((0..4).all(|number| program.read(&format!("user{number}.dat")) == THEIRS));
    }
    let recording = program.read("run.jsonl");
    assert!(recording.contains("before") && recording.contains("after"));
    assert_eq!(program.last_record()["type"], "end");
}

/// A shell or a daemon counts on the lowest number, and memtrace's thread reads files all the while.
#[test]
#[cfg(target_os = "linux")]
fn the_lowest_free_descriptor_is_always_the_programs() {
    use std::os::fd::AsRawFd;
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    let mut program = Program::new(|_| {
        // A child and growing memory have memtrace read all that it ever does.
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let next_number = || File::open("/dev/null").unwrap().as_raw_fd();
        let lowest = next_number();
        let _memtrace = memtrace::init();
        steps("before", 1, 1);
        let (start, mut held) = (Instant::now(), Vec::new());
        while start.elapsed() < Duration::from_millis(1200) {
            (0..1000).for_each(|_| assert_eq!(next_number(), lowest));
            held.push(vec![1_u8; 64 << 10]);
        }
        assert!(child.wait().unwrap().success());
    });
    program.run("").succeeded();
}

#[test]
fn a_pipe_that_the_program_closes_is_closed() {
    let mut program = Program::new(|_| {
        give_up_after(30);
        let (reader, writer) = std::io::pipe().unwrap();
        let _memtrace = memtrace::init();
        drop(writer);
        assert_eq!(std::io::read_to_string(reader).unwrap(), "");
    });
    program.run("").succeeded();
}

#[test]
fn a_scope_reports_while_the_program_holds_standard_error() {
    let mut program = Program::new(|_| {
        give_up_after(30);
        let _memtrace = memtrace::init();
        let _held = std::io::stderr().lock();
        std::thread::spawn(|| steps("work", 1, 1)).join().unwrap();
    });
    program.command.env("RUST_LOG", "info");
    program.run("").succeeded().assert_says("work  heap +0 B");
}

#[test]
fn under_a_limit_on_files_the_console_leaves_room_for_the_summary_and_the_program() {
    let mut program = Program::new(|_| {
        let limit = libc::rlimit { rlim_cur: 64 * KIB, rlim_max: 64 * KIB };
        // SAFETY: `limit` is valid for the read.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) }, 0);
        let memtrace = memtrace::init();
        steps("step", 3000, 1);
        drop(memtrace);
        eprintln!("the program's last line");
    });
    let log = File::create(program.path("log")).unwrap();
    program.command.env("RUST_LOG", "info").stderr(log);
    program.run("").succeeded();
    let log = program.read("log");
    assert!(log.contains("PEAK heap") && log.ends_with("the program's last line\n"), "{log}");
}

#[test]
fn a_file_with_the_name_of_a_temporary_one_outlives_the_cap() {
    let mut program = Program::new(|_| {
        let ours = format!("run.jsonl.{}.tmp", std::process::id());
        fs::write(ours, THEIRS).unwrap();
        let _memtrace = memtrace::builder().record_max_bytes(128 * KIB).init();
        steps("step", 2000, 1);
    });
    fs::write(program.path("run.jsonl.tmp"), THEIRS).unwrap();
    program.run("").succeeded();
    assert!(program.read("run.jsonl").contains(r#""type":"dropped""#));
    let others: Vec<_> = program.files()[1..].iter().map(|name| program.read(name)).collect();
    assert_eq!(others, [THEIRS; 2]);
}
