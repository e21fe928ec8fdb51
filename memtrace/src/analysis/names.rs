//! What a row is called, where several types have a method of the same name.
//!
//! The first of them to be called has the bare path, `step/forward`, and the others have their type
//! in theirs. Which came first is chance, so here all get their type, and one that has no rival
//! among the rows gets none.

use std::collections::{BTreeMap, HashMap};

use super::row::Row;
use crate::model::holdings::Owner;
use crate::model::self_type;

/// By the path in the records, each method whose name differs from that or from its event's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(BTreeMap<String, Method>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Method {
    /// Where in the path its name starts.
    name_at: usize,
    shown: String,
    bare: String,
}

impl Names {
    pub(super) fn of(rows: &[Row]) -> Self {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for row in rows {
            if let Some(path) = row.self_type.as_deref() {
                let bare = self_type::short(row.name());
                namesakes.entry((row.parent_path(), bare)).or_default().push((row, path));
            }
        }
        let mut names = BTreeMap::new();
        for ((_, bare), methods) in namesakes {
            for &(row, path) in &methods {
                let short = self_type::short(path);
                let alike = methods.iter().filter(|(_, other)| self_type::short(other) == short);
                let shown = match (methods.len(), alike.count()) {
                    (1, _) if row.name() == bare => continue,
                    (1, _) => bare.to_owned(),
                    (_, 1) => format!("{short}::{bare}"),
                    _ => format!("{path}::{bare}"),
                };
                let name_at = row.path.len() - row.name().len();
                names.insert(row.path.clone(), Method { name_at, shown, bare: bare.to_owned() });
            }
        }
        Self(names)
    }

    /// A path in the records, as it is shown.
    pub fn shown(&self, path: &str) -> String {
        self.respelled(path, |method| &method.shown)
    }

    /// The path in the records that is shown as `path`.
    pub fn recorded(&self, path: &str) -> String {
        let inside = |recorded: &String| {
            let rest = path.strip_prefix(&self.shown(recorded))?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{recorded}{rest}"))
        };
        // A path sorts after those around it, so the innermost comes first.
        self.0.keys().rev().find_map(inside).unwrap_or_else(|| path.to_owned())
    }

    /// The path that the events have, of a row that is shown as `path`.
    pub(super) fn bare(&self, path: &str) -> String {
        self.respelled(&self.recorded(path), |method| &method.bare)
    }

    /// The last name in a path in the records, if it is a method's that is shown otherwise.
    pub(super) fn last_shown(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(|method| &*method.shown)
    }

    pub(super) fn show(&self, path: &mut String) {
        if !self.0.is_empty() {
            *path = self.shown(path);
        }
    }

    pub(super) fn show_owners(&self, owners: &mut [Owner]) {
        owners.iter_mut().for_each(|owner| self.show(&mut owner.path));
    }

    fn respelled(&self, path: &str, name: fn(&Method) -> &str) -> String {
        let (mut text, mut done) = (String::new(), 0);
        for end in path.match_indices('/').map(|(at, _)| at).chain([path.len()]) {
            if let Some(method) = self.0.get(&path[..end]).filter(|it| it.name_at >= done) {
                text.extend([&path[done..method.name_at], name(method)]);
                done = end;
            }
        }
        text + &path[done..]
    }
}
