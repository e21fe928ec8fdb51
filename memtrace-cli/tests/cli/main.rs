//! The `memtrace` command, run as a user runs it.

mod bounds;
mod browser;
mod caches;
mod checkpoints;
mod deaths;
mod diff;
mod export;
mod fit;
mod fit_phases;
mod fit_refusals;
mod fit_sweeps;
mod flame;
mod flame_stacks;
mod formats;
mod gates;
mod html;
mod input;
mod launch;
mod methods;
mod page;
mod page_evidence;
mod page_moments;
mod peaks;
mod real_runs;
mod report;
mod spaces;
mod support;
mod terminal;
mod trace;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
