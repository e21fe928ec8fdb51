//! Follows which calls have begun and not ended.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use memtrace_format::record::Opening;

/// Keeps memory bounded for a program that forgets its guards.
const MAX_OPEN: usize = 1 << 16;
/// What their names may come to: 512 bytes for each, which is more than a real path takes.
const MAX_TEXT_BYTES: usize = 32 << 20;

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
    /// Whether no damaged line, which may have been its end, came after its opening.
    pub certain: bool,
}

/// The calls open so far.
#[derive(Debug, Default)]
pub struct OpenCalls {
    by_id: BTreeMap<u64, Followed>,
    text_bytes: usize,
    damaged_lines: u64,
    unfollowed: u64,
}

#[derive(Debug)]
struct Followed {
    opening: Opening,
    damaged_lines_before: u64,
}

impl OpenCalls {
    /// Follows a call. When too many are open, gives up on the oldest and returns those.
    pub fn open(&mut self, opening: &Opening) -> Vec<Opening> {
        self.close(opening.id);
        let call = Followed { opening: opening.clone(), damaged_lines_before: self.damaged_lines };
        self.by_id.insert(opening.id, call);
        self.text_bytes += text_bytes(opening);
        let mut given_up = Vec::new();
        while (self.by_id.len() > MAX_OPEN || self.text_bytes > MAX_TEXT_BYTES)
            && let Some(&oldest) = self.by_id.keys().next()
        {
            given_up.extend(self.close(oldest));
            self.unfollowed += 1;
        }
        given_up
    }

    /// Ends a call, and returns its opening if that is on record.
    pub fn close(&mut self, id: u64) -> Option<Opening> {
        let Followed { opening, .. } = self.by_id.remove(&id)?;
        self.text_bytes -= text_bytes(&opening);
        Some(opening)
    }

    /// Forgets every call, where records are missing: those still open are listed again.
    pub fn forget_all(&mut self) {
        self.by_id.clear();
        self.text_bytes = 0;
    }

    /// Notes a line that could not be read.
    pub(super) fn note_damaged_line(&mut self) {
        self.damaged_lines += 1;
    }

    pub(super) fn damaged_lines(&self) -> u64 {
        self.damaged_lines
    }

    /// How many calls were given up on.
    pub(super) fn unfollowed(&self) -> u64 {
        self.unfollowed
    }

    /// The openings of the calls still open.
    pub fn openings(&self) -> impl Iterator<Item = &Opening> {
        self.by_id.values().map(|call| &call.opening)
    }

    /// The calls still open, oldest first.
    pub(super) fn calls(&self) -> Vec<OpenCall> {
        let parents: HashSet<_> = self.openings().filter_map(|opening| opening.parent).collect();
        let describe = |Followed { opening, damaged_lines_before }: &Followed| OpenCall {
            path: opening.path.to_string(),
            thread: opening.thread,
            start_ns: opening.start_ns,
            innermost: !parents.contains(&opening.id),
            certain: *damaged_lines_before == self.damaged_lines,
        };
        let mut calls: Vec<_> = self.by_id.values().map(describe).collect();
        calls.sort_by_key(|call| call.start_ns);
        calls
    }
}

fn text_bytes(opening: &Opening) -> usize {
    let devices = opening.devices.iter().map(|level| size_of_val(level) + level.device.len());
    opening.scope.len() + opening.path.len() + devices.sum::<usize>()
}
