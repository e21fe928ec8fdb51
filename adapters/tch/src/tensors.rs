//! Gives libtorch's tensors owners. shim/hook.cpp hears of them.

#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use memtrace::Space;
use memtrace_core::heap::foreign;
use tch::{Cuda, Device, Kind, TchError, Tensor};

// SAFETY: this is the shim's signature. It takes any such function, at any time.
unsafe extern "C" {
    safe fn memtrace_tch_listen(listener: extern "C" fn(*mut u8, i64, u64, i8));
}

static HAS_HEARD: AtomicBool = AtomicBool::new(false);
static FEEDS_THE_HEAP: AtomicBool = AtomicBool::new(false);
/// Set once tensors go to spaces: the size of each card.
static TOTALS: OnceLock<Vec<Option<u64>>> = OnceLock::new();
/// The CPU's, and then each card's.
static SPACES: [OnceLock<Space>; 129] = [const { OnceLock::new() }; 129];

/// Gives each tensor from now on an owner, in a [`Space`] for its device: `cpu:libtorch`, or
/// `cuda:0/libtorch` with what the cache has reserved beside it.
///
/// The figures are libtorch's own, to the byte. A tensor belongs to the scope that made it, whichever
/// thread drops it. One that the autograd thread makes belongs to that thread, during the scope that
/// waits for it. Call it first in `main`: libtorch warns of older tensors as they are dropped.
///
/// CUDA's tensors are heard on Linux, and not under libtorch's `cudaMallocAsync` backend, where
/// memtrace's listener hears each by itself.
///
/// # Errors
///
/// When libtorch's reports do not reach this program, as in a `cdylib`.
pub fn track_tensors() -> Result<(), TchError> {
    listen()?;
    TOTALS.get_or_init(|| {
        let cards = Cuda::is_available().then(memtrace::devices).into_iter().flatten();
        cards.filter(|it| it.ordinal().is_some()).map(memtrace::DeviceInfo::total_bytes).collect()
    });
    Ok(())
}

/// Makes each CPU tensor from now on a block of the heap, for a program that has a
/// [`memtrace::Allocator`]. With [`memtrace::track_malloc!`] they are that already.
///
/// Call it first in `main`. Older tensors stay valid, and uncounted.
pub fn track_cpu_tensors() {
    match listen() {
        Ok(()) => FEEDS_THE_HEAP.store(true, Relaxed),
        Err(error) => memtrace_core::warn_once!("{error}"),
    }
}

fn listen() -> Result<(), TchError> {
    memtrace_tch_listen(hear);
    drop(Tensor::f_empty([1], (Kind::Uint8, Device::Cpu))?);
    HAS_HEARD.load(Relaxed).then_some(()).ok_or_else(|| {
        TchError::Torch(
            "libtorch does not report its tensors here: track them in the program, not in a library".into(),
        )
    })
}

extern "C" fn hear(block: *mut u8, bytes: i64, reserved: u64, ordinal: i8) {
    if !HAS_HEARD.load(Relaxed) {
        HAS_HEARD.store(true, Relaxed);
    }
    let card = usize::try_from(ordinal).ok();
    if card.is_none() && !block.is_null() && FEEDS_THE_HEAP.load(Relaxed) {
        match usize::try_from(bytes) {
            Ok(bytes) => foreign::allocated(block, bytes),
            Err(_) => foreign::freed(block),
        }
    }
    let Some(totals) = TOTALS.get() else { return };
    let space = SPACES[card.map_or(0, |it| it + 1)].get_or_init(|| match card {
        Some(card) => on_card(card, totals.get(card).copied().flatten()),
        None => Space::new("cpu:libtorch"),
    });
    if card.is_some() {
        space.set_reserved(reserved);
    }
    match u64::try_from(bytes) {
        Ok(bytes) if block.is_null() => space.refused(bytes),
        Ok(bytes) => space.allocated(block.addr() as u64, bytes),
        Err(_) => space.freed(block.addr() as u64),
    }
}

fn on_card(ordinal: usize, total: Option<u64>) -> Space {
    let space = Space::new(format!("cuda:{ordinal}/libtorch")).inside(format!("cuda:{ordinal}"));
    match total {
        Some(bytes) => space.with_total(bytes),
        None => space,
    }
}
