//! Verdicts and findings as text.

use std::fmt::{self, Display, Formatter};

use super::words::{INDENT, about, counted, space_name, unwrapped, wrapped};
use crate::analysis::overview::Overview;
use crate::analysis::peak::OutOfMemory;
use crate::analysis::verdict::{Cause, Finding, FindingKind, Leak, MIN_CALLS, StillLive};
use crate::base::units::{Bytes, Printable};
use crate::model::source;

/// The failed allocations without their owners, the leaks and the findings. Each is a list of
/// paragraphs, for a screen to wrap to its own width.
pub fn verdicts(overview: &Overview) -> Vec<Vec<String>> {
    let failures = overview.out_of_memory.iter().map(OutOfMemory::paragraphs);
    let leaks = overview.leaks.iter().map(Leak::paragraphs);
    let findings = overview.findings().into_iter().map(|finding| vec![finding]);
    let unwrap = |verdict: Vec<String>| verdict.iter().map(|text| unwrapped(text)).collect();
    failures.chain(leaks).chain(findings).map(unwrap).collect()
}

/// How long until the most urgent leak reaches its limit: `about 12 min`.
pub fn time_left(overview: &Overview) -> Option<String> {
    let growing = overview.leaks.iter().filter(|leak| !leak.stopped);
    let nanos = growing.filter_map(|leak| leak.time_left_ns).min()?;
    Some(rough_time(nanos).map_or_else(|| "under 1 s".to_owned(), |time| format!("about {time}")))
}

impl Display for Leak {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paragraphs().join("\n"))
    }
}

impl Leak {
    fn paragraphs(&self) -> Vec<String> {
        let outlook = self.outlook();
        let (from, to) = (Bytes(self.from_bytes), Bytes(self.to_bytes));
        let end = if outlook.is_some() { ";" } else { "" };
        // With `every` the floor is seen only at reports, so those are what can be counted.
        let (every, unit) = (self.every.max(1), if self.every > 1 { "reports" } else { "calls" });
        let (rose, of) = (self.rising_calls / every, self.calls / every);
        // A sample moves at few of the calls that leak.
        let calls = if self.estimated { format!("over {of}") } else { format!("{rose} of {of}") };
        let space = space_name(self.resource, self.device.as_deref());
        let clauses = [
            format!("LEAK {}:", Printable(&self.path)),
            format!("{space} {}+{} a call,", about(self.estimated), Bytes(self.bytes_per_call)),
            format!("{calls} {unit} ({from} -> {to}){end}"),
        ];
        let mut lines = vec![wrapped(clauses.into_iter().chain(outlook), INDENT)];
        lines.extend(self.still_live.iter().map(StillLive::line));
        lines.extend(explanation(self.cause).map(|sentence| format!("{INDENT}{sentence}")));
        lines.extend(self.consequences.iter().map(|it| {
            let space = space_name(it.resource, it.device.as_deref());
            format!("{INDENT}with it: {space} +{} a call", Bytes(it.bytes_per_call))
        }));
        lines
    }

    fn outlook(&self) -> Option<String> {
        if self.stopped {
            return Some(
                "it stopped with the scope's last call, and was not given back".to_owned(),
            );
        }
        let time = self.time_left_ns.and_then(rough_time).map(|time| format!(" ({time})"));
        Some(match two_digits(self.calls_left?) {
            0 | 1 => "limit reached with about the next call".to_owned(),
            calls => format!("limit reached in about {calls} calls{}", time.unwrap_or_default()),
        })
    }
}

impl StillLive {
    fn line(&self) -> String {
        let bytes = Bytes(self.bytes);
        let clauses = [
            format!("{INDENT}still live: {}{bytes} allocated in", about(self.estimated)),
            Printable(&self.path).to_string(),
        ];
        let source = format!("({})", Printable(&source::place(&self.file, self.line)));
        wrapped(clauses.into_iter().chain((!self.file.is_empty()).then_some(source)), INDENT)
    }
}

fn explanation(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Scopes | Cause::Unknown => return None,
        Cause::OutsideScopes => {
            "the growth is outside scopes: between calls, in a subscriber, or on another thread"
        }
        Cause::NativeCode => "Rust's heap is flat: native code holds it",
        Cause::BesideThePool => "this process holds it outside the pool, as cuMemAlloc does",
        Cause::ThisOrAnotherProcess => {
            "it is outside the pool: this process's cuMemAlloc, or another process on the card"
        }
    })
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (heading, meaning) = match self.kind {
            FindingKind::TooFewCalls => ("too few calls to judge", "it may go on, or level off"),
            FindingKind::RetainedByTheAllocator => {
                ("retained by the allocator", "the memory is free, and is kept for reuse")
            }
            FindingKind::MappedFile => {
                ("a mapped file", "its pages are being read in, and the kernel can drop them")
            }
            FindingKind::BufferBeingFilled => {
                ("a buffer being filled", "it was allocated before, and its pages are now touched")
            }
            FindingKind::GrowingBuffers => {
                ("growing buffers", "the same few blocks are replaced by larger ones")
            }
            FindingKind::AnotherTenant => ("another tenant", "it is not this process's memory"),
            FindingKind::CardFilling => (
                "the card is filling outside the pool",
                "another tenant, or this process's cuMemAlloc; the CUDA listener would tell",
            ),
        };
        let clauses = [
            format!("note: {heading}:"),
            space_name(self.resource, self.device.as_deref()),
            format!("+{} a call of", Bytes(self.bytes_per_call)),
            format!("{},", Printable(&self.path)),
            format!("over {}", counted(self.calls, "call")),
            format!("({} -> {});", Bytes(self.from_bytes), Bytes(self.to_bytes)),
            meaning.to_owned(),
        ];
        f.write_str(&wrapped(clauses, INDENT))
    }
}

impl Overview {
    /// What there is to say of memory that rises and is no leak, a paragraph for each rise.
    #[doc(hidden)]
    pub fn findings(&self) -> Vec<String> {
        self.findings.iter().map(ToString::to_string).collect()
    }

    /// Whether the lack of a verdict means anything: some scope was repeated often enough, and no
    /// rise is too young to judge.
    #[doc(hidden)]
    pub fn is_conclusive(&self) -> bool {
        let is_in_doubt = |it: &Finding| it.kind == FindingKind::TooFewCalls;
        self.scopes.iter().any(|stats| stats.reports >= MIN_CALLS)
            && !self.findings.iter().any(is_in_doubt)
    }
}

/// `None` below a second.
fn rough_time(nanos: u64) -> Option<String> {
    let seconds = nanos / 1_000_000_000;
    let (count, unit) = match seconds {
        0 => return None,
        1..120 => (seconds, "s"),
        120..7_200 => (seconds / 60, "min"),
        7_200..172_800 => (seconds / 3_600, "h"),
        _ => (seconds / 86_400, "days"),
    };
    Some(format!("{} {unit}", two_digits(count)))
}

/// Rounds an estimate down to two significant digits.
fn two_digits(count: u64) -> u64 {
    count - count % 10_u64.pow(count.max(10).ilog10() - 1)
}
