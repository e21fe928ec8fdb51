//! A program under `memtrace::init()` lives and ends as it would without it.

#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "these programs fork, close descriptors and raise signals")]

mod endings;
mod figures;
mod files;
mod forks;
mod handlers;
mod host;
mod names;
mod plugins;
mod support;
mod threads;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
