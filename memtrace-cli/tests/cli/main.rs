//! The `memtrace` command, run as a user runs it.

mod bounds;
mod browser;
mod checkpoints;
mod deaths;
mod diff;
mod export;
mod fit;
mod fit_refusals;
mod fit_sweeps;
mod flame;
mod flame_stacks;
mod formats;
mod gates;
mod html;
mod input;
mod methods;
mod page;
mod peaks;
mod real_runs;
mod report;
mod spaces;
mod support;
mod trace;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
