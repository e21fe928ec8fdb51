//! Follows which calls have begun and not ended.

use std::collections::{BTreeMap, HashSet};

use memtrace::__private::recording::Opening;
use serde::Serialize;

/// Keeps memory bounded for a program that forgets its guards.
const MAX_OPEN: usize = 1 << 16;

/// A call that was open when its recording ended.
#[derive(Debug, Serialize)]
pub struct OpenCall {
    /// The scope's path.
    pub path: String,
    /// The thread that it began on.
    pub thread: u64,
    /// When it began.
    pub start_ns: u64,
    /// Whether no other open call began in it.
    pub innermost: bool,
    /// If not, a damaged line came after its opening, and may have been its end.
    pub certain: bool,
}

/// The calls open so far.
#[derive(Default)]
pub struct OpenCalls {
    /// By id, each with the count of damaged lines before it.
    calls: BTreeMap<u64, (Opening, u64)>,
    damaged_lines: u64,
    unfollowed: u64,
}

impl OpenCalls {
    /// Follows a call. When too many are open, gives up on the oldest and returns it.
    pub fn open(&mut self, opening: Opening) -> Option<Opening> {
        self.calls.insert(opening.id, (opening, self.damaged_lines));
        if self.calls.len() <= MAX_OPEN {
            return None;
        }
        self.unfollowed += 1;
        self.calls.pop_first().map(|(_, (opening, _))| opening)
    }

    /// Ends a call, and returns its opening if that is on record.
    pub fn close(&mut self, id: u64) -> Option<Opening> {
        self.calls.remove(&id).map(|(opening, _)| opening)
    }

    /// Notes a line that could not be read.
    pub fn doubt(&mut self) {
        self.damaged_lines += 1;
    }

    /// How many calls were given up on.
    pub fn unfollowed(&self) -> u64 {
        self.unfollowed
    }

    /// The openings of the calls still open.
    pub fn openings(&self) -> impl Iterator<Item = &Opening> {
        self.calls.values().map(|(opening, _)| opening)
    }

    /// The calls still open, oldest first.
    pub fn into_calls(self) -> Vec<OpenCall> {
        let parents: HashSet<_> = self.openings().filter_map(|opening| opening.parent).collect();
        let describe = |(opening, damaged_before): (Opening, u64)| OpenCall {
            path: opening.path.into_owned(),
            thread: opening.thread,
            start_ns: opening.start_ns,
            innermost: !parents.contains(&opening.id),
            certain: damaged_before == self.damaged_lines,
        };
        let mut calls: Vec<_> = self.calls.into_values().map(describe).collect();
        calls.sort_by_key(|call| call.start_ns);
        calls
    }
}
