//! What a path is shown as. Names matter here alone: no verdict reads one.
//!
//! Where several types have a method of the same name, the first to be called has the bare path,
//! `step/forward`, and the others have their type in theirs. Which came first is chance, so here all
//! get their type, and one that has no rival among the rows gets none.

use std::collections::{BTreeMap, HashMap};

use memtrace_format::holdings::Owner;
use memtrace_format::self_type;

use crate::counts::Facts;
use crate::families::Families;

/// How the paths in a run's records are shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// By the path in the records, each method whose name differs from that or from its event's.
    methods: BTreeMap<String, Method>,
    pub(crate) families: Families,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Method {
    /// Where in the path its name starts.
    name_at: usize,
    shown: String,
    bare: String,
}

impl Names {
    pub(crate) fn of(facts: &Facts) -> Self {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for row in &facts.rows {
            let Some(self_type) = row.self_type.as_deref() else { continue };
            let outer = &row.path[..row.path.len() - row.name().len()];
            namesakes
                .entry((outer, self_type::short(row.name())))
                .or_default()
                .push((row, self_type));
        }
        let mut names = BTreeMap::new();
        for ((outer, bare), methods) in namesakes {
            for &(row, its_type) in &methods {
                let short = self_type::short(its_type);
                let alike = methods.iter().filter(|(_, other)| self_type::short(other) == short);
                let shown = match (methods.len(), alike.count()) {
                    (1, _) if row.name() == bare => continue,
                    (1, _) => bare.to_owned(),
                    (_, 1) => format!("{short}::{bare}"),
                    _ => format!("{its_type}::{bare}"),
                };
                let method = Method {
                    name_at: facts.families.folded(outer).len(),
                    shown,
                    bare: bare.to_owned(),
                };
                names.insert(facts.families.folded(&row.path), method);
            }
        }
        Self { methods: names, families: facts.families.of_many() }
    }

    /// Whether any method is shown under another name than the records have for it.
    pub fn renames_methods(&self) -> bool {
        !self.methods.is_empty()
    }

    /// A path in the records, as it is shown.
    pub fn shown(&self, path: &str) -> String {
        self.respelled(&self.families.folded(path), |method| &method.shown)
    }

    /// The path in the records that is shown as `path`.
    pub fn recorded(&self, path: &str) -> String {
        let inside = |recorded: &String| {
            let rest = path.strip_prefix(&self.shown(recorded))?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{recorded}{rest}"))
        };
        // A path sorts after those around it, so the innermost comes first.
        self.methods.keys().rev().find_map(inside).unwrap_or_else(|| path.to_owned())
    }

    /// The path that the events have, of a row that is shown as `path`.
    pub(crate) fn bare(&self, path: &str) -> String {
        self.respelled(&self.recorded(path), |method| &method.bare)
    }

    /// The last name in a path in the records, if it is a method's that is shown otherwise.
    pub(crate) fn last_shown(&self, path: &str) -> Option<&str> {
        self.methods.get(path).map(|method| &*method.shown)
    }

    /// Turns a path in the records into the one that is shown.
    pub fn show(&self, path: &mut String) {
        if self.renames_methods() || self.families.folds_any() {
            *path = self.shown(path);
        }
    }

    /// Like [`show`](Self::show) for each owner. Those of one family become one.
    pub fn show_owners(&self, owners: &mut Vec<Owner>) {
        for owner in owners.iter_mut() {
            owner.during.iter_mut().chain([&mut owner.path]).for_each(|path| self.show(path));
        }
        if self.families.folds_any() {
            owners.sort_by(|a, b| a.label().cmp(&b.label()));
            owners.dedup_by(|next, first| {
                let is_same = next.label() == first.label();
                if is_same {
                    first.bytes = first.bytes.saturating_add(next.bytes);
                    first.estimated |= next.estimated;
                }
                is_same
            });
            owners.sort_by_key(|owner| std::cmp::Reverse(owner.bytes));
        }
    }

    fn respelled(&self, path: &str, name: fn(&Method) -> &str) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for end in path.match_indices('/').map(|(at, _)| at).chain([path.len()]) {
            if let Some(method) = self.methods.get(&path[..end]).filter(|it| {
                (done..=end).contains(&it.name_at) && path.is_char_boundary(it.name_at)
            }) {
                text.extend([&path[done..method.name_at], name(method)]);
                done = end;
            }
        }
        text + &path[done..]
    }
}
