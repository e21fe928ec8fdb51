//! The imports between files, and the two rules that they must keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pathfinding::directed::bfs::bfs_loop;

use crate::source::{Mention, Source};

/// What each file of a crate imports. Files are named from the directory of the crate's root.
#[derive(Debug)]
pub struct Imports {
    /// For each file, the files that it imports, each with the first path that does.
    by_file: BTreeMap<String, BTreeMap<String, String>>,
    /// The top-level module of each file but the root.
    top_level: BTreeMap<String, String>,
}

impl Imports {
    /// Reads the crate whose root is the file `root`.
    ///
    /// # Panics
    ///
    /// When a module's file is missing or is not Rust.
    pub fn of(root: impl AsRef<Path>) -> Self {
        let Source { modules, mentions } = Source::read(root.as_ref());
        let mut by_file = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Mention { file, module, path } in mentions {
            let files = &modules.0[&modules.last_named(&module, &path)].files;
            if !files.contains(&file) {
                let imported = by_file.entry(file).or_default();
                for file in files {
                    imported.entry(file.clone()).or_insert_with(|| path.join("::"));
                }
            }
        }

        let root_files = &modules.0[&Vec::new()].files;
        let mut top_level = BTreeMap::new();
        for (path, module) in &modules.0 {
            for file in module.files.difference(root_files) {
                top_level.insert(file.clone(), path[0].clone());
            }
        }
        Self { by_file, top_level }
    }

    /// The files that `file` imports.
    pub fn by(&self, file: &str) -> Vec<&str> {
        self.by_file.get(file).into_iter().flat_map(BTreeMap::keys).map(String::as_str).collect()
    }

    /// The shortest circle through each file that is in one, with the path that makes each step.
    pub fn circles(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.by_file
            .keys()
            .filter_map(|file| bfs_loop(&file.as_str(), |file| self.by(file)))
            .filter(|circle| seen.insert(circle.iter().copied().collect::<BTreeSet<_>>()))
            .map(|circle| {
                let steps = circle
                    .windows(2)
                    .map(|step| format!(" -> {} (`{}`)", step[1], self.by_file[step[0]][step[1]]));
                circle[0].to_owned() + &steps.collect::<Vec<_>>().concat()
            })
            .collect()
    }

    /// What breaks the rule that a top-level module is in `order` and imports only from those before
    /// it. The root, with the modules that are written inside it, comes after them all.
    pub fn breaches_of(&self, order: &[&str]) -> Vec<String> {
        let place = |file: &String| match self.top_level.get(file) {
            Some(module) => order.iter().position(|known| known == module),
            None => Some(order.len()),
        };
        let unplaced = self.top_level.iter().filter(|(file, _)| place(file).is_none());
        let unplaced: BTreeSet<_> =
            unplaced.map(|(_, module)| format!("`{module}` has no place in the order")).collect();

        let mut breaches = Vec::from_iter(unplaced);
        for (file, imported) in &self.by_file {
            for (other, path) in imported {
                if place(file).zip(place(other)).is_some_and(|(own, others)| own < others) {
                    breaches.push(format!("{file} imports {other} (`{path}`), which comes later"));
                }
            }
        }
        breaches
    }
}
