//! Without a terminal.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::process::Signal;
use test_support::{GIB, MIB};

use crate::job::{Job, append, backdate, eventually, has_words, loaded};
use crate::support::{FIXTURE, Folder, HOSTILE, Story, assert_contains};
use crate::window::Window;

/// `memtrace watch run.jsonl`, with its output in a file.
struct Log<'a> {
    folder: &'a Folder,
    child: Child,
}

impl<'a> Log<'a> {
    fn start(folder: &'a Folder) -> Self {
        let log = File::create(folder.path("log")).unwrap();
        let mut command = folder.command("watch --interval 0.01 run.jsonl");
        Self {
            folder,
            child: command.stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap(),
        }
    }

    #[track_caller]
    fn shows(&self, words: &str) {
        eventually(|| match String::from_utf8_lossy(&fs::read(self.folder.path("log")).unwrap()) {
            text if has_words(&text, words) => Ok(()),
            text => Err(format!("no {words:?} in\n{text}")),
        });
    }

    /// Waits for the command to end, and checks that it does so with `report`'s text and `status`.
    #[track_caller]
    fn assert_ends_as_report(mut self, status: &str) {
        let exit = eventually(|| self.child.try_wait().unwrap().ok_or("it never ended".into()));
        let (text, report) = (self.folder.read("log"), self.folder.run("report run.jsonl").stdout);
        let (summary, last) = text.trim_end().rsplit_once('\n').unwrap();
        assert!(summary.ends_with(&report), "{text}\ndoes not end with\n{report}");
        assert!(exit.success() && has_words(last, status), "{exit}: {last}");
        assert!(!text.contains('\x1b'), "{text}");
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_job_past_the_cap_ends_with_the_figures_of_report() {
    let (mut command, folder) = (Job::command(), Folder::new());
    let log = Log::start(&folder);
    log.shows("waiting for the file");
    let mut job = Job::spawn(&mut command, &folder);
    for total in (400..=2000).step_by(400) {
        job.steps(400);
        log.shows(&format!("step {total}"));
    }
    job.end();
    log.shows("older records were dropped at the size cap");
    log.assert_ends_as_report("ended");
}

#[test]
fn a_killed_job_ends_the_command_and_so_does_its_recording_later() {
    let (mut job, folder) = Job::start();
    let log = Log::start(&folder);
    job.steps(20);
    log.shows("step 20");
    job.signal(Signal::KILL);
    log.shows("open when the run ended: epoch");
    log.assert_ends_as_report("died");

    drop(job);
    Log::start(&folder).assert_ends_as_report("died");
}

#[test]
fn a_process_that_merely_has_the_same_id_is_not_taken_for_the_job() {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let recording = loaded(0, GIB).killed().replace("node", host.trim());
    let folder = Folder::with(recording.replace(":7,", &format!(":{},", std::process::id())));
    backdate(&folder, "run.jsonl", Duration::from_hours(5));
    Log::start(&folder).assert_ends_as_report("presumed dead, silent for 5.0 h");
}

#[test]
fn a_recording_that_comes_in_pieces_cut_anywhere_gives_the_same_figures() {
    let recording = include_str!("../fixtures/format-2.jsonl").replace('\n', "\r\n");
    let folder = Folder::new();
    let log = Log::start(&folder);
    log.shows("waiting for the file");
    let (first, rest) = recording.trim_end().as_bytes().split_at(200);
    for piece in first.chunks(7).chain(rest.chunks(rest.len() / 101)) {
        append(&folder, "run.jsonl", piece);
        // Only so that the cuts are seen: any timing must give the same result.
        std::thread::sleep(Duration::from_millis(10));
    }
    log.assert_ends_as_report("ended");
}

#[test]
fn a_finished_recording_is_read_however_it_was_saved() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(FIXTURE.as_bytes()).unwrap();
    let marked = format!("\u{feff}{}", FIXTURE.replace('\n', "\r\n\r\n").trim_end());
    let utf_16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let hostile = Story::training(2, MIB, 0).enter(HOSTILE).leave().ended();
    for content in [gzip.finish().unwrap(), marked.into_bytes(), utf_16, hostile.into_bytes()] {
        Log::start(&Folder::with(content)).assert_ends_as_report("ended");
    }
}

#[test]
fn a_damaged_line_gets_the_warning_that_report_gives() {
    let folder = Folder::with(loaded(0, GIB).line(&"no record".into()).ended());
    let [watch, report] = ["watch run.jsonl", "report run.jsonl"].map(|it| folder.run(it).stderr);
    assert_contains(&watch, "warning: run.jsonl: skipped line 5:");
    assert_eq!(watch, report);
}

#[test]
fn it_ends_when_the_last_rank_has_and_lists_the_fullest_first() {
    let folder = Folder::with(loaded(0, GIB).ended());
    folder.write("1.jsonl", loaded(1, 2 * GIB).killed());
    let mut child = folder.command("watch run.jsonl 1.jsonl").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_contains(&lines.next().unwrap(), "1 ended, 1 ");

    append(&folder, "1.jsonl", "{\"type\":\"end\",\"at_ns\":9000000}\n");
    let lines: Vec<_> = lines.collect();
    let [.., count, first, second] = &lines[..] else { panic!("{lines:?}") };
    assert!(count.ends_with("2 ended"), "{count}");
    assert!(first.starts_with("rank 1") && second.starts_with("rank 0"), "{lines:#?}");
    assert!(child.wait().unwrap().success());
}

#[test]
fn more_ranks_than_descriptors_are_followed() {
    let folder = Folder::new();
    (0..40).for_each(|rank| folder.write(&format!("{rank}.jsonl"), loaded(rank, GIB).ended()));
    let script = r#"ulimit -n 16; exec "$0" watch *.jsonl"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_memtrace")]).current_dir(folder.path(""));
    assert_contains(&String::from_utf8(shell.output().unwrap().stdout).unwrap(), "─ 40 ended\n");
}

#[test]
fn a_reader_that_leaves_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::with(loaded(0, GIB).killed());
    let output = folder.command("watch --timeout 1e9 run.jsonl").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_dumb_terminal_gets_plain_text() {
    let folder = Folder::with(loaded(0, GIB).ended());
    let mut window = Window::run(folder.command("watch run.jsonl").env("TERM", "dumb"));
    assert!(window.exit_status().success());
    assert_contains(&window.text(), "ended");
    assert!(!window.output.contains(&0x1b));
}

#[test]
fn what_cannot_be_followed_is_refused_with_its_cause() {
    let folder = Folder::with("some text with no line ending");
    folder.write("two.jsonl", loaded(0, GIB).killed().repeat(2));
    assert!(Command::new("mkfifo").arg(folder.path("fifo")).status().unwrap().success());
    for (arguments, cause) in [
        ("run.jsonl", "run.jsonl: not a memtrace recording"),
        ("two.jsonl", "line 5 starts a second recording"),
        (".", "a directory"),
        ("fifo", "fifo: only a file can be followed"),
        ("-", "standard input: only a file can be followed"),
    ] {
        folder.run(&format!("watch {arguments}")).assert_error(cause);
    }
    for seconds in ["0", "NaN", "1e99", "soon"] {
        let ran = folder.run(&format!("watch --interval {seconds} run.jsonl"));
        assert_eq!(ran.code, 2);
        assert_contains(&ran.stderr, "expected a number of seconds");
    }
}
