//! The rows as a tree of scopes.

use std::collections::HashMap;

use memtrace_format::record::End;
use memtrace_format::space::Resource;

use crate::counts::Facts;
use crate::counts::row::{OVERFLOW, Row, contains};
use crate::leaks::verdict::Leak;
use crate::names::Names;
use crate::stats::ScopeStats;

/// The most rows that one path adds for the scopes around it that have not finished a call.
const MAX_UNFINISHED_LEVELS: usize = 33;

impl Facts {
    /// Each scope before its children, and siblings in the order that they began.
    pub(crate) fn scopes(
        &self,
        names: &Names,
        leaks: &[Leak],
        end: Option<&End>,
    ) -> Vec<ScopeStats> {
        let mut rows = self.folded_rows(names);
        let mut index_of: HashMap<_, _> =
            rows.iter().map(|row| row.path.clone()).zip(0..).collect();
        // Each row's children, with the roots under `None`. A parent that has yet to finish gets
        // an empty row, which takes the place among its siblings of its first descendant.
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for finished in 0..rows.len() {
            let mut child = finished;
            for level in 0.. {
                let path = rows[child].parent_path().filter(|_| level < MAX_UNFINISHED_LEVELS);
                let unfinished = path.filter(|&path| !index_of.contains_key(path));
                let Some(unfinished) = unfinished.map(|path| Row::new(path.to_owned(), "/")) else {
                    children.entry(path.map(|path| index_of[path])).or_default().push(child);
                    break;
                };
                index_of.insert(unfinished.path.clone(), rows.len());
                children.entry(Some(rows.len())).or_default().push(child);
                child = rows.len();
                rows.push(unfinished);
            }
        }

        let live = Live::new(names, leaks, end);
        let mut scopes = Vec::with_capacity(rows.len());
        let mut to_visit = vec![(None::<usize>, 0, true)];
        while let Some((index, depth, mut counts_exact)) = to_visit.pop() {
            if let Some(index) = index {
                let stats = rows[index].stats(depth - 1);
                counts_exact &= stats.counts_exact;
                scopes.push(live.settled(ScopeStats { counts_exact, ..stats }));
            }
            let below = children.remove(&index).unwrap_or_default().into_iter().rev();
            to_visit.extend(below.map(|child| (Some(child), depth + 1, counts_exact)));
        }
        // It knows only its latest path's live bytes, which are not the row's.
        scopes.extend(
            self.overflow().map(|row| ScopeStats { heap_live_bytes: None, ..row.stats(0) }),
        );
        scopes
    }

    /// The rows in the order that they began. Those of a family that were made before it had many
    /// members have joined the rest.
    fn folded_rows(&self, names: &Names) -> Vec<Row> {
        let mut all: Vec<_> = self.rows.iter().filter(|row| row.path != OVERFLOW).collect();
        all.sort_by_key(|row| row.first_start_ns());
        let (mut rows, mut index_of) = (Vec::<Row>::new(), HashMap::new());
        for row in all {
            let path = names.families.folded(&row.path);
            let index = *index_of.entry(path.clone()).or_insert(rows.len());
            match rows.get_mut(index) {
                Some(family) => family.merge(row),
                None => rows.push(row.under(path)),
            }
        }
        rows
    }
}

/// What each row has live at the end, or by a verdict: a program frees even its leaks on its way out.
struct Live {
    /// The owners that leak, and whether their bytes are estimates.
    leaked: Vec<(String, u64, bool)>,
    /// In large blocks and in small ones.
    at_end: Option<HashMap<String, [u64; 2]>>,
}

impl Live {
    fn new(names: &Names, leaks: &[Leak], end: Option<&End>) -> Self {
        let owners =
            leaks.iter().filter(|it| it.resource == Resource::Heap).flat_map(|it| &it.still_live);
        let leaked = owners.map(|it| (names.families.folded(&it.path), it.bytes, it.estimated));
        let at_end = end.map(|end| {
            let mut live = HashMap::<_, [u64; 2]>::new();
            for (size, by_path) in
                [&end.heap_live_bytes, &end.heap_small_bytes].into_iter().enumerate()
            {
                for (path, &bytes) in by_path {
                    let sum = &mut live.entry(names.families.folded(path)).or_default()[size];
                    *sum = sum.saturating_add(bytes);
                }
            }
            live
        });
        Self { leaked: leaked.collect(), at_end }
    }

    fn settled(&self, mut stats: ScopeStats) -> ScopeStats {
        let Some(at_last_exit) = stats.heap_live_bytes else { return stats };
        let leaked = || self.leaked.iter().filter(|(path, ..)| contains(&stats.path, path));
        let live = if leaked().next().is_some() {
            let bytes = leaked().fold(0_u64, |sum, it| sum.saturating_add(it.1));
            Some((bytes.max(at_last_exit), bytes > at_last_exit && leaked().any(|it| it.2)))
        } else {
            let at_end =
                self.at_end.as_ref().map(|all| all.get(&stats.path).copied().unwrap_or_default());
            at_end.map(|[large, small]| (large.saturating_add(small), small > 0))
        };
        if let Some((bytes, is_estimated)) = live {
            (stats.heap_live_bytes, stats.heap_live_estimated) = (Some(bytes), is_estimated);
        }
        stats
    }
}
