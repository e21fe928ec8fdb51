//! What a page says first of a run: the death, the leak or the peak, in the summary's own words.
//!
//! The owners are left to the list beside the chart, so that the page has them once.

use crate::run::Run;
use askama::Template;
use memtrace::summary::{Leak, OutOfMemory, Owner, Peak, Resource};
use memtrace_analysis::leaks::verdict::Age;
use memtrace_analysis::text::{self, Paragraphs, Tone, scope_name, source_of};
use memtrace_format::record::Ending;
use memtrace_format::units::{Bytes, Nanos, Printable};

use super::reading::Reading;

const MAX_LINE_BYTES: usize = 400;
const CLOSE_TO_THE_LIMIT: f64 = 0.8;
/// Fewer stretches with live blocks show no pattern.
const MIN_AGES: usize = 3;

#[derive(Template)]
#[template(path = "answer.html")]
pub struct Answer {
    /// The gravest first.
    cards: Vec<Card>,
    notes: Vec<Note>,
    hidden: usize,
}

struct Card {
    /// The class that colours it.
    tone: &'static str,
    word: &'static str,
    title: String,
    lines: Vec<String>,
    /// The evidence for a leak, the oldest first.
    ages: Vec<AgeBar>,
}

struct AgeBar {
    age: Nanos,
    size: Bytes,
    /// Of the highest bar.
    percent: u64,
}

struct Note {
    tone: &'static str,
    text: String,
}

impl Answer {
    /// With at most `max_items` cards, notes, and lines to a card.
    pub fn new(reading: &Reading, max_items: usize) -> Self {
        let (run, subject) = (&reading.run, reading.subject());
        let mut verdicts = text::verdicts(&run.overview).into_iter();
        let (mut cards, mut refusals) = (Vec::new(), Vec::new());
        for (failure, paragraphs) in run.overview.out_of_memory.iter().zip(&mut verdicts) {
            if failure.recovered {
                refusals.push(paragraphs);
            } else {
                cards.push(Card::of_death(failure, &paragraphs));
            }
        }
        let has_died = !cards.is_empty();
        let tells_the_ending = !run.ending.is_deliberate() && !has_died;
        if tells_the_ending {
            cards.push(Card::of_ending(run, subject.map_or(&[], |it| &it.last_owners)));
        }
        let mut rises =
            |leaks: &[Leak]| leaks.iter().zip(&mut verdicts).map(Card::of_rise).collect::<Vec<_>>();
        let (leaks, kept) = (rises(&run.overview.leaks), rises(&run.overview.kept));
        let (remarks, repeated): (Vec<_>, Vec<_>) =
            refusals.into_iter().partition(|it| it.tone == Tone::Note);
        cards.extend(leaks.into_iter().chain(repeated.iter().map(Card::of_verdict)).chain(kept));

        // Beside a verdict, the peak is news only if it is close to the limit.
        let is_news = |peak: &&Peak| {
            let is_close = |limit: u64| peak.bytes as f64 >= limit as f64 * CLOSE_TO_THE_LIMIT;
            cards.iter().all(|card| card.tone != "bad")
                || (!has_died && peak.limit_bytes.is_some_and(is_close))
        };
        let peak = subject.and_then(|it| reading.peak(&it.space)).filter(is_news);
        cards.extend(peak.map(|it| Card::of_peak(it, run)));

        let remarks = (verdicts.chain(remarks).map(|note| note.title))
            .chain(ending(run).filter(|_| !tells_the_ending))
            .chain(run.caveats())
            .map(|text| Note { tone: "note", text: one_line(text.trim_start_matches("note: ")) });
        let mut notes: Vec<_> = bill_of_health(run).into_iter().chain(remarks).collect();

        let hidden = [cards.len(), notes.len()].map(|count| count.saturating_sub(max_items));
        cards.truncate(max_items);
        notes.truncate(max_items);
        for card in &mut cards {
            card.lines.truncate(max_items);
        }
        Self { cards, notes, hidden: hidden.iter().sum() }
    }
}

impl Card {
    fn of_death(death: &OutOfMemory, paragraphs: &Paragraphs) -> Self {
        let mut card = Self::of_verdict(paragraphs);
        let beside = text::beside_line(&death.beside, death.resource).map(|line| one_line(&line));
        card.lines.splice(1..1, largest(&death.owners).into_iter().chain(beside));
        card
    }

    fn of_ending(run: &Run, last_owners: &[Owner]) -> Self {
        let innermost = run.open.iter().rfind(|call| call.innermost && call.certain);
        let place = innermost.map(|call| format!(" in {}", Printable(&call.path)));
        let title = format!("after {}{}", Nanos(run.duration_ns), place.unwrap_or_default());
        let lines = ending(run).map(|line| one_line(&line)).chain(largest(last_owners)).collect();
        let word = if run.ending == Ending::Panic { "PANIC" } else { "CUT SHORT" };
        Self { tone: "bad", word, title: one_line(&title), lines, ages: Vec::new() }
    }

    fn of_peak(peak: &Peak, run: &Run) -> Self {
        let beside = text::beside_line(&peak.beside, peak.resource).map(|line| one_line(&line));
        let parts =
            if peak.resource == Resource::Rss { run.overview.rss_lines() } else { Vec::new() };
        let lines =
            largest(&peak.owners).into_iter().chain(peak.reserved()).chain(peak.native_line());
        let lines = lines.chain(beside).chain(peak.buffer_lines()).chain(parts);
        let lines = lines.map(|line| one_line(&line)).collect();
        Self {
            tone: "plain",
            word: "PEAK",
            title: one_line(&peak.title().join(" ")),
            lines,
            ages: Vec::new(),
        }
    }

    fn of_rise((leak, paragraphs): (&Leak, Paragraphs)) -> Self {
        let highest = leak.ages.iter().map(|it| it.bytes).max().unwrap_or(0);
        let bar = |&Age { age_ns, bytes }: &Age| AgeBar {
            age: Nanos(age_ns),
            size: Bytes(bytes),
            percent: (bytes as f64 * 100.0 / highest as f64) as u64,
        };
        let is_evidence = leak.ages.iter().filter(|it| it.bytes > 0).count() >= MIN_AGES;
        Self {
            ages: leak.ages.iter().filter(|_| is_evidence).map(bar).collect(),
            ..Self::of_verdict(&paragraphs)
        }
    }

    fn of_verdict(Paragraphs { tone, word, title, rest }: &Paragraphs) -> Self {
        let lines = rest.iter().map(|it| one_line(&it.replace(" -> ", " → "))).collect();
        Self {
            tone: if *tone == Tone::Fault { "bad" } else { "warn" },
            word,
            title: one_line(title),
            lines,
            ages: Vec::new(),
        }
    }
}

/// Too few calls to judge by are no clean bill.
fn bill_of_health(run: &Run) -> Option<Note> {
    let (tone, text) = if !run.overview.leaks.is_empty() || !run.overview.kept.is_empty() {
        return None;
    } else if run.memory.is_empty() {
        ("warn", "no memory figures to judge")
    } else if run.overview.is_conclusive() {
        ("good", "no leak found")
    } else {
        ("warn", "too few calls to judge leaks by")
    };
    Some(Note { tone, text: text.to_owned() })
}

/// The open scopes and the last known memory.
fn ending(run: &Run) -> impl Iterator<Item = String> {
    let blocks =
        run.last_moments().into_iter().filter(|block| !block.starts_with("last known owners"));
    // Many figures have a line each.
    blocks.map(|block| block.replace(":\n", ":").replace('\n', ",\n"))
}

/// `largest owner: train_step/backward (src/main.rs:24), with 41.6 MiB (65%)`.
fn largest(owners: &[Owner]) -> Option<String> {
    let owner = owners.iter().max_by_key(|owner| owner.bytes).filter(|owner| owner.bytes > 0)?;
    let total: f64 = owners.iter().map(|owner| owner.bytes as f64).sum();
    let source = source_of(owner).map(|source| format!(" ({source})"));
    let site = owner.allocated_by.first().map(|site| {
        format!(", most of it by {}", text::call_site(site).collect::<Vec<_>>().join(" "))
    });
    Some(one_line(&format!(
        "largest owner: {}{}, with {}{} ({:.0}%){}",
        scope_name(&owner.label()),
        source.unwrap_or_default(),
        if owner.estimated { "≈" } else { "" },
        Bytes(owner.bytes),
        owner.bytes as f64 * 100.0 / total,
        site.unwrap_or_default(),
    )))
}

/// Text as one line, without its middle if it is very long, as a path can make it.
pub fn one_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= MAX_LINE_BYTES {
        return line;
    }
    let head = line.floor_char_boundary(MAX_LINE_BYTES / 2);
    let tail = line.ceil_char_boundary(line.len() - MAX_LINE_BYTES / 2);
    format!("{}…{}", &line[..head], &line[tail..])
}
