//! Whether a loop sets a program up, as one that loads a model does.
//!
//! In memory alone that looks like a leak that stops, so what the scopes are called counts too.

use super::pile::Pile;
use super::row::Row;
use super::verdict::MIN_CALLS;

/// Few models have more layers or shards than this.
pub(super) const MAX_LAYERS: u64 = 128;
/// How the words begin that name a scope whose job is to gather memory once.
const SET_UP_WORDS: &[&str] =
    &["load", "preload", "read", "init", "build", "setup", "warm", "prepare"];
/// The same for a scope that does a program's regular work.
const WORK_WORDS: &[&str] = &["step", "train", "epoch", "iter", "request", "handle", "serve"];

/// Whether a loop's path says so, and no other loop ran beside it.
pub(super) fn is_named(lap: &Row, rows: &[Row]) -> bool {
    has_word(lap, SET_UP_WORDS) && runs_alone(lap, rows, |other| has_word(other, SET_UP_WORDS))
}

/// Whether a loop is short and alone, keeps much of all that it allocates, and has no name that
/// says otherwise.
pub(super) fn looks_like_it(lap: &Row, pile: &Pile<'_>, rows: &[Row]) -> bool {
    let floor = lap.floors.of(pile.floor.space());
    lap.totals.calls <= MAX_LAYERS
        && floor.is_some_and(|floor| floor.net.max(0) as u64 >= floor.gross / 3)
        && !has_word(lap, WORK_WORDS)
        && runs_alone(lap, rows, |other| lap.encloses(other))
}

fn runs_alone(lap: &Row, rows: &[Row], is_part_of_it: impl Fn(&Row) -> bool) -> bool {
    let is_apart = |row: &Row| row.path == lap.path || row.follows(lap) || lap.follows(row);
    rows.iter().all(|row| row.totals.calls < MIN_CALLS || is_apart(row) || is_part_of_it(row))
}

fn has_word(row: &Row, stems: &[&str]) -> bool {
    let begins_with = |word: &str, stem: &str| {
        word.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem))
    };
    let mut words = row.path.split(|character: char| !character.is_alphabetic());
    words.any(|word| stems.iter().any(|stem| begins_with(word, stem)))
}
