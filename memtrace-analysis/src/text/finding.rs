//! The notes on memory that rises and is no leak.

use std::fmt::{self, Display, Formatter};

use memtrace_format::units::{Bytes, Printable, counted};

use super::words::{INDENT, sentence, space_name, wrapped};
use crate::leaks::MIN_CALLS;
use crate::leaks::verdict::{Finding, FindingKind};
use crate::overview::Overview;

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{INDENT}next: {}", self.wording(), self.next_step())
    }
}

impl Finding {
    fn next_step(&self) -> &'static str {
        match self.kind {
            FindingKind::TooFewCalls => "run it for longer",
            FindingKind::BetweenCalls => "put a scope around the work between the calls",
            FindingKind::RetainedByTheAllocator => {
                "call malloc_trim(0) after a burst, if the memory is needed"
            }
            FindingKind::MappedFile | FindingKind::BufferBeingFilled => {
                "nothing, since it stops once all of it is resident"
            }
            FindingKind::GrowingBuffers => "see that their size has a bound",
            FindingKind::IdleReserve => "bound the largest call, if that is too much",
            FindingKind::AnotherTenant => "see in nvidia-smi which process it is",
            FindingKind::CardFilling => {
                "install CUPTI to see whose it is; `memtrace doctor` says how"
            }
        }
    }

    fn wording(&self) -> String {
        let (heading, meaning) = match self.kind {
            FindingKind::IdleReserve => {
                return sentence(&format!(
                    "note: {} keeps {} reserved, with {} in use: it grew to fit the largest call, \
                     and is reused",
                    space_name(self.resource, self.device.as_deref()),
                    Bytes(self.to_bytes),
                    Bytes(self.from_bytes)
                ));
            }
            FindingKind::TooFewCalls => ("too few calls to judge", "it may go on, or level off"),
            FindingKind::BetweenCalls => {
                ("it is not what the calls keep", "a leak beside them, or ever larger batches")
            }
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
                "another tenant, or this process's cuMemAlloc",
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
        wrapped(clauses, INDENT)
    }
}

impl Overview {
    /// What there is to say of memory that rises and is no leak, a paragraph for each rise.
    pub(super) fn findings(&self) -> Vec<String> {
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
