//! The exported functions. Those that CUPTI tells of are listed in `heard`, and have their bodies
//! beside their kin.

mod capture;
mod context;
mod control;
mod copy;
mod cupti;
mod device;
mod entry;
mod event;
mod graph;
mod heard;
mod memory;
mod nvml;
mod pointer;
mod pool;
mod stream;
mod unbooked;
mod virtual_memory;
