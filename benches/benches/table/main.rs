//! Prints the table in `docs/maintainers/benchmarks.md`. Arguments pick the rows whose names contain them.

mod measure;

use self::measure::{
    Measured, Worker, adapter, against, build_time, candle_step, interleaved,
    interleaved_on_stand_in, listeners_room, listeners_time, recorded_bytes, under_heaptrack,
    under_memtrace,
};

const SYSTEM: &str = env!("CARGO_BIN_EXE_on_system");
const MEMTRACE: &str = env!("CARGO_BIN_EXE_on_memtrace");
const MALLOC: &str = env!("CARGO_BIN_EXE_on_malloc");
const HOTPATH: &str = env!("CARGO_BIN_EXE_on_hotpath");
const PEAK_ALLOC: &str = env!("CARGO_BIN_EXE_on_peak_alloc");
const DHAT: &str = env!("CARGO_BIN_EXE_on_dhat");

enum How {
    Workers(Worker, Worker),
    /// Two cases of the listener's.
    OnStandIn(&'static str, &'static str),
    Otherwise(fn() -> Measured),
}

/// The case, what it is set beside, the most that the ratio may be, and how it is measured.
type Row = (&'static str, &'static str, Option<f64>, How);

const fn beside(program: &'static str, case: &'static str) -> How {
    How::Workers((MEMTRACE, case), (program, case))
}

const fn ours(case: &'static str, other: &'static str) -> How {
    How::Workers((MEMTRACE, case), (MEMTRACE, other))
}

const fn peer(program: &'static str, case: &'static str) -> How {
    How::Workers((program, case), (SYSTEM, case))
}

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("No subscriber interested", "`#[instrument]`, likewise", Some(1.1), beside(SYSTEM, "off")),
    ("`fast`, a layer that does nothing", "`#[instrument]`, the same layer", Some(0.75), beside(SYSTEM, "idle")),
    ("`fast` into `Summary`, CPU time of all threads", "hotpath with `hotpath-alloc`", Some(0.33), beside(HOTPATH, "summary-cpu")),
    ("The same on two threads, time a call", "one thread", Some(1.5), ours("summary:2", "summary:1")),
    ("The same after 10 million calls", "from the start", None, ours("after:10000000", "after:0")),
    ("A kept span as a scope, into `Summary`", "a `fast` scope inside the span", None, ours("span:chosen", "span:by-hand")),
    ("`#[instrument]` as a scope, into `Summary`", "a `fast` scope inside the span", Some(2.0), ours("span:chosen-fresh", "span:by-hand-fresh")),
    ("A span that is not chosen", "the span with no subscriber", None, ours("span:unchosen", "span:alone")),
    ("A default scope, no GPU", "reading RSS twice through sysinfo", Some(0.05), beside(SYSTEM, "default")),
    ("A default scope into `Summary` and `Recorder`", "into a layer that does nothing", None, ours("recorded", "default")),
    ("A recorded `fast` call", "two bare `write` calls of its size", Some(1.5), How::Workers((MEMTRACE, "recorded:fast"), (SYSTEM, "writes"))),
    ("Recorded for an empty `fast` call", "its allowance", Some(1.0), How::Otherwise(|| recorded_bytes((MEMTRACE, "bytes:fast"), 200.0))),
    ("Recorded for an empty default call", "its allowance", Some(1.0), How::Otherwise(|| recorded_bytes((MEMTRACE, "bytes"), 300.0))),
    ("The longest pause while a recording passes its cap", "its allowance", Some(1.0), How::Otherwise(|| against((MEMTRACE, "pause"), 3, 20e6))),
    ("A step of 250 layers that each leak 2 kB", "no leak", Some(1.1), ours("layers:2000", "layers:0")),
    ("A scope with a large block, 1,000 async scopes open", "1 open", None, ours("open:1000", "open:1")),
    ("A scope with a large block, 100,000 async scopes open", "1 open", None, ours("open:100000", "open:1")),
    ("The first scope: what it is billed", "what it takes, start-up included", None, ours("first-billed", "first")),
    ("A 64-byte allocation and free", "`System`", Some(1.15), beside(SYSTEM, "small")),
    ("A 64-byte allocation and free, two threads", "`System`", Some(1.15), beside(SYSTEM, "small-2")),
    ("peak_alloc: 64 bytes", "`System`", None, peer(PEAK_ALLOC, "small")),
    ("peak_alloc: 64 bytes, two threads", "`System`", None, peer(PEAK_ALLOC, "small-2")),
    ("dhat: 64 bytes", "`System`", None, peer(DHAT, "small")),
    ("dhat: 64 bytes, two threads", "`System`", None, peer(DHAT, "small-2")),
    ("A 64-byte `malloc` and `free` with `track_malloc!`", "glibc's", Some(1.8), How::Workers((MALLOC, "malloc"), (SYSTEM, "malloc"))),
    ("A 64-byte `malloc` and `free`, two threads", "glibc's", Some(1.8), How::Workers((MALLOC, "malloc-2"), (SYSTEM, "malloc-2"))),
    ("`memtrace run` on a program that does little but allocate", "the program alone", Some(1.5), How::Otherwise(|| under_memtrace((SYSTEM, "churn")))),
    ("heaptrack on the same program", "the program alone", None, How::Otherwise(|| under_heaptrack((SYSTEM, "churn")))),
    ("memtrace's thread among 10,000 mappings, CPU time a second", "its allowance", Some(1.0), How::Otherwise(|| against((MEMTRACE, "mappings"), 1, 5e6))),
    ("A block of a `Space` that has a million", "its allowance", Some(1.0), How::Otherwise(|| against((MEMTRACE, "space:1"), 5, 150.0))),
    ("A block of a `Space`, at an address that is never used again", "its allowance", Some(1.0), How::Otherwise(|| against((MEMTRACE, "space-cold"), 5, 150.0))),
    ("A block of a `Space`, two threads", "one thread", Some(1.0), ours("space:2", "space:1")),
    ("A 256 KiB allocation and free, ten scopes deep", "`System`", Some(4.0), beside(SYSTEM, "large")),
    ("A 256 KiB allocation and free, ten scopes deep, two threads", "`System`", Some(4.0), beside(SYSTEM, "large-2")),
    ("A level of a recursion 20,000 deep, with 40 KiB at each", "2,000 deep", None, ours("recursion:20000", "recursion:2000")),
    ("The listener: a device allocation and free, ten scopes deep", "an empty callback", None, How::OnStandIn("heard:1", "empty")),
    ("The listener: what it adds to the empty callback", "its allowance", Some(1.0), How::Otherwise(|| listeners_time(200.0))),
    ("The listener: an allocation and free on two threads", "one thread", Some(1.5), How::OnStandIn("heard:2", "heard:1")),
    ("The listener: RSS for a million live blocks", "its allowance", Some(1.0), How::Otherwise(|| listeners_room(64.0))),
    ("The listener: a scope that sets one of a million peaks, among 1,000 owners", "1 owner", None, How::OnStandIn("peak:1000", "peak:1")),
    ("A step of the candle example, with allocator, `Summary` and `Recorder`", "the step without memtrace", Some(1.01), How::Otherwise(|| candle_step("off"))),
    ("The same candle step with `MEMTRACE_STACKS=on`", "the step without memtrace", Some(1.05), How::Otherwise(|| candle_step("on"))),
    ("An ONNX Runtime request with `track_malloc!`", "`MEMTRACE=off`", Some(1.02), How::Otherwise(|| adapter("ort", "request"))),
    ("A token of llama.cpp with `track_malloc!`", "`MEMTRACE=off`", Some(1.02), How::Otherwise(|| adapter("llama", "decode"))),
    ("A tch training step with `track_tensors`", "`MEMTRACE=off`", Some(1.02), How::Otherwise(|| adapter("tch", "step"))),
    ("Clean release build of an app, CPU time", "the app with hotpath", Some(0.8), How::Otherwise(build_time)),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!(
        "| Case | Takes | Beside | Which takes | Ratio | At most |\n|---|--:|---|--:|--:|--:|"
    );
    for (case, peer, target, how) in ROWS {
        if !wanted.is_empty() && !wanted.iter().any(|word| case.contains(word)) {
            continue;
        }
        let Measured { ours, theirs, ratio } = match *how {
            How::Workers(ours, theirs) => interleaved(ours, theirs),
            How::OnStandIn(ours, theirs) => interleaved_on_stand_in(ours, theirs),
            How::Otherwise(measure) => measure(),
        };
        let target = match target {
            Some(most) if ratio > *most => format!("{most}×, **missed**"),
            Some(most) => format!("{most}×"),
            None => String::new(),
        };
        println!(
            "| {case} | {ours} | {peer} | {theirs} | {}× | {target} |",
            measure::digits(ratio)
        );
    }
}
