//! A moment's bytes by scope and call, which every format is written from.

use std::collections::{BTreeMap, HashMap};

use memtrace_format::record::{CallStacks, Owner, Share};
use memtrace_format::units::Printable;
use serde::Serialize;

use super::binary::Search;
use super::moment::Moment;
use super::symbols::{self, Call};
use super::trim::{Step, fold, trim};

const OUTSIDE_SCOPES: &str = "(outside scopes)";
const NO_STACK: &str = "(no call stack)";
const TRUNCATED: &str = "(outer calls)";

/// Bytes by stack. No text in it holds a control character.
pub struct Profile {
    pub title: String,
    pub at_ns: u64,
    /// Each that any stack has, once.
    pub frames: Vec<Frame>,
    /// The scopes and then the calls, the outermost first, as indices into `frames`.
    pub stacks: BTreeMap<Vec<usize>, Weight>,
    pub has_calls: bool,
    /// What to do about calls that have no name.
    pub hint: Option<String>,
}

/// One level of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    pub kind: Kind,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Scope,
    Function,
    /// An address without a name, or a label for calls that are not known.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub bytes: u64,
    /// Whether small blocks, which are judged by a sample, are part of it.
    pub estimated: bool,
}

impl Weight {
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.estimated |= other.estimated;
    }
}

impl Profile {
    /// The stacks add up to exactly what the owners that the moment shows hold.
    pub fn of(moment: &Moment<'_>, search: &Search) -> Self {
        let (owners, none) = (&moment.holdings.owners, CallStacks::default());
        let recorded = moment.holdings.stacks.as_ref().unwrap_or(&none);
        let names = symbols::name(recorded, search);
        let mut shares: HashMap<_, Vec<_>> = HashMap::new();
        for share in &recorded.shares {
            shares.entry(share.owner).or_default().push(share);
        }

        let (mut frames, mut drawn_calls) = (Frames::default(), Vec::new());
        let mut stacks = BTreeMap::<_, Weight>::new();
        let mut add = |stack, weight: Weight| {
            if weight.bytes > 0 {
                stacks.entry(stack).or_default().add(weight);
            }
        };
        for (index, owner) in owners.iter().enumerate().filter(|(_, it)| moment.shows(it)) {
            let (mut scopes, mut left) = (frames.of_scopes(owner, owners), owner.bytes);
            let shares = shares.remove(&index).unwrap_or_default();
            for share in &shares {
                let (calls, mut stack) = (calls_of(share, &names), scopes.clone());
                stack.extend(share.truncated.then(|| frames.label(TRUNCATED)));
                for step in fold(&calls) {
                    stack.push(match step {
                        Step::Call(call) => frames.of_call(call),
                        Step::Runtimes(names) => frames.label(&format!("({})", names.join(", "))),
                    });
                }
                let bytes = share.bytes.min(left);
                add(stack, Weight { bytes, estimated: share.estimated });
                left -= bytes;
                drawn_calls.extend(calls);
            }
            scopes.extend((left > 0 && !shares.is_empty()).then(|| frames.label(NO_STACK)));
            add(scopes, Weight { bytes: left, estimated: owner.estimated });
        }
        Self {
            title: Printable(&moment.title).to_string(),
            at_ns: moment.at_ns,
            frames: frames.list,
            stacks,
            has_calls: moment.holdings.stacks.is_some(),
            hint: symbols::hint(drawn_calls).map(|hint| Printable(&hint).to_string()),
        }
    }
}

/// The program's part of a share's calls, the outermost first.
pub fn calls_of<'a>(share: &Share, names: &'a [Vec<Call>]) -> Vec<&'a Call> {
    trim(
        &share.calls.iter().filter_map(|&address| names.get(address)).flatten().collect::<Vec<_>>(),
    )
}

/// Numbers frames as they come.
#[derive(Default)]
struct Frames {
    list: Vec<Frame>,
    indices: HashMap<Frame, usize>,
}

impl Frames {
    fn index(&mut self, name: &str, kind: Kind, file: Option<&str>, line: Option<u32>) -> usize {
        let [name, file] = [Some(name), file].map(|text| text.map(|it| Printable(it).to_string()));
        let frame = Frame { name: name.unwrap_or_default(), kind, file, line };
        *self.indices.entry(frame).or_insert_with_key(|frame| {
            self.list.push(frame.clone());
            self.list.len() - 1
        })
    }

    fn label(&mut self, text: &str) -> usize {
        self.index(text, Kind::Unknown, None, None)
    }

    fn of_call(&mut self, call: &Call) -> usize {
        let kind = if call.is_named { Kind::Function } else { Kind::Unknown };
        self.index(&call.name, kind, call.file.as_deref(), call.line)
    }

    /// The scopes of an owner's path. One has a source line if it is itself among `all` owners.
    fn of_scopes(&mut self, owner: &Owner, all: &[Owner]) -> Vec<usize> {
        if owner.path.is_empty() {
            let thread = owner
                .thread
                .as_ref()
                .map_or(OUTSIDE_SCOPES.to_owned(), |it| format!("(thread {it})"));
            let names = [thread]
                .into_iter()
                .chain(owner.during.as_ref().map(|path| format!("during {path}")));
            return names.map(|name| self.index(&name, Kind::Scope, None, None)).collect();
        }
        let mut start = 0;
        let scope = |name: &str| {
            let path = &owner.path[..start + name.len()];
            start = path.len() + 1;
            let source = all.iter().find(|owner| owner.path == path);
            let (file, line) = source.map_or((None, None), |it| (it.file.as_deref(), it.line));
            self.index(name, Kind::Scope, file, line)
        };
        owner.path.split('/').map(scope).collect()
    }
}
