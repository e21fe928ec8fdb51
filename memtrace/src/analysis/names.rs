//! What a row is called, where several types have a method of the same name.
//!
//! The first of them to be called has the bare path, `step/forward`, and the others have their type
//! in theirs. Which came first is chance, so here all get their type, and one that has no rival
//! among the rows gets none.

use std::collections::{BTreeMap, HashMap};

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

/// The row of a method.
#[derive(Clone, Copy)]
pub(super) struct MethodRow<'a> {
    pub(super) path: &'a str,
    /// The end of `path`.
    pub(super) name: &'a str,
    pub(super) self_type: &'a str,
}

impl Names {
    pub(super) fn of<'a>(rows: impl Iterator<Item = MethodRow<'a>>) -> Self {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        for row in rows {
            let outer = &row.path[..row.path.len() - row.name.len()];
            namesakes.entry((outer, self_type::short(row.name))).or_default().push(row);
        }
        let mut names = BTreeMap::new();
        for ((outer, bare), methods) in namesakes {
            for row in &methods {
                let short = self_type::short(row.self_type);
                let alike =
                    methods.iter().filter(|other| self_type::short(other.self_type) == short);
                let shown = match (methods.len(), alike.count()) {
                    (1, _) if row.name == bare => continue,
                    (1, _) => bare.to_owned(),
                    (_, 1) => format!("{short}::{bare}"),
                    _ => format!("{}::{bare}", row.self_type),
                };
                let method = Method { name_at: outer.len(), shown, bare: bare.to_owned() };
                names.insert(row.path.to_owned(), method);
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
        for owner in owners {
            self.show(&mut owner.path);
        }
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
