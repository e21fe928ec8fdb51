//! Which process a run was, and what its figures leave out.

use super::summary::Run;
use memtrace_format::ending::Ending;
use memtrace_format::units::counted;
use memtrace_format::units::{Bytes, Nanos, Printable};

impl Run {
    /// What the recording lacks of the whole run, and how that ended if not in order: a sentence each.
    pub fn caveats(&self) -> Vec<String> {
        const NO_END: &str =
            "the recording has no end: the process was killed, crashed or is still running";
        let mut caveats = self.caveats_so_far();
        match self.ending {
            ending if ending.is_success() => {}
            Ending::CutShort => caveats.push(NO_END.to_owned()),
            ending => caveats.push(format!("the run {ending}")),
        }
        caveats
    }

    /// Like [`caveats`](Self::caveats), for a run that need not have ended yet.
    pub fn caveats_so_far(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let effect = |if_partial| {
            if self.partial { if_partial } else { "a checkpoint keeps them in the figures" }
        };
        if self.dropped_bytes > 0 {
            caveats.push(format!(
                "older records were dropped at the size cap ({}): {}",
                Bytes(self.dropped_bytes),
                effect(
                    "with no checkpoint to stand in for them, the figures cover only the newest"
                )
            ));
        }
        let unwritten = match (self.unwritten_calls, self.unwritten_bytes) {
            (0, 0) => None,
            (0, _) => Some("some records".to_owned()),
            (calls, _) => Some(format!("the records of {}", counted(calls, "call"))),
        };
        if let Some(unwritten) = unwritten {
            caveats.push(format!(
                "{unwritten} could not be written: {}",
                effect("the figures leave them out")
            ));
        }
        if self.damaged_lines > 0 {
            caveats.push(format!(
                "the figures leave out {}",
                counted(self.damaged_lines, "damaged line")
            ));
        }
        if self.unfollowed_calls > 0 {
            let calls = counted(self.unfollowed_calls, "older call");
            caveats.push(format!("too many calls were open at once: {calls} may be open as well"));
        }
        caveats
    }

    /// `run.jsonl: rank 2, pid 4242 on node7, 12.50 s`.
    pub fn heading(&self) -> String {
        let process = describe_process(self.rank, self.pid, self.host.as_deref());
        format!("{}: {process}, {}", Printable(&self.file), Nanos(self.duration_ns))
    }
}

/// Names a process for people.
pub fn describe_process(rank: u32, pid: u32, host: Option<&str>) -> String {
    let host = host.map(|host| format!(" on {}", Printable(host))).unwrap_or_default();
    format!("rank {rank}, pid {pid}{host}")
}
