//! Peaks against the fields that they grow with, and the largest value that fits.

use std::path::PathBuf;

use askama::Template;
use memtrace::summary::Resource;
use memtrace_analysis::names::Names;
use memtrace_format::units::Printable;
use serde::Serialize;

use super::answer::one_line;
use crate::fit::{self, Fits, Scatter, Scatters};
use crate::input;

const MAX_PLOTS: usize = 4;
const MAX_DOTS: usize = 256;
/// A command with more files than this stands for them with a word.
const MAX_NAMED_FILES: usize = 12;

#[derive(Template)]
#[template(path = "growth.html")]
pub struct Growth {
    plots: Vec<Plot>,
}

#[derive(Serialize)]
struct Plot {
    field: String,
    /// The value, the lowest and the highest peak, the calls, and whether the peaks are exact.
    dots: Vec<(f64, u64, u64, u64, bool)>,
    /// The values at which a call was refused memory.
    refused: Vec<f64>,
    fits: Option<Fits>,
    #[serde(skip)]
    title: String,
    /// The command that gives `fits`, or why there is no answer.
    #[serde(skip)]
    command: Result<String, String>,
}

impl Growth {
    /// `scatters` are of all the `files`, which count as one sweep.
    pub fn new(scatters: &Scatters, files: &[PathBuf], names: &Names) -> Self {
        let growing = scatters.growing();
        let plot = |scatter: &&Scatter| {
            let (path, field) = (names.shown(&scatter.path), Printable(&scatter.field));
            let options = options(scatter, &path);
            // A peak that grows with two fields has an answer once the other is held.
            let others = growing.iter().filter(|other| other.field != scatter.field);
            let held = others.map(|it| format!("--at={}={}", it.field, it.largest_value()));
            let with_others = options.iter().cloned().chain(held).collect::<Vec<_>>();
            let (fits, command) = if files.iter().all(|file| input::can_reopen(file)) {
                let ask = |options: &[String]| {
                    fit::ask(files, options).map(|it| (it, command(files, options)))
                };
                match ask(&with_others).or_else(|error| {
                    if with_others == options { Err(error) } else { ask(&options) }
                }) {
                    Ok((fits, command)) => (Some(fits), Ok(command)),
                    Err(error) => (None, Err(one_line(&Printable(&error.to_string()).to_string()))),
                }
            } else {
                (None, Err("save the recording as a file, which can be read again".to_owned()))
            };
            let dots = scatter.dots(MAX_DOTS);
            Plot {
                field: one_line(&field.to_string()),
                dots: dots
                    .map(|it| (it.value, it.peaks.low, it.peaks.high, it.calls, it.is_exact))
                    .collect(),
                refused: scatter.refused().collect(),
                fits,
                title: one_line(&format!(
                    "{} peak of {}, by {field}",
                    scatter.space.label(),
                    Printable(&path)
                )),
                command,
            }
        };
        Self { plots: growing.iter().take(MAX_PLOTS).map(plot).collect() }
    }
}

/// What asks `fit` about this plot.
fn options(Scatter { field, space, .. }: &Scatter, path: &str) -> Vec<String> {
    let memory = match &space.device {
        Some(device) => format!("--device={device}"),
        None if space.resource == Resource::Heap => "--resource=heap".to_owned(),
        None => "--resource=rss".to_owned(),
    };
    vec![format!("--scope={path}"), format!("--by={field}"), memory]
}

fn command(files: &[PathBuf], options: &[String]) -> String {
    let mut names: Vec<_> = files.iter().map(|file| shell_word(&file.to_string_lossy())).collect();
    if names.len() > MAX_NAMED_FILES {
        names = vec!["FILE...".to_owned()];
    }
    let words = names.into_iter().chain(options.iter().map(|option| shell_word(option)));
    one_line(&format!("memtrace fit {}", words.collect::<Vec<_>>().join(" ")))
}

/// Text that a shell takes as one word, and does nothing else with.
fn shell_word(text: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-./:=".contains(character);
    let text = Printable(text).to_string();
    if text.chars().all(is_plain) { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
