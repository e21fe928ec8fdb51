//! Runs the commands in the manual's `console` blocks, and holds them to the output that it shows.
//!
//! The lines that are shown must come in that order, with any others between them. A number may be a
//! little off, as it is from run to run.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// Each command of a page, with the lines that follow it.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands: Vec<(_, Vec<_>)> = Vec::new();
    for line in blocks.flat_map(str::lines).filter(|line| *line != "...") {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

/// A line's words, with `#` for each figure, and the figures. The number of a source line is a word.
fn shape(line: &str) -> (String, Vec<f64>) {
    // The rest of that line depends on the machine.
    let line = line.split_inclusive("limit reached").next().unwrap_or_default();
    let (mut words, mut figures, mut rest) = (String::new(), Vec::new(), line);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (before, from) = rest.split_at(start);
        let end = from.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(from.len());
        words += before;
        match from[..end].parse() {
            Ok(figure) if !before.ends_with(".rs:") => {
                words.push('#');
                figures.push(figure);
            }
            _ => words += &from[..end],
        }
        rest = &from[end..];
    }
    ((words + rest).replace(['≈', ' '], ""), figures)
}

fn is_like(shown: &str, printed: &str) -> bool {
    let ((words, shown), (printed_words, printed)) = (shape(shown), shape(printed));
    let is_near = |(a, b): (&f64, &f64)| {
        (a - b).abs() <= a * 0.15 || (a.fract() == 0.0 && (a - b).abs() <= 1.0)
    };
    words == printed_words && shown.iter().zip(&printed).all(is_near)
}

fn follow(page: &str) {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let this = env::current_exe().unwrap();
    let built = this.ancestors().nth(2).unwrap();
    assert!(
        built.join("memtrace").exists(),
        "build the command first, as `cargo test --workspace` does"
    );

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("target")).unwrap();
    symlink(built, folder.path().join("target/debug")).unwrap();
    symlink(checkout.join("memtrace-cli"), folder.path().join("memtrace-cli")).unwrap();

    let page = fs::read_to_string(checkout.join(page)).unwrap();
    let mut settings = "PATH=$PWD/target/debug:$PATH; unset RUST_BACKTRACE; exec 2>&1; ".to_owned();
    let commands = commands(&page);
    assert!(commands.iter().any(|(_, shown)| !shown.is_empty()), "the page shows no output");
    for (command, shown) in commands.into_iter().filter(|it| !it.0.starts_with("cargo ")) {
        if command.starts_with("export ") {
            settings = format!("{settings}{command}; ");
            continue;
        }
        let output = Command::new("sh")
            .arg("-c")
            .arg(format!("{settings}{command}"))
            .current_dir(&folder)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout)
            .replace(&format!("{}/", checkout.display()), "");
        assert!(output.status.success() || !shown.is_empty(), "`{command}` failed:\n{printed}");
        let mut lines = printed.lines();
        for line in shown {
            assert!(
                lines.any(|it| is_like(line, it)),
                "`{command}` did not print\n{line}\nbut\n{printed}"
            );
        }
    }
}

#[test]
fn the_tutorial_is_current() {
    follow("docs/tutorial.md");
}

#[test]
fn the_other_pages_are_current() {
    ["README.md", "docs/diff.md", "docs/fit.md"].into_iter().for_each(follow);
}

#[test]
fn another_figure_word_or_source_line_is_noticed() {
    let shown = "still live: 124 MiB allocated in forward (leak.rs:19)";
    assert!(is_like(shown, "  still live: ≈120 MiB allocated in forward (leak.rs:19)"));
    for (from, to) in [("124", "60"), ("MiB", "KiB"), ("forward", "backward"), ("19", "20")] {
        assert!(!is_like(shown, &shown.replace(from, to)), "{to}");
    }
}
