//! Phrases that every kind of output shares.

use std::fmt::Display;

use crate::model::resource::Resource;

/// The columns that text for a terminal stays within.
pub(super) const WIDTH: usize = 100;

/// A figure that may be only a lower bound: `≥1.20 GiB`.
pub fn at_least(figure: impl Display, exact: bool) -> String {
    format!("{}{figure}", if exact { "" } else { "≥" })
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
