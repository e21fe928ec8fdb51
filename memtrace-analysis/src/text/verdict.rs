//! Verdicts as text.

use std::fmt::{self, Display, Formatter};

use memtrace_format::holdings::label;
use memtrace_format::host::Threads;
use memtrace_format::source;
use memtrace_format::space::Resource;
use memtrace_format::units::{Bytes, Nanos, Printable, about};

use super::words::{INDENT, call_site, space_name, unwrapped, wrapped};
use crate::leaks::verdict::{Cause, GrowingField, Leak, StillLive, Word};
use crate::overview::Overview;

/// One verdict, for a screen to lay out and wrap to its own width.
#[derive(Debug)]
pub struct Paragraphs {
    /// How grave it is.
    pub tone: Tone,
    /// The word in capitals that it starts with. A note has none.
    pub word: &'static str,
    /// What follows that word, up to the first of its figures.
    pub title: String,
    /// The rest of the sentence, which may be empty, and then the other paragraphs.
    pub rest: Vec<String>,
}

/// How grave a verdict is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// A leak, or a death.
    Fault,
    /// It may be a fault, or be meant.
    Doubt,
    /// Nothing is wrong, or nothing is known to be.
    Note,
}

impl Paragraphs {
    pub(super) fn note(text: &str) -> Self {
        Self {
            tone: Tone::Note,
            word: "",
            title: unwrapped(text).replace(" next: ", "; next: "),
            rest: Vec::new(),
        }
    }
}

/// The failed allocations without their owners, the leaks, what was kept, and the notes.
pub fn verdicts(overview: &Overview) -> Vec<Paragraphs> {
    let failures = overview.out_of_memory.iter().map(super::super::peak::OutOfMemory::paragraphs);
    let rises = overview.leaks.iter().chain(&overview.kept).map(Leak::paragraphs);
    let findings = overview.findings.iter().map(|it| Paragraphs::note(&it.to_string()));
    failures.chain(rises).chain(findings).collect()
}

/// How long until the most urgent leak reaches its limit: `about 12 min`.
pub fn time_left(overview: &Overview) -> Option<String> {
    let nanos = overview.leaks.iter().filter_map(|leak| leak.time_left_ns).min()?;
    Some(rough_time(nanos).map_or_else(|| "under 1 s".to_owned(), |time| format!("about {time}")))
}

impl Display for Leak {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [scope, rate] = self.title();
        let lead =
            [format!("{} {scope}", self.word()), rate + ","].into_iter().chain(self.course());
        let details = self
            .details()
            .map(|clauses| wrapped([INDENT[1..].to_owned()].into_iter().chain(clauses), INDENT));
        f.write_str(
            &[wrapped(lead, INDENT)].into_iter().chain(details).collect::<Vec<_>>().join("\n"),
        )
    }
}

impl Leak {
    fn word(&self) -> &'static str {
        match self.word {
            Word::Rising => "RISING",
            Word::Leak => "LEAK",
            Word::Kept => "KEPT",
        }
    }

    fn paragraphs(&self) -> Paragraphs {
        let rest =
            [self.course()].into_iter().chain(self.details()).map(|clauses| clauses.join(" "));
        let tone = if self.word == Word::Kept { Tone::Doubt } else { Tone::Fault };
        Paragraphs { tone, word: self.word(), title: self.title().join(" "), rest: rest.collect() }
    }

    fn title(&self) -> [String; 2] {
        let thread = self.still_live.first().map(StillLive::label).unwrap_or_default();
        let scope = match (&*self.path, self.cause) {
            ("", _) if !thread.is_empty() => &thread,
            ("", Cause::OutsideScopes | Cause::Backlog) => "(outside scopes)",
            ("", _) => "(no one scope)",
            (path, _) => path,
        };
        let (rate, unit) = if self.calls > 0 {
            (self.bytes_per_call, "call")
        } else {
            (self.bytes_per_second, "second")
        };
        let space = space_name(self.resource, self.device.as_deref());
        [
            format!("{}:", Printable(scope)),
            format!("{space} {}+{} a {unit}", about(self.estimated), Bytes(rate)),
        ]
    }

    /// How long it has lasted, and how it ended or will end.
    fn course(&self) -> Vec<String> {
        // With `every` a total is seen only at reports, so those are what can be counted.
        let (every, unit) = (self.every.max(1), if self.every > 1 { "reports" } else { "calls" });
        let (rose, of) = (self.rising_calls / every, self.calls / every);
        let lasted = match self.calls {
            0 => format!("over {}", Nanos(self.lasted_ns)),
            // A sample moves at few of the calls that leak.
            _ if self.estimated => format!("over {of} {unit}"),
            _ => format!("{rose} of {of} {unit}"),
        };
        let outlook = self.outlook();
        let end = if outlook.is_some() { ";" } else { "" };
        let lasted =
            format!("{lasted} ({} -> {}){end}", Bytes(self.from_bytes), Bytes(self.to_bytes));
        [lasted].into_iter().chain(outlook).collect()
    }

    fn outlook(&self) -> Option<String> {
        let time = self.time_left_ns.and_then(rough_time);
        Some(match (self.word, self.calls_left.map(two_digits)) {
            (Word::Kept, _) if self.given_back => "then it was given back".to_owned(),
            (Word::Kept, _) => "then other work followed".to_owned(),
            (_, None) => format!("limit reached in about {}", time?),
            (_, Some(0 | 1)) => "limit reached with about the next call".to_owned(),
            (_, Some(calls)) => {
                let time = time.map(|time| format!(" ({time})")).unwrap_or_default();
                format!("limit reached in about {calls} calls{time}")
            }
        })
    }

    /// The clauses of each line after the first sentence.
    fn details(&self) -> impl Iterator<Item = Vec<String>> {
        let consequences = self.consequences.iter().map(|it| {
            let space = space_name(it.resource, it.device.as_deref());
            format!("with it: {space} +{} a call", Bytes(it.bytes_per_call))
        });
        let next = [format!("next: {}", self.next_step())];
        let place = self.source.as_ref().filter(|_| self.still_live.is_empty()).map(|source| {
            format!(
                "no owner is known; it is seen in {} ({})",
                Printable(&self.path),
                Printable(source)
            )
        });
        let sentences = self.explanation().into_iter().chain(place).chain(consequences).chain(next);
        let words = |text: String| text.split(' ').map(str::to_owned).collect();
        self.still_live.iter().flat_map(StillLive::lines).chain(sentences.map(words))
    }

    /// The one thing to do about it.
    fn next_step(&self) -> &'static str {
        let site = self.still_live.first().and_then(|owner| owner.allocated_by.first());
        let is_of_a_scope = self.still_live.iter().any(|owner| owner.thread.is_none());
        match self.cause {
            _ if self.word == Word::Kept && is_of_a_scope => {
                "if that is meant, give the scope the option `retains`"
            }
            Cause::Backlog => "bound the queue, or slow down what fills it",
            Cause::Cache => "pad inputs to a few shapes, or have the framework empty its cache",
            Cause::Stacks => "let those threads end, or use a pool of them",
            Cause::Shared => "look for a shared mapping or a pinned buffer that is never freed",
            Cause::NativeCode | Cause::Unknown if self.is_in_malloc => {
                "add `memtrace::track_malloc!();` to see who holds it"
            }
            Cause::NativeCode => "look for a library with an allocator or mappings of its own",
            Cause::BesideThePool | Cause::ThisOrAnotherProcess => {
                "install CUPTI to see who holds it; `memtrace doctor` says how"
            }
            Cause::Unknown if self.resource == Resource::Rss => {
                "add `memtrace::Allocator` to see who holds it"
            }
            Cause::Unknown => "see which scope inside it has a delta that adds up to that",
            _ if site.is_some_and(|site| site.line.is_some()) => {
                "see what keeps the blocks from that line"
            }
            _ if site.is_some() => "for its line, build with `debug = \"line-tables-only\"`",
            _ if self.has_stacks => {
                "`memtrace report` on the recording gives the line that allocates it"
            }
            _ => "for the line that allocates it, run the program under `memtrace run --`",
        }
    }

    fn explanation(&self) -> Option<String> {
        Some(String::from(match self.cause {
            Cause::Scopes | Cause::Unknown => return None,
            Cause::Backlog => {
                let wait = Nanos(self.wait_ns?);
                return Some(format!(
                    "a backlog: its blocks are freed, each later than the last, and now wait {wait}"
                ));
            }
            Cause::OutsideScopes if !self.still_live.is_empty() => return None,
            Cause::OutsideScopes => {
                "the growth is outside scopes: between calls, or in a subscriber"
            }
            Cause::Cache => {
                let field = self.field.as_ref().map(|GrowingField { name, from, to }| {
                    format!(", and {} grew with it, from {from} to {to}", Printable(name))
                });
                let lead =
                    "it is the cache: what is reserved grows while what is in use stays flat";
                return Some(lead.to_owned() + &field.unwrap_or_default());
            }
            Cause::Shared => "it is shared or pinned memory, which the kernel cannot drop",
            Cause::Stacks => match &self.threads {
                Some(Threads { name, count }) => {
                    return Some(format!(
                        "it is the stacks of {count} threads named `{}`",
                        Printable(name)
                    ));
                }
                None => "it is threads' stacks",
            },
            Cause::NativeCode if self.is_heap_flat => "Rust's heap is flat: native code holds it",
            Cause::NativeCode => "it is beyond what Rust's heap explains: native code holds it",
            Cause::BesideThePool => "this process holds it outside the pool, as cuMemAlloc does",
            Cause::ThisOrAnotherProcess => {
                "it is outside the pool: this process's cuMemAlloc, or another process on the card"
            }
        }))
    }
}

impl StillLive {
    /// The clauses of its line, and of one for the function that allocated it.
    fn lines(&self) -> impl Iterator<Item = Vec<String>> {
        let size =
            format!("still live: {}{} allocated in", about(self.estimated), Bytes(self.bytes));
        let name = Printable(&label(&self.path, self.thread.as_deref(), self.during.as_deref()))
            .to_string();
        let source = format!("({})", Printable(&source::place(&self.file, self.line)));
        let own =
            [size, name].into_iter().chain((!self.file.is_empty()).then_some(source)).collect();
        let by = |call| ["by".to_owned()].into_iter().chain(call_site(call)).collect();
        [own].into_iter().chain(self.allocated_by.first().map(by))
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
