//! The live view keeps up with whatever happens to a file and its job.

use std::fs;

use rustix::process::Signal;
use test_support::{GIB, MIB};

use crate::job::{Job, append, has_words, loaded, replace};
use crate::support::{Folder, Story, sample};
use crate::window::Window;

#[test]
fn a_job_is_followed_from_before_its_start_through_the_cap_to_its_end() {
    let (mut command, folder) = (Job::command(), Folder::new());
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["run.jsonl waiting for the file"]);

    let mut job = Job::spawn(&mut command, &folder);
    let mut total = 0;
    // The last of these passes the cap several times.
    for steps in [10, 500, 300, 300, 300, 2000] {
        job.steps(steps);
        total += steps;
        window.shows(&[&format!("step {total}"), &format!("forward {total}"), "running"]);
    }
    window.shows(&["LEAK epoch/step: heap", "MiB allocated in epoch/step/forward"]);
    job.end();
    let text = window.shows(&["ended", "epoch 1", "step 3410", "forward 3410"]);
    assert!(!text.contains("note:"), "{text}");
    assert!(folder.summary()["dropped_bytes"].as_u64().unwrap() > MIB);
}

#[test]
fn a_stopped_job_is_stalled_and_a_killed_one_has_died_with_its_scopes_open() {
    let (mut job, folder) = Job::start();
    let mut window = Window::watch(&folder, "--timeout 0.1 run.jsonl");
    job.steps(3);
    window.shows(&["step 3", "running"]);
    job.signal(Signal::STOP);
    window.shows(&["stalled for"]);
    job.signal(Signal::CONT);
    window.shows(&["running"]);

    // Nobody waits for it, so it stays a zombie.
    job.signal(Signal::KILL);
    let text = window.shows(&["died", "Open at the end"]);
    let mut below = text.lines().skip_while(|line| !line.contains("Open at the end")).skip(1);
    let right_half: String = below.next().unwrap().chars().skip(46).collect();
    assert!(right_half.starts_with("epoch"), "{text}");
}

#[test]
fn a_job_on_another_host_is_presumed_dead_until_it_writes_again() {
    let folder = Folder::with(loaded(0, GIB).killed());
    let mut window = Window::watch(&folder, "--timeout 1 run.jsonl");
    window.shows(&["presumed dead, silent for"]);
    append(&folder, "run.jsonl", format!("{}\n", sample(9_000_000, 2 * GIB, 2 * GIB)));
    window.shows(&["running", "2.00 GiB 25.0%"]);
}

#[test]
fn a_half_written_line_counts_once_when_it_is_whole() {
    const HEADER: &str = r#"{"type":"header","format":2,"pid":7,"rank":0,"start_unix_ms":1}"#;
    let story = Story::training(3, MIB, 0).ended();
    let recording = format!("{HEADER}\n{}", story.split_once('\n').unwrap().1);
    let third_step = recording.match_indices("\"type\":\"scope\"").last().unwrap().0;
    let folder = Folder::with(&recording[..20]);
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["waiting for the file"]);
    append(&folder, "run.jsonl", &recording[20..third_step]);
    window.shows(&["step 2", "forward 3"]);
    append(&folder, "run.jsonl", &recording[third_step..]);
    let text = window.shows(&["step 3", "forward 3", "ended"]);
    assert!(!text.contains("note:"), "{text}");
}

#[test]
fn a_line_that_a_failed_write_takes_back_is_forgotten() {
    let whole = Story::training(30, MIB, 0).killed();
    let folder = Folder::with(whole.clone() + r#"{"type":"scope","id":"#);
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["step 30"]);

    // In one write, so that the file is never seen to be shorter.
    let file = fs::File::options().write(true).open(folder.path("run.jsonl")).unwrap();
    let rest = &Story::training(31, MIB, 0).ended()[whole.len()..];
    std::os::unix::fs::FileExt::write_all_at(&file, rest.as_bytes(), whole.len() as u64).unwrap();
    let text = window.shows(&["step 31", "forward 31", "ended"]);
    assert!(!text.contains("note:"), "{text}");
}

#[test]
fn a_damaged_line_is_a_note() {
    let folder = Folder::with(loaded(0, GIB).killed() + "garbage\n");
    Window::watch(&folder, "run.jsonl").shows(&[
        "note: the figures leave out 1 damaged line",
        "note: skipped line 5: it is not JSON",
    ]);
}

#[test]
fn a_new_run_under_the_same_name_takes_the_place_of_the_old() {
    let (mut command, folder) = (Job::command(), Folder::with(loaded(5, GIB).ended()));
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&["rank 5,", "load 1", "ended"]);

    replace(&folder, "run.jsonl", loaded(6, GIB).ended());
    window.shows(&["rank 6,", "load 1"]);
    folder.write("run.jsonl", Story::training(9, MIB, 0).killed());
    let text = window.shows(&["rank 0,", "step 9", "q quit"]);
    assert!(!has_words(&text, "load"), "{text}");

    fs::remove_file(folder.path("run.jsonl")).unwrap();
    window.shows(&["note: the file is gone,", "step 9"]);
    let mut job = Job::spawn(&mut command, &folder);
    job.steps(2);
    window.shows(&[&format!("pid {}", job.pid()), "step 2", "running"]);
    window.until("no note", |text| !text.contains("note:"));
}
