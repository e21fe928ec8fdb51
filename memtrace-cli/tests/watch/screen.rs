//! What the live view shows, and its keys.

use serde_json::json;
use test_support::{GIB, MIB};

use crate::job::{append, eventually, has_words, loaded};
use crate::support::{Folder, HOSTILE, Story, card, refusal, sample};
use crate::window::{END_OF_FRAME, Window};

/// Forty steps of a second that each keep 128 MiB, and one that is under way.
fn leaking() -> Story {
    let mut story = Story::new();
    for _ in 0..40 {
        story.enter("step").enter("forward").keep(128 * MIB).leave().leave();
        (0..996).for_each(|_| _ = story.line(&json!({ "type": "a millisecond" })));
    }
    story.enter("step").enter("forward");
    let heap = story.heap;
    story.line(&sample(42_500_000_000, heap, heap));
    story
}

#[test]
fn a_window_of_80_by_24_has_every_answer() {
    let folder = Folder::with(leaking().killed());
    let text = Window::watch(&folder, "run.jsonl").shows(&[
        "run.jsonl: rank 0, pid 7 on node, 42.50 s",
        "limit in about 22 s",
        "5.00 GiB 62.5% of 8.00 GiB peak ≥5.00 GiB",
        "LEAK step: heap +128 MiB a call,",
        "5.00 GiB 100% load src/main.rs:7",
        "≈1.00 MiB <1% (outside scopes)",
        "step/forward ≥2.50 s",
        "forward 40 40.0 ms",
        "q quit",
    ]);
    let bar = text.lines().find(|line| line.starts_with("heap")).unwrap();
    let [full, free] = ['■', '·'].map(|cell| bar.matches(cell).count() as f64);
    assert!((full - 0.625 * (full + free)).abs() <= 0.55, "{bar}");
}

#[test]
fn the_fullest_rank_is_first_and_in_view_until_another_is_chosen() {
    let folder = Folder::new();
    for (rank, heap) in [(0, GIB), (1, 3 * GIB), (2, 2 * GIB)] {
        folder.write(&format!("{rank}.jsonl"), loaded(rank, heap).killed());
    }
    let listed = |order: [&'static str; 4]| {
        move |text: &str| {
            let rows = text.lines().skip(1).zip(order);
            rows.filter(|(row, label)| row.starts_with(label)).count() == 4
        }
    };
    let mut window = Window::watch(&folder, "late.jsonl 0.jsonl 1.jsonl 2.jsonl");
    window.until("rank 1 first", listed(["▸ rank 1", "  rank 2", "  rank 0", "  late.jsonl"]));
    window.shows(&["1.jsonl: rank 1,", "1 waiting"]);

    folder.write("late.jsonl", loaded(3, 4 * GIB).killed());
    window.until("rank 3 first", listed(["▸ rank 3", "  rank 1", "  rank 2", "  rank 0"]));
    window.press("\x1b[D");
    window.shows(&["▸ rank 0", "0.jsonl: rank 0,", "1023 MiB 100% load"]);

    append(&folder, "2.jsonl", format!("{}\n", sample(9_000_000, 7 * GIB, 7 * GIB)));
    window.until("rank 0 kept", listed(["  rank 2", "  rank 3", "  rank 1", "▸ rank 0"]));
    window.press("\x1b[H");
    window.shows(&["▸ rank 2", "2.jsonl: rank 2,"]);
}

#[test]
fn a_failed_allocation_is_shown_with_its_owners_and_tab_shows_the_heap_s() {
    let held = card(&[("step/forward", 12 * GIB), ("weights", 3 * GIB)], &json!({}));
    let folder = Folder::with(loaded(0, GIB).line(&refusal(5_000_000, false, &held)).killed());
    let mut window = Window::watch(&folder, "run.jsonl");
    window.shows(&[
        "OUT OF MEMORY on cuda:0 in step/forward, batch=24: 1.50 GiB was refused,",
        "Owners of cuda:0 VRAM",
        "12.0 GiB 80% step/forward",
        "tab other owners",
    ]);
    window.press("\t");
    window.shows(&["Owners of heap", "1023 MiB 100% load"]);
}

#[test]
fn a_card_s_figure_from_before_its_pool_was_used_is_not_shown_as_current() {
    let folder = Folder::with(include_bytes!("../fixtures/h200/recording-leak.jsonl.gz"));
    let text = Window::watch(&folder, "run.jsonl").shows(&["cuda:0 VRAM", "ended"]);
    assert!(!text.contains("whole card"), "{text}");
    assert_eq!(folder.summary()["memory"][1]["resource"], "whole_card");
}

#[test]
fn a_long_tree_scrolls_and_a_larger_window_shows_more_of_it() {
    let mut story = Story::new();
    (0..50).for_each(|index| _ = story.enter(&format!("layer{index}")).leave());
    let folder = Folder::with(story.ended());
    let mut window = Window::watch(&folder, "run.jsonl");
    let top = window.shows(&["layer0", "more)"]);
    assert!(!has_words(&top, "layer49"), "{top}");

    window.press("\x1b[F");
    window.shows(&["layer49"]);
    window.press("\x1b[5~\x1b[5~");
    window.until("the top again", |text| text == top);

    window.resize(120, 70);
    window.until("all of it, to the new edges", |text| {
        let lines: Vec<_> = text.lines().collect();
        lines[0].chars().count() == 120
            && has_words(text, "layer49")
            && lines.get(69).is_some_and(|keys| keys.trim() == "q quit")
    });
}

#[test]
fn no_window_is_too_small() {
    let folder = Folder::with(leaking().ended());
    folder.write("other.jsonl", loaded(1, GIB).enter("一二三四五六七八九十").ended());
    for files in ["run.jsonl", "other.jsonl run.jsonl missing.jsonl"] {
        let mut window = Window::watch(&folder, files);
        let whole = window.shows(&["ended", "forward 40", "q quit"]);
        let sizes =
            [(0, 0), (1, 1), (2, 30), (5, 3), (11, 2), (20, 6), (37, 40), (75, 1), (500, 9)];
        for (columns, rows) in sizes {
            window.resize(columns, rows);
            // The first frame may have begun at the old size.
            let start = window.output.len();
            eventually(|| {
                let text = window.text();
                let frames = window.output[start..]
                    .windows(END_OF_FRAME.len())
                    .filter(|it| *it == END_OF_FRAME);
                (frames.count() >= 2).then_some(()).ok_or(format!("{columns}x{rows}:\n{text}"))
            });
        }
        window.resize(80, 24);
        window.until("the first view again", |text| text == whole);
        window.press("q");
        assert!(window.exit_status().success());
    }
}

#[test]
fn escape_codes_in_names_are_shown_as_text() {
    const TITLE: &str = "\x1b]0;x\x07";
    let mut story = Story::new();
    for _ in 0..40 {
        story.enter(TITLE).keep(MIB).leave();
    }
    let held = card(&[(TITLE, GIB), (HOSTILE, GIB)], &json!({}));
    story.enter(TITLE).enter(HOSTILE).leave().line(&refusal(1, false, &held));
    let [title, device] = [TITLE, "\x1b[5m"].map(|text| json!(text).to_string());
    let recording = story.killed().replace(r#""node""#, &title).replace(r#""cuda:0""#, &device);
    let recording = recording.replace(r#""src/model.rs""#, &title);
    let folder = Folder::new();
    folder.write(TITLE, recording + "\x1b]0; no JSON\n");

    let mut window = Window::watch(&folder, &format!("{TITLE} {TITLE}2"));
    window.resize(160, 50);
    let title = r"\u{1b}]0;x\u{7}";
    window.shows(&[
        &format!("{title}: rank 0, pid 7 on {title},"),
        &format!("{title}2 waiting"),
        &format!("LEAK {title}:"),
        &format!("1.00 GiB 50% {title} {title}:41"),
        &format!("{title}:41 {title}"),
        &format!("{title} 40"),
        r"Owners of \u{1b}[5m VRAM",
        "q quit",
    ]);
    let output = String::from_utf8_lossy(&window.output);
    for code in ["\x1b]", "\x07", "\x1b[5m", "\x1b[31m", "\u{9b}"] {
        assert!(!output.contains(code), "{code:?} reached the terminal");
    }
}

#[test]
fn no_color_leaves_only_bold_and_dim() {
    let folder = Folder::with(leaking().ended());
    for (no_color, is_colored) in [("", true), ("1", false)] {
        let mut window = Window::run(folder.command("watch run.jsonl").env("NO_COLOR", no_color));
        let text = window.shows(&["LEAK step:", "q quit"]);
        let row = text.lines().position(|line| line.starts_with("LEAK")).unwrap();
        let cell = window.screen().cell(row as u16, 0).unwrap();
        assert_eq!((cell.fgcolor() != vt100::Color::Default, cell.bold()), (is_colored, true));
    }
}
