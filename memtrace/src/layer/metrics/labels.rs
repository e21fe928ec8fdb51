//! The labels of a series: users' text made safe, and a bound on how many there ever are.
//!
//! An exporter keeps every series that it has seen, so a name that has had a label keeps its place
//! for good.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use metrics::Label;

use memtrace_analysis::text::scope_name;
use memtrace_format::host::Part;
use memtrace_format::space::Resource;
use memtrace_format::units::shortened;

/// Twice what the summary lets one line of source generate.
const MAX_SCOPES: usize = 512;
/// The second half goes only to large owners, so that early small ones cannot crowd those out.
const MAX_OWNERS: usize = 256;
const LARGE_OWNER_PERCENT: u64 = 5;
const MAX_LEAKS: usize = 64;
const MAX_LEAK_OWNERS: usize = 64;
const MAX_DEVICE_SPACES: usize = 32;
const MAX_VALUE_BYTES: usize = 256;

/// As the summary calls them.
const OTHER_NAMES: &str = "(other names)";
const OTHER_OWNERS: &str = "(other owners)";

/// What tells one series from the others of its metric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Labels(Vec<Label>);

impl Labels {
    fn with(&self, key: &'static str, text: &str) -> Self {
        Self(self.0.iter().cloned().chain([Label::new(key, value_of(text))]).collect())
    }

    pub(super) fn to_vec(&self) -> Vec<Label> {
        self.0.clone()
    }
}

/// `text` on one line and of bounded length, and still unlike any other text.
fn value_of(text: &str) -> String {
    // Prometheus's exporter takes a backslash before a quote or another backslash for an escape
    // and drops it, which would give two names one series.
    let value = scope_name(&text.replace('\\', r"\u{5c}"));
    if value.len() <= MAX_VALUE_BYTES {
        return value;
    }
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let tail = format!("{:016x}", hasher.finish());
    shortened(&value, MAX_VALUE_BYTES - '…'.len_utf8() - tail.len()).into_owned() + &tail
}

/// The labels of one kind that have been given out.
#[derive(Debug, Default)]
struct Roll(HashSet<Labels>);

impl Roll {
    /// The labels, if they are on the roll or it has fewer than `room`.
    fn admit(&mut self, labels: Labels, room: usize) -> Option<Labels> {
        let is_on =
            self.0.contains(&labels) || self.0.len() < room && self.0.insert(labels.clone());
        is_on.then_some(labels)
    }
}

/// Gives out labels, within the bounds.
#[derive(Debug, Default)]
pub(super) struct Labeller {
    device_spaces: Roll,
    scopes: Roll,
    owners: Roll,
    leaks: Roll,
    leak_owners: Roll,
}

impl Labeller {
    /// `None` for one device too many, since devices do not add up.
    pub(super) fn space(&mut self, resource: Resource, device: Option<&str>) -> Option<Labels> {
        // As `report --json` has them.
        let name = match resource {
            Resource::Heap => "heap",
            Resource::Vram => "vram",
            Resource::WholeCard => "whole_card",
            Resource::Rss => "rss",
            _ => "space",
        };
        let labels = Labels::default().with("resource", name);
        match device {
            Some(name) => self.device_spaces.admit(labels.with("device", name), MAX_DEVICE_SPACES),
            None => Some(labels),
        }
    }

    /// `None` for a scope that belongs to the [other scopes](Self::other_scopes).
    pub(super) fn scope(&mut self, path: &str) -> Option<Labels> {
        let labels = (path != OTHER_NAMES).then(|| Labels::default().with("scope", path))?;
        self.scopes.admit(labels, MAX_SCOPES)
    }

    pub(super) fn part(part: Part) -> Labels {
        Labels::default().with("part", part.key())
    }

    pub(super) fn other_scopes() -> Labels {
        Labels::default().with("scope", OTHER_NAMES)
    }

    /// For one that holds `bytes` of the `used` in its space.
    pub(super) fn owner(&mut self, space: &Labels, path: &str, bytes: u64, used: u64) -> Labels {
        let is_large = bytes >= used / 100 * LARGE_OWNER_PERCENT;
        let room = if is_large { MAX_OWNERS } else { MAX_OWNERS / 2 };
        (self.owners.admit(space.with("owner", path), room))
            .unwrap_or_else(|| space.with("owner", OTHER_OWNERS))
    }

    pub(super) fn leak(&mut self, space: &Labels, path: &str) -> Labels {
        (self.leaks.admit(space.with("scope", path), MAX_LEAKS))
            .unwrap_or_else(|| space.with("scope", OTHER_NAMES))
    }

    pub(super) fn leak_owner(&mut self, leak: &Labels, path: &str) -> Labels {
        (self.leak_owners.admit(leak.with("owner", path), MAX_LEAK_OWNERS))
            .unwrap_or_else(|| leak.with("owner", OTHER_OWNERS))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distinct(mut labels_of: impl FnMut(&str) -> Option<Labels>) -> usize {
        (0..2000).filter_map(|name| labels_of(&name.to_string())).collect::<HashSet<_>>().len()
    }

    #[test]
    fn each_kind_of_label_has_its_stated_bound_and_one_more_for_the_rest() {
        let mut labeller = Labeller::default();
        assert_eq!(distinct(|name| labeller.space(Resource::Vram, Some(name))), 32);
        let heap = &labeller.space(Resource::Heap, None).expect("the host always has room");
        assert_eq!(distinct(|name| labeller.scope(name)), 512);
        assert_eq!(distinct(|name| Some(labeller.leak(heap, name))), 64 + 1);
        assert_eq!(distinct(|name| Some(labeller.leak_owner(heap, name))), 64 + 1);
        assert!(labeller.scope("0").is_some(), "a name keeps its place");
    }

    #[test]
    fn small_owners_leave_half_of_the_labels_to_large_ones() {
        let (mut labeller, heap) = (Labeller::default(), &Labels::default());
        for bytes in [49, 50] {
            let owner =
                |name: &str| Some(labeller.owner(heap, &format!("{bytes}/{name}"), bytes, 1000));
            assert_eq!(distinct(owner), 128 + 1);
        }
    }

    proptest! {
        #![proptest_config(test_support::seeded(256))]

        #[test]
        fn values_are_short_plain_and_tell_texts_apart(
            head in "[é\\\\\"\n]{0,120}",
            ends in prop::array::uniform2("[n\\\\\"\n\u{1b}]{0,3}"),
        ) {
            let values = ends.each_ref().map(|end| value_of(&format!("{head}{end}")));
            prop_assert_eq!(values[0] == values[1], ends[0] == ends[1]);
            for value in values {
                prop_assert!(value.len() <= 256 && !value.contains(char::is_control));
                prop_assert!(!value.contains(r"\\") && !value.contains("\\\""));
            }
        }
    }
}
