//! A failed allocation as text: an alarm with its owners, or a note if the program recovered.

use std::fmt::{self, Display, Formatter};

use super::owners::{beside_line, owner_lines};
use super::verdict::{Paragraphs, Tone};
use super::words::{INDENT, limit_name, place, wrapped};
use crate::peak::OutOfMemory;
use memtrace_format::holdings::LimitKind;
use memtrace_format::units::{Bytes, Printable};

const WORD: &str = "OUT OF MEMORY";
/// More than a context and its libraries take.
const MAX_CONTEXT_BYTES: u64 = 2 << 30;

impl Display for OutOfMemory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.recovered {
            return f.write_str(&self.note());
        }
        let (mut clauses, in_use) = self.alarm();
        clauses[0].insert_str(0, &format!("{WORD} "));
        clauses.last_mut().into_iter().for_each(|last| last.push(','));
        let mut lines = vec![wrapped(clauses.into_iter().chain([in_use]), INDENT)];
        lines.extend(owner_lines(&self.owners));
        lines.extend(beside_line(&self.beside, self.resource));
        for cause in self.causes() {
            let words = cause.split(' ').map(str::to_owned);
            lines.push(wrapped([format!("{INDENT}note:")].into_iter().chain(words), INDENT));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl OutOfMemory {
    /// What `Display` prints, without the owners.
    pub(super) fn paragraphs(&self) -> Paragraphs {
        if self.recovered {
            return Paragraphs::note(&self.note());
        }
        let (title, in_use) = self.alarm();
        let rest = [in_use].into_iter().chain(self.causes()).collect();
        Paragraphs { tone: Tone::Fault, word: WORD, title: title.join(" "), rest }
    }

    fn location(&self) -> String {
        format!("on {}", Printable(self.device.as_deref().unwrap_or("the heap")))
    }

    /// The scope and its fields, followed by `mark`.
    fn place(&self, mark: char) -> Vec<String> {
        let mut clauses = place(&self.path, &self.fields);
        if let Some(last) = clauses.last_mut() {
            last.push(mark);
        }
        clauses
    }

    fn note(&self) -> String {
        let size = Bytes(self.requested_bytes);
        let mut clauses = vec![format!("note: {size} was refused {}", self.location())];
        clauses.extend(self.place(','));
        clauses.push("and the program recovered".to_owned());
        wrapped(clauses, INDENT)
    }

    /// The clauses that say what was refused, and the one that says how much was in use.
    fn alarm(&self) -> (Vec<String>, String) {
        let mut clauses = vec![self.location()];
        clauses.extend(self.place(':'));
        clauses.push(format!("{} was refused", Bytes(self.requested_bytes)));
        let limit = self.limit_bytes.map(|limit| {
            let cause = self.limit_kind.map(|kind| format!(", set by {}", limit_name(kind)));
            format!(" and a limit of {}{}", Bytes(limit), cause.unwrap_or_default())
        });
        (clauses, format!("with {} in use{}", Bytes(self.in_use_bytes), limit.unwrap_or_default()))
    }

    /// Why it failed, where the owners alone would mislead.
    fn causes(&self) -> Vec<String> {
        let Some(limit) = self.limit_bytes else { return Vec::new() };
        if self.requested_bytes > limit {
            return vec!["the request alone is above the limit".to_owned()];
        }
        let wanted =
            [self.in_use_bytes, self.requested_bytes, self.beside.other_bytes.unwrap_or(0)];
        if self.device.is_none() && wanted.into_iter().fold(0, u64::saturating_add) < limit / 2 {
            let cause = "that limit was far off, so another applied: the wrapped allocator's own, \
                         strict overcommit, or the number of mappings";
            return vec![cause.to_owned()];
        }
        let much = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > limit / 10).map(Bytes);
        let mut causes = Vec::new();
        let cache =
            self.beside.pool_cache_bytes.filter(|_| self.limit_kind != Some(LimitKind::Space));
        causes.extend(much(cache).map(|cache| {
            format!(
                "{cache} is free in the pool's cache: it may be in pieces, or the request was not \
                 for that pool. Trimming the pool gives it back to the card"
            )
        }));
        causes.extend(
            much(self.beside.other_processes_bytes)
                .map(|theirs| format!("the card is shared: other processes hold {theirs} of it")),
        );
        let rest = much(self.beside.other_bytes);
        causes.extend(rest.and_then(|rest| match self.limit_kind? {
            LimitKind::Card => (rest.0 > MAX_CONTEXT_BYTES).then(|| {
                format!("the card seems to be shared: {rest} is more than a context takes, so other processes may hold it")
            }),
            LimitKind::AddressSpace | LimitKind::DataSize => {
                Some("this limit counts memory that is mapped, whether or not it is used".to_owned())
            }
            _ => None,
        }));
        causes
    }
}
