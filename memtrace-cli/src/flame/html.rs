//! The flame graph as a page that needs nothing else.
//!
//! Another page embeds a graph by rendering a [`Graph`], and including [`STYLE`] once, and
//! [`SCRIPT`] after `units.js`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

use crate::run::Run;
use askama::Template;
use memtrace_format::units::Printable;
use serde::Serialize;

use super::profile::{Frame, Kind, Profile, Weight};

/// The colours and the type that all of memtrace's pages share.
const PAGE_STYLE: &str = include_str!("../../templates/base.css");
const UNITS: &str = include_str!("../../templates/units.js");
pub const STYLE: &str = include_str!("../../templates/flame.css");
pub const SCRIPT: &str = include_str!("../../templates/flame.js");

pub fn write(out: &mut dyn Write, profile: &Profile, run: &Run) -> io::Result<()> {
    let graph = Graph::of(profile, usize::MAX);
    Page { file: Printable(&run.file).to_string(), graph }.write_into(out)
}

#[derive(Template)]
#[template(path = "flame.html")]
struct Page<'a> {
    file: String,
    graph: Graph<'a>,
}

#[derive(Template)]
#[template(path = "flame-graph.html")]
pub struct Graph<'a> {
    profile: &'a Profile,
    drawing: Drawing<'a>,
    hidden_bars: usize,
}

/// What the script draws.
#[derive(Serialize)]
struct Drawing<'a> {
    labels: Vec<Label<'a>>,
    /// Each is followed by those inside it, the largest first.
    bars: Vec<Bar>,
}

#[derive(Clone, Serialize)]
struct Label<'a> {
    name: &'a str,
    kind: Kind,
    /// `src/model.rs:41`.
    source: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Bar {
    /// An index into the labels.
    label: usize,
    depth: usize,
    bytes: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
}

/// A bar while the tree is being built.
#[derive(Default)]
struct Node {
    label: usize,
    weight: Weight,
    children: Vec<usize>,
}

impl<'a> Graph<'a> {
    /// The graph of the widest `max_bars` bars.
    pub fn of(profile: &'a Profile, max_bars: usize) -> Self {
        let mut labels: Vec<_> = profile.frames.iter().map(Label::of).collect();
        labels.push(Label { name: "all", kind: Kind::Unknown, source: None });
        let root = Node { label: labels.len() - 1, ..Node::default() };
        let all = bars(tree(root, profile));
        let mut bars = widest(&all, max_bars);

        let (mut used, mut numbers) = (Vec::new(), HashMap::new());
        for bar in &mut bars {
            bar.label = *numbers.entry(bar.label).or_insert_with_key(|&label| {
                used.push(labels[label].clone());
                used.len() - 1
            });
        }
        let hidden_bars = all.len() - bars.len();
        Self { profile, drawing: Drawing { labels: used, bars }, hidden_bars }
    }
}

/// No bar is wider than the one above it, so what is left is still a tree.
fn widest(bars: &[Bar], max_bars: usize) -> Vec<Bar> {
    let mut indices = (0..bars.len()).collect::<Vec<_>>();
    indices.sort_by_key(|&index| Reverse(bars[index].bytes));
    indices.truncate(max_bars.max(1));
    indices.sort_unstable();
    indices.into_iter().map(|index| bars[index]).collect()
}

impl<'a> Label<'a> {
    fn of(Frame { name, kind, file, line }: &'a Frame) -> Self {
        let with_line =
            |file: &String| line.map_or_else(|| file.clone(), |it| format!("{file}:{it}"));
        Self { name, kind: *kind, source: file.as_ref().map(with_line) }
    }
}

/// Merges the stacks. The calls that one function makes from several lines share its bar, which has
/// the line that the most bytes came through.
fn tree(root: Node, profile: &Profile) -> Vec<Node> {
    let mut stacks: Vec<_> = profile.stacks.iter().collect();
    stacks.sort_by_key(|(_, weight)| Reverse(weight.bytes));
    let (mut nodes, mut by_parent_and_name) = (vec![root], HashMap::new());
    for (stack, &weight) in stacks {
        let mut parent = 0;
        nodes[parent].weight.add(weight);
        for &label in stack {
            let Frame { name, kind, .. } = &profile.frames[label];
            parent = *by_parent_and_name.entry((parent, name, kind)).or_insert_with(|| {
                let child = nodes.len();
                nodes[parent].children.push(child);
                nodes.push(Node { label, ..Node::default() });
                child
            });
            nodes[parent].weight.add(weight);
        }
    }
    nodes
}

/// A loop, because a damaged file may have a path of any depth.
fn bars(mut nodes: Vec<Node>) -> Vec<Bar> {
    let (mut bars, mut waiting) = (Vec::new(), vec![(0, 0)]);
    while let Some((index, depth)) = waiting.pop() {
        let Node { label, weight, mut children } = std::mem::take(&mut nodes[index]);
        bars.push(Bar { label, depth, bytes: weight.bytes, estimated: weight.estimated });
        children.sort_by_key(|&child| Reverse(nodes[child].weight.bytes));
        waiting.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
    }
    bars
}
