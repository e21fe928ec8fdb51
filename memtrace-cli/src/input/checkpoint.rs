//! Puts a checkpoint together from its lines, and checks it.

use std::fmt::{self, Display, Formatter};

use memtrace_analysis::counts::{Fact, Facts, Level, Row};
use memtrace_format::space::SpaceId;
use memtrace_format::wire;
use serde::Deserialize;

use crate::timeline::Past;

/// All of a run up to the place in its recording where this stands.
pub struct Checkpoint {
    pub facts: Facts,
    /// Its timeline, which only a checkpoint of version 1 has.
    pub past: Option<Past>,
}

/// A `fact` line. One of a kind from a later release has neither.
#[derive(Deserialize)]
pub struct FactLine {
    scope: Option<Box<Row>>,
    space: Option<(SpaceId, Level)>,
}

/// Why a checkpoint cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Version(u32),
    Incomplete,
    TooLong,
    Altered,
    Unsound,
}

/// The facts so far of the checkpoint that is being read, and how many are to come.
#[derive(Default)]
pub struct Assembly(Option<(Facts, usize)>);

/// A checkpoint that is complete, or is shown to be of no use.
pub type Assembled = Option<Result<Box<Checkpoint>, Flaw>>;

impl Assembly {
    pub fn begin(&mut self, line: &wire::Checkpoint) -> Assembled {
        if line.version != wire::Checkpoint::VERSION {
            return Some(Err(Flaw::Version(line.version)));
        }
        self.0 = Some((Facts::default(), line.facts));
        self.take_if_complete()
    }

    pub fn add(&mut self, FactLine { scope, space }: FactLine) -> Assembled {
        let (mut facts, missing) = self.0.take()?;
        let space = space.map(|(space, level)| Fact::Space(space, level));
        if !scope.map(Fact::Scope).into_iter().chain(space).all(|fact| facts.add(fact)) {
            return Some(Err(Flaw::Unsound));
        }
        self.0 = Some((facts, missing - 1));
        self.take_if_complete()
    }

    /// Notes a line that is no fact. The file's end is none, since any kill may cut a checkpoint short.
    pub fn interrupt(&mut self) -> Assembled {
        self.0.take().map(|_| Err(Flaw::Incomplete))
    }

    fn take_if_complete(&mut self) -> Assembled {
        let (facts, _) = self.0.take_if(|(_, missing)| *missing == 0)?;
        Some(Ok(Box::new(Checkpoint { facts, past: None })))
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(version) => {
                write!(f, "this release does not know version {version}: install a newer memtrace")
            }
            Self::Incomplete => f.write_str("a part of it is missing"),
            Self::TooLong => f.write_str("it is longer than any that is written"),
            Self::Altered => f.write_str("it does not match its checksum"),
            Self::Unsound => f.write_str("it is not a state that a run can be in"),
        }
    }
}
