//! An overview's values as text for people.

mod columns;
mod finding;
mod host;
mod owners;
mod peak;
mod refusal;
mod summary;
mod table;
mod verdict;
mod words;

pub use columns::{Cell, Column, DEVICE_TIME_LEGEND, FIRST_TO_GIVE_WAY, Medium, columns};
pub use host::part_name;
pub use owners::{beside_line, owner_lines, size_and_share};
pub use summary::Layout;
pub use verdict::{Paragraphs, Tone, time_left, verdicts};
pub use words::{INDENT, call_site, scope_name, source_of, space_name};
