//! `memtrace watch`, on a pseudo-terminal and without one.
#![cfg(target_os = "linux")]

mod following;
mod job;
mod restoring;
mod screen;
mod snapshots;
#[expect(dead_code, reason = "most of it is for the other commands' tests")]
#[path = "../cli/support.rs"]
mod support;
mod window;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
