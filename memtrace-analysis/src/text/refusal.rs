//! A failed allocation as text: an alarm with its owners, or a note if the program recovered.

use std::fmt::{self, Display, Formatter};

use super::owners::{beside_line, owner_lines};
use super::verdict::{Paragraphs, Tone};
use super::words::{INDENT, limit_name, place, sentence, wrapped};
use crate::peak::{Contrast, OutOfMemory, RefusedCalls};
use memtrace_format::holdings::LimitKind;
use memtrace_format::units::{Bytes, Printable, counted};

const WORD: &str = "OUT OF MEMORY";
/// For several that the program has got over.
pub(super) const REFUSED: &str = "REFUSED";
/// More than a context and its libraries take.
const MAX_CONTEXT_BYTES: u64 = 2 << 30;

impl Display for OutOfMemory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (mut clauses, in_use) = match self.repeated() {
            Some(text) if self.recovered => return f.write_str(&self.refused(&text)),
            None if self.recovered => return f.write_str(&self.note()),
            _ => self.alarm(),
        };
        clauses[0].insert_str(0, &format!("{WORD} "));
        clauses.last_mut().into_iter().for_each(|last| last.push(','));
        let mut lines = vec![wrapped(clauses.into_iter().chain([in_use]), INDENT)];
        lines.extend(owner_lines(&self.owners));
        lines.extend(beside_line(&self.beside, self.resource));
        lines.extend(self.details().map(|text| sentence(&format!("{INDENT}{text}"))));
        f.write_str(&lines.join("\n"))
    }
}

impl OutOfMemory {
    /// What `Display` prints, without the owners.
    pub(super) fn paragraphs(&self) -> Paragraphs {
        match self.repeated() {
            Some(title) if self.recovered => {
                let rest = [self.last()].into_iter().chain(self.advice()).collect();
                Paragraphs { tone: Tone::Doubt, word: REFUSED, title, rest }
            }
            None if self.recovered => Paragraphs::note(&self.note()),
            _ => {
                let (title, in_use) = self.alarm();
                let rest = [in_use].into_iter().chain(self.details()).collect();
                Paragraphs { tone: Tone::Fault, word: WORD, title: title.join(" "), rest }
            }
        }
    }

    fn details(&self) -> impl Iterator<Item = String> {
        self.repeated().map(|text| format!("refused {text}")).into_iter().chain(self.advice())
    }

    /// Why it failed, and what to do.
    fn advice(&self) -> impl Iterator<Item = String> {
        let causes = self.causes().into_iter().map(|cause| format!("note: {cause}"));
        causes.chain([format!("next: {}", self.next_step())])
    }

    fn next_step(&self) -> String {
        let field = self.calls.iter().flat_map(|calls| &calls.fields).next();
        match field {
            _ if self.follows_a_leak => "fix the leak".to_owned(),
            Some(it) => format!(
                "`memtrace fit` on a recording gives the largest {} that fits",
                Printable(&it.field)
            ),
            None if self.idle_bytes().is_some() => {
                "have the cache give back what is free, or use fewer different sizes".to_owned()
            }
            None if self.limit_bytes.is_some_and(|limit| self.requested_bytes > limit / 2) => {
                "see where that size comes from".to_owned()
            }
            None => "make the largest owner smaller, or free it sooner".to_owned(),
        }
    }

    /// `on the heap: 40 of 280 calls of embed, all with…`, if there was more than one.
    fn repeated(&self) -> Option<String> {
        let allocations = counted(Some(self.count).filter(|&count| count > 1)?, "allocation");
        let Some(RefusedCalls { path, refused, of, fields }) = &self.calls else {
            return Some(format!("{}: {allocations}", self.location()));
        };
        let contrast = |Contrast { field, refused, succeeded }: &Contrast| {
            let range = |[low, high]: [f64; 2]| {
                if low < high { format!("{low} to {high}") } else { low.to_string() }
            };
            format!("{} {} (others: {})", Printable(field), range(*refused), range(*succeeded))
        };
        let fields: Vec<_> = fields.iter().map(contrast).collect();
        let all_with = if fields.is_empty() { "" } else { ", all with " };
        Some(format!(
            "{}: {allocations}, in {refused} of {of} calls of {}{all_with}{}",
            self.location(),
            Printable(path),
            fields.join(" and ")
        ))
    }

    fn refused(&self, repeated: &str) -> String {
        let rest = [self.last()].into_iter().chain(self.advice());
        let lines = [format!("{REFUSED} {repeated}")].into_iter();
        let lines = lines.chain(rest.map(|text| format!("{INDENT}{text}")));
        lines.map(|line| sentence(&line)).collect::<Vec<_>>().join("\n")
    }

    fn last(&self) -> String {
        let (size, place) = (Bytes(self.requested_bytes), self.place(',').join(" "));
        format!("the last was {size} {place} and the program recovered")
    }

    /// What was free in the space's own reserve, if that would have been enough.
    fn idle_bytes(&self) -> Option<u64> {
        let free = self.limit_bytes.filter(|_| self.limit_kind == Some(LimitKind::Space));
        let free = free.map(|limit| limit.saturating_sub(self.in_use_bytes));
        self.beside.pool_cache_bytes.or(free).filter(|&free| free >= self.requested_bytes.max(1))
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
        format!("{}\n{INDENT}next: {}", wrapped(clauses, INDENT), self.next_step())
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
        let mut causes = Vec::from_iter(self.idle_bytes().map(|free| {
            format!(
                "the memory was not all in use: {} was free, but cached or in pieces",
                Bytes(free)
            )
        }));
        let Some(limit) = self.limit_bytes else { return causes };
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
        let is_mostly_ours = self.in_use_bytes.saturating_add(self.requested_bytes) > limit / 2;
        if causes.is_empty() && self.device.is_some() && is_mostly_ours {
            let free =
                self.beside.pool_cache_bytes.map(|it| format!(": only {} was cached", Bytes(it)));
            causes.push(format!("the memory was in use{}", free.unwrap_or_default()));
        }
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
