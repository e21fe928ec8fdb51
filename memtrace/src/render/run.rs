//! Which process a run was, and what its figures leave out.

use super::words::counted;
use crate::analysis::run::Run;
use crate::base::units::{Bytes, Nanos, Printable};

impl Run {
    /// What the recording lacks of the whole run, a sentence for each reason.
    pub fn caveats(&self) -> Vec<String> {
        const NO_END: &str =
            "the recording has no end: the process was killed, exited abruptly or is still running";
        let mut caveats = self.caveats_so_far();
        caveats.extend((!self.ended).then(|| NO_END.to_owned()));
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
        if self.unwritten_bytes > 0 {
            caveats.push(format!(
                "some records could not be written ({}): {}",
                Bytes(self.unwritten_bytes),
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
