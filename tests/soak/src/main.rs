//! The soak. It opens recordings with the `memtrace` binary beside its own, so build both:
//!
//! ```text
//! cargo build --release -p memtrace-cli -p soak && target/release/soak [--short]
//! ```

mod endurance;
mod kills;

use std::error::Error;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (scopes, kills) = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => (100_000_000, 200),
        ["--short"] => (400_000, 20),
        [kills::VICTIM, recording] => kills::run_until_killed(recording),
        _ => return Err("usage: soak [--short]".into()),
    };
    endurance::run(scopes)?;
    kills::run(kills)
}

/// Fails with `complaint` unless `holds`.
fn require(holds: bool, complaint: &str) -> Result {
    if holds { Ok(()) } else { Err(complaint.into()) }
}
