//! Files as they really arrive: re-encoded, packed, cut and damaged.

use std::io::Write;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use test_support::{MIB, skip};

use crate::support::{FIXTURE, Folder, Story, assert_contains, on_path, pluck};

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

/// `text` with line `number` replaced.
fn with_line(text: &str, number: usize, line: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> = text.split('\n').map(str::as_bytes).collect();
    lines[number - 1] = line;
    lines.join(&b'\n')
}

#[test]
fn every_saved_form_reads_as_the_clean_file_does() {
    let (header, rest) = FIXTURE.split_once('\n').unwrap();
    let windows = format!("\u{feff}{}", FIXTURE.replace('\n', "\r\n"));
    let sorted_keys = |line: &str| serde_json::from_str::<Value>(line).unwrap().to_string() + "\n";
    let forms: [(&str, Vec<u8>); _] = [
        ("CRLF and a BOM", windows.clone().into()),
        ("CR", FIXTURE.replace('\n', "\r").into()),
        ("UTF-16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("blank lines", format!("\n{}", FIXTURE.replace('\n', "\n \t\n\n")).into()),
        ("no last newline", FIXTURE.trim_end().into()),
        ("a torn line", format!("{FIXTURE}{{\"type\":\"scope\",\"id\":9,\"sco").into()),
        ("a torn line and an editor's newline", format!("{FIXTURE}{{\"type\":\"sc\n\n").into()),
        ("a torn character", [FIXTURE.as_bytes(), b"{\"type\":\"open\",\"scope\":\"\xc3"].concat()),
        ("a tail of zeros", [FIXTURE.as_bytes(), &vec![0; 2 * MIB as usize]].concat()),
        ("gzip", gzip(&windows)),
        ("gzip in two members", [gzip(header), gzip(&format!("\n{rest}"))].concat()),
        ("another key order", FIXTURE.lines().map(sorted_keys).collect::<String>().into()),
        ("an unknown type", format!("{header}\n{{\"type\":\"later\",\"id\":[]}}\n{rest}").into()),
        ("unknown keys", FIXTURE.replace("}\n", ",\"later\":{\"type\":1}}\n").into()),
    ];

    let clean = Folder::with(FIXTURE).summary();
    for (form, bytes) in forms {
        let folder = Folder::with(&bytes);
        assert_eq!(folder.summary(), clean, "{form}");
        let mut piped = folder.pipe("report --json -", &bytes).quiet().json()["runs"][0].take();
        assert_eq!(std::mem::replace(&mut piped["file"], "run.jsonl".into()), "standard input");
        assert_eq!(piped, clean, "{form}, piped");
    }
}

#[test]
fn a_damaged_line_is_skipped_with_its_number_and_its_cause() {
    let clean = Story::training(3, MIB, 0).ended().replace('\n', "\r\n");
    let long = format!("{{\"type\":\"later\",\"text\":\"{}\"}}", "x".repeat(MIB as usize));
    let damage: [(&[u8], &str); _] = [
        (b"Segmentation fault", "it is not JSON (expected value at column 1)"),
        (b"{\"type\":\"scope\",\"id\":2,\"sc", "it is cut short"),
        (b"{\"type\":\"scope\",\"id\":2}", "missing field `scope`"),
        (b"{\"id\":2}", "missing field `type`"),
        (b"\xff\xfe{}", "it is not UTF-8"),
        (long.as_bytes(), "it is longer than the limit of 1.00 MiB"),
    ];
    for (line, cause) in damage {
        // Line 4 is the first report of `forward`.
        let ran = Folder::with(with_line(&clean, 4, line)).run("report --json run.jsonl");
        assert_eq!(
            (ran.code, &ran.stderr),
            (0, &format!("warning: run.jsonl: skipped line 4: {cause}\n"))
        );
        let run = &ran.json()["runs"][0];
        assert_eq!(
            (pluck(&run["scopes"], "calls"), &run["damaged_lines"]),
            (json!([3, 2]), &json!(1))
        );
    }
}

#[test]
fn a_call_whose_end_may_be_the_damaged_line_is_not_called_open_outright() {
    let damaged = with_line(&Story::training(1, MIB, 0).enter("save").killed(), 4, b"?");
    let ran = Folder::with(damaged).run("report run.jsonl");
    ran.assert_line("open when the run ended: step/forward, unless a damaged line closed it");
    ran.assert_line("open when the run ended: save");
    ran.assert_line("note: the figures leave out 1 damaged line");
}

#[test]
fn a_file_full_of_damage_gets_ten_warnings_and_a_count() {
    let ran = Folder::with(Story::new().killed() + &"?\n".repeat(500)).run("report run.jsonl");
    assert_eq!(ran.stderr.lines().count(), 11);
    assert!(ran.stderr.ends_with("skipped 490 more damaged lines\n"), "{}", ran.stderr);
}

#[test]
fn a_cut_gzip_file_gives_what_it_holds_and_says_so() {
    let packed = gzip(&Story::training(400, MIB, 0).ended());
    let ran = Folder::with(&packed[..packed.len() / 2]).run("report --json run.jsonl");
    assert_contains(&ran.stderr, "the gzip data is cut short");
    let calls = ran.json()["runs"][0]["scopes"][0]["calls"].as_u64().unwrap();
    assert!((100..300).contains(&calls), "{calls}");
}

#[test]
fn what_is_not_a_readable_recording_gets_a_message_that_names_the_cause() {
    let whole = Story::training(1, MIB, 0).ended();
    let mut corrupt = gzip(&whole);
    let checksum = corrupt.len() - 8;
    corrupt[checksum] ^= 1;
    let second = format!("line {} starts a second recording", whole.lines().count() + 1);
    let foreign = "not a memtrace recording: it looks like other JSON";
    let cases: [(Vec<u8>, &str); _] = [
        (vec![], "run.jsonl: empty"),
        ("\u{feff}\r\n \n".into(), "run.jsonl: empty"),
        (gzip(""), "run.jsonl: empty"),
        (r#"{"traceEvents":[]}"#.into(), foreign),
        ("{\n  \"dhatFileVersion\": 2\n}\n".into(), foreign),
        ("[1, 2]".into(), foreign),
        (r#"{"type":"header","format":"v2"}"#.into(), foreign),
        ("step,loss\n1,0.5\n".into(), "not a memtrace recording: its first line is not JSON"),
        (r#"{"type":"header","format":4}"#.into(), "written in format 4, which is newer"),
        (r#"{"type":"header","format":1}"#.into(), "the header is damaged: missing field `pid`"),
        (FIXTURE.replacen(":1,", ":1.0,", 1).into(), "`format` is not a positive integer"),
        (FIXTURE[..40].into(), "the header is cut short"),
        (FIXTURE.split_once('\n').unwrap().1.into(), "the header is missing"),
        ("[".repeat(2 * MIB as usize).into(), "line 1 is longer than the limit of 1.00 MiB"),
        (whole.repeat(2).into(), &second),
        (format!("{whole}{{\"type\":\"sc{FIXTURE}").into(), &second),
        (b"\x28\xb5\x2f\xfd....".into(), "zstd data"),
        (corrupt, "cannot be read: corrupt gzip stream"),
    ];
    for (content, cause) in cases {
        let folder = Folder::with(content);
        for command in
            ["report run.jsonl", "diff run.jsonl run.jsonl", "trace run.jsonl -o out.json"]
        {
            folder.run(command).assert_error(cause);
        }
    }

    let folder = Folder::new();
    folder.run("report absent.jsonl").assert_error("absent.jsonl: cannot be read");
    folder.run("report .").assert_error("a directory");
    folder.run("diff - -").assert_error("standard input can be read once");
}

#[test]
fn absurd_figures_never_crash_a_command() {
    let huge = json!({
        "start_ns": u64::MAX, "elapsed_ns": u64::MAX, "calls": u64::MAX, "heap_delta_bytes": i64::MIN,
        "process_heap_entry_bytes": u64::MAX, "process_heap_peak_bytes": u64::MAX,
        "rss_delta_bytes": i64::MIN, "memory_limit_bytes": 0, "path": "//", "scope": "",
    });
    let mut story = Story::training(2, MIB, 0);
    for _ in 0..50 {
        story.enter("step").leave_with(&huge);
    }
    let folder =
        Folder::with(story.line(&json!({ "type": "close", "id": 999, "at_ns": 0 })).killed());
    for command in ["report", "report --json", "report --html -", "trace -o -", "diff run.jsonl"] {
        let ran = folder.run(&format!("{command} run.jsonl"));
        assert_eq!((ran.code, &*ran.stderr), (if command.starts_with("diff") { 2 } else { 0 }, ""));
        assert!(!ran.stdout.contains("NaN%"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    let folder = Folder::with(Story::training(200, MIB, 0).ended());
    folder.write("worse.jsonl", Story::training(2, 9 * MIB, 0).ended());
    let commands = [
        ("report run.jsonl", 0),
        ("report --json run.jsonl", 0),
        ("report --html - run.jsonl", 0),
        ("trace run.jsonl -o -", 0),
        ("devices", 0),
        ("diff run.jsonl worse.jsonl", 1),
    ];
    for (command, code) in commands {
        let (_, closed) = std::io::pipe().unwrap();
        let output = folder.command(command).stdout(closed).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*stderr), (Some(code), ""), "{command}");
    }
}

#[test]
fn a_recording_is_never_overwritten_by_output() {
    let folder = Folder::with(FIXTURE);
    folder.write("other.jsonl", FIXTURE);
    for command in ["report --html run.jsonl other.jsonl", "trace run.jsonl -o ./run.jsonl"] {
        folder.run(command).assert_error("run.jsonl is a recording, and would be overwritten");
    }
    assert_eq!(folder.read("run.jsonl"), FIXTURE);
}

#[test]
fn output_that_cannot_be_written_is_an_error_that_names_the_file() {
    let folder = Folder::with(Story::training(1, MIB, 0).ended());
    for command in ["report run.jsonl --html", "trace run.jsonl -o"] {
        folder.run(&format!("{command} absent/out")).assert_error("cannot write absent/out");
        if cfg!(target_os = "linux") {
            folder.run(&format!("{command} /dev/full")).assert_error("/dev/full: No space left");
        }
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_and_colour_unless_it_asks_for_none() {
    let Some(script) = on_path("script").filter(|_| cfg!(target_os = "linux")) else {
        return skip("util-linux's `script` is needed to make a terminal");
    };
    let folder = Folder::with(Story::training(2000, MIB, MIB).ended());
    let screen = |no_color| {
        let mut command = Command::new(&script);
        command
            .args(["-qec", "\"$BINARY\" report run.jsonl", "/dev/null"])
            .current_dir(folder.path(""));
        command.envs([
            ("BINARY", env!("CARGO_BIN_EXE_memtrace")),
            ("TERM", "xterm"),
            ("NO_COLOR", no_color),
        ]);
        String::from_utf8(command.stdin(Stdio::null()).output().unwrap().stdout).unwrap()
    };
    let has_colour = |screen: &str| screen.split_once("rank 0").unwrap().1.contains('\u{1b}');

    let colourful = screen("");
    assert_contains(&colourful, " MiB, ");
    assert_contains(&colourful, " left");
    assert!(has_colour(&colourful) && !has_colour(&screen("1")));
}
