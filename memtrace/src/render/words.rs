//! Phrases that every kind of output shares.

use std::fmt::Display;

use unicode_width::UnicodeWidthStr;

use crate::base::units::{Printable, shortened};
use crate::model::fields::Fields;
use crate::model::holdings::{LimitKind, Owner};
use crate::model::resource::{Resource, is_host_pool};
use crate::model::source;

/// The columns that text for a terminal stays within.
pub(super) const WIDTH: usize = 100;
/// What starts the lines of a block after its first.
pub(super) const INDENT: &str = "     ";

/// A field may hold a whole prompt. The JSON has all of it.
const MAX_VALUE_BYTES: usize = 60;

/// Joins clauses with spaces, starting a new line with `indent` where the next would not fit.
pub(super) fn wrapped(clauses: impl IntoIterator<Item = String>, indent: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for clause in clauses {
        if column > 0 && column + 1 + clause.width() > WIDTH {
            text.extend(["\n", indent]);
            column = indent.len();
        } else if column > 0 {
            text.push(' ');
            column += 1;
        }
        text.push_str(&clause);
        column += clause.width();
    }
    text
}

/// A paragraph of a block on one line, without its indent.
pub(super) fn unwrapped(paragraph: &str) -> String {
    paragraph.lines().map(str::trim_start).collect::<Vec<_>>().join(" ")
}

/// A figure that may be only a lower bound: `≥1.20 GiB`.
pub fn at_least(figure: impl Display, exact: bool) -> String {
    format!("{}{figure}", if exact { "" } else { "≥" })
}

/// What stands before a figure that is an estimate.
pub(super) fn about(is_estimated: bool) -> &'static str {
    if is_estimated { "≈" } else { "" }
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A resource's name in a sentence.
pub fn resource_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Vram => "VRAM",
        Resource::WholeCard => "whole card",
        Resource::Heap => "heap",
        Resource::Rss => "RSS",
    }
}

/// `heap`, `VRAM on cuda:0`.
pub fn space_name(resource: Resource, device: Option<&str>) -> String {
    let is_on_the_host = device.is_some_and(is_host_pool);
    let device = Printable(device.unwrap_or_default());
    match resource {
        Resource::Heap | Resource::Rss => resource_name(resource).to_owned(),
        Resource::Vram if is_on_the_host => format!("memory in {device}"),
        Resource::Vram => format!("VRAM on {device}"),
        Resource::WholeCard => format!("VRAM on {device} (whole card)"),
    }
}

/// What sets a limit, in a sentence.
pub(super) fn limit_name(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Card => "the card",
        LimitKind::Machine => "the machine",
        LimitKind::Cgroup => "the cgroup",
        LimitKind::AddressSpace => "ulimit -v",
        LimitKind::DataSize => "ulimit -d",
    }
}

/// A path as an owner's name.
pub fn scope_name(path: &str) -> String {
    if path.is_empty() { "(outside scopes)".to_owned() } else { Printable(path).to_string() }
}

/// Where an owner's scope is: `src/main.rs:14`.
pub fn source_of(owner: &Owner) -> Option<String> {
    Some(Printable(&source::place(owner.file.as_deref()?, owner.line?)).to_string())
}

/// `in train_step/backward, step=3`, as one clause for the scope and one for each field.
pub(super) fn place(path: &str, fields: &Fields) -> Vec<String> {
    let scope = if path.is_empty() {
        "outside scopes".to_owned()
    } else {
        format!("in {}", Printable(path))
    };
    let comma = if fields.is_empty() { "" } else { "," };
    let fields = fields.iter().map(|(name, value)| {
        let value = value.to_string();
        format!("{}={}", Printable(name), Printable(&shortened(&value, MAX_VALUE_BYTES)))
    });
    [scope + comma].into_iter().chain(fields).collect()
}
