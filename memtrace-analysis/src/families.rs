//! Names that differ only in a number, such as `step 1` and `step 2`. They share a row once they are many.

use std::collections::{BTreeMap, BTreeSet};

use memtrace_format::units::without_numbers;

/// More than a model has layers, as a rule.
const MANY: usize = 100;
/// The same once rows are short.
const MANY_WHEN_CROWDED: usize = 8;
/// What the names that are remembered may come to.
const MAX_FAMILY_BYTES: usize = 1 << 20;

/// The families so far, by their paths with `*` for each number of the last name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Families {
    few: BTreeMap<String, BTreeSet<String>>,
    many: BTreeSet<String>,
    bytes: usize,
}

impl Families {
    /// Counts the names in a path toward their families, and gives it [folded](Self::folded).
    pub(crate) fn fold(&mut self, path: &str, is_crowded: bool) -> String {
        let many = if is_crowded { MANY_WHEN_CROWDED } else { MANY };
        fold_where(path, |family, name| {
            if !self.many.contains(family) && self.bytes < MAX_FAMILY_BYTES {
                let members = self.few.entry(family.to_owned()).or_default();
                self.bytes +=
                    usize::from(members.insert(name.to_owned())) * (family.len() + name.len());
                // A name with a star is from a row that was folded before.
                if members.len() > many || family.ends_with(name) {
                    self.few.remove(family);
                    self.many.insert(family.to_owned());
                }
            }
            self.many.contains(family)
        })
    }

    /// Only what [`folded`](Self::folded) needs.
    pub(crate) fn of_many(&self) -> Self {
        Self { many: self.many.clone(), ..Self::default() }
    }

    pub(crate) fn folds_any(&self) -> bool {
        !self.many.is_empty()
    }

    /// `step/layer */mlp` for `step/layer 7/mlp`, if there are many layers.
    pub(crate) fn folded(&self, path: &str) -> String {
        if self.many.is_empty() {
            return path.to_owned();
        }
        fold_where(path, |family, _| self.many.contains(family))
    }
}

/// `path`, with `*` for the numbers in those names for whose family `folds` says so.
pub(crate) fn fold_where(path: &str, mut folds: impl FnMut(&str, &str) -> bool) -> String {
    let mut folded = String::with_capacity(path.len());
    for name in path.split('/') {
        let outer = folded.len();
        folded.extend(without_numbers(name));
        if !folded[outer..].contains('*') || !folds(&folded, name) {
            folded.replace_range(outer.., name);
        }
        folded.push('/');
    }
    folded.pop();
    folded
}
