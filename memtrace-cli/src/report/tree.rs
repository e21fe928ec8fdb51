//! The table of scopes on the page.

use std::collections::{BTreeSet, HashSet};

use crate::run::Run;
use askama::Template;
use memtrace::summary::ScopeStats;
use memtrace_analysis::importance;
use memtrace_analysis::text::{self, Cell, Column, Medium};
use memtrace_format::units::Printable;

use super::answer::one_line;

/// A server may die with thousands of tasks open, each under a name of its own.
const MAX_OPEN_PATHS: usize = 256;

#[derive(Template)]
#[template(path = "tree.html")]
pub struct Tree {
    columns: Vec<Column>,
    rows: Vec<Row>,
    hidden_rows: usize,
}

struct Row {
    name: String,
    /// `src/main.rs:14`.
    source: Option<String>,
    depth: usize,
    /// Whether a call of it is known to have been open when the run ended.
    is_open: bool,
    cells: Vec<Option<Cell>>,
}

/// A place in the tree. A scope that died in its first call has no figures.
struct Node<'a> {
    path: &'a str,
    name: &'a str,
    depth: usize,
    stats: Option<&'a ScopeStats>,
}

impl Tree {
    /// The most important scopes with those around them, in at most `max_rows`.
    pub fn new(run: &Run, max_rows: usize) -> Self {
        let (nodes, columns) = (nodes(run), text::columns(Medium::Page, &run.overview.scopes));
        let open: HashSet<_> =
            run.open.iter().filter(|it| it.certain).map(|it| &*it.path).collect();
        let row = |&Node { path, name, depth, stats }: &Node<'_>| Row {
            name: one_line(&Printable(name).to_string()),
            source: stats
                .and_then(|it| Some(one_line(&Printable(it.source.as_ref()?).to_string()))),
            depth,
            is_open: open.contains(path),
            cells: columns.iter().map(|column| column.cell(stats?)).collect(),
        };
        let tree = nodes.iter().map(|node| (node.path, node.depth));
        let shown = importance::chosen(tree, &run.ranked_paths(), max_rows);
        let rows: Vec<_> = shown.into_iter().map(|index| row(&nodes[index])).collect();
        Self { hidden_rows: nodes.len() - rows.len(), columns, rows }
    }
}

/// The overview's tree, with the open scopes that it lacks.
fn nodes(run: &Run) -> Vec<Node<'_>> {
    let mut nodes: Vec<_> = (run.overview.scopes.iter())
        .map(|it| Node { path: &it.path, name: &it.scope, depth: it.depth, stats: Some(it) })
        .collect();
    let mut known: HashSet<_> = nodes.iter().map(|node| node.path).collect();
    let latest = run.open.iter().rev().map(|call| &*call.path).filter(|path| known.insert(path));
    // In this order a path comes after those around it.
    for path in latest.take(MAX_OPEN_PATHS).collect::<BTreeSet<_>>() {
        let name_inside = |outer: &Node<'_>| path.strip_prefix(outer.path)?.strip_prefix('/');
        let parent =
            nodes.iter().enumerate().rev().find_map(|(at, it)| Some((at, name_inside(it)?)));
        let (place, name, depth) = parent.map_or((nodes.len(), path, 0), |(at, name)| {
            let depth = nodes[at].depth + 1;
            let inside = nodes[at + 1..].iter().take_while(|node| node.depth >= depth).count();
            (at + 1 + inside, name, depth)
        });
        nodes.insert(place, Node { path, name, depth, stats: None });
    }
    nodes
}
