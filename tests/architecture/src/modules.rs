//! A crate's modules, and the module that a path leads to.

use std::collections::{BTreeMap, BTreeSet};

/// The segments of a path. A module is known by its path from the crate's root.
pub(crate) type Segments = Vec<String>;

#[derive(Debug, Default)]
pub(crate) struct Module {
    /// More than one where `cfg` chooses.
    pub files: BTreeSet<String>,
    /// The names that `use` brings in, and the path of each.
    pub used: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
}

#[derive(Debug, Default)]
pub(crate) struct Modules(pub BTreeMap<Segments, Module>);

/// The names being looked up, each with its module. `use` items may refer to each other.
type Pending = Vec<(Segments, String)>;

impl Modules {
    /// The last module that `path` names when written in `from`, or `from` if it names none.
    pub fn last_named(&self, from: &Segments, path: &[String]) -> Segments {
        let mut module = from.clone();
        for segment in path {
            match self.step(&module, segment, &mut Pending::new()) {
                Some(next) => module = next,
                None => break,
            }
        }
        module
    }

    /// The module that the whole of `path` names.
    fn follow(&self, from: &Segments, path: &[String], pending: &mut Pending) -> Option<Segments> {
        path.iter().try_fold(from.clone(), |module, segment| self.step(&module, segment, pending))
    }

    fn step(&self, from: &Segments, segment: &str, pending: &mut Pending) -> Option<Segments> {
        match segment {
            "crate" => Some(Segments::new()),
            "self" => Some(from.clone()),
            "super" => from.split_last().map(|(_, parent)| parent.to_vec()),
            name => self.look_up(from, name, pending),
        }
    }

    fn look_up(&self, from: &Segments, name: &str, pending: &mut Pending) -> Option<Segments> {
        let child = [from.as_slice(), &[name.to_owned()]].concat();
        if self.0.contains_key(&child) {
            return Some(child);
        }
        let question = (from.clone(), name.to_owned());
        if pending.contains(&question) {
            return None;
        }
        pending.push(question);
        let module = &self.0[from];
        let found = match module.used.get(name) {
            Some(path) => self.follow(from, path, pending),
            None => module.globs.iter().find_map(|glob| {
                let source = self.follow(from, glob, pending)?;
                self.look_up(&source, name, pending)
            }),
        };
        pending.pop();
        found
    }
}
