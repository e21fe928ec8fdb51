//! What every path holds as a call ends, which shows whether the call freed what others gathered.
//!
//! A path's own reports say nothing once it is no longer called. A census visits every path, so
//! only a path's first few calls end with one: after those, the rise and fall show by themselves.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::path::{self, Holder};
use crate::model::held::{Census, CensusEntry};

/// For a path with scopes inside it. Any other has one, unless its name is made at run time.
const CENSUSES_A_PATH: u8 = 12;
const MAX_CENSUSES: u32 = 2048;

static TAKEN: AtomicU32 = AtomicU32::new(0);

#[inline]
pub(crate) fn at_the_end_of(holder: &Holder) -> Option<Box<Census>> {
    let allowed =
        if holder.has_inner.load(Relaxed) { CENSUSES_A_PATH } else { holder.is_from_source.into() };
    (holder.censuses.load(Relaxed) < allowed).then(|| take(holder))?
}

#[cold]
fn take(holder: &Holder) -> Option<Box<Census>> {
    holder.censuses.store(holder.censuses.load(Relaxed).saturating_add(1), Relaxed);
    TAKEN
        .fetch_update(Relaxed, Relaxed, |taken| (taken < MAX_CENSUSES).then_some(taken + 1))
        .ok()?;
    let mut census = Census::default();
    path::for_each(|holder| {
        let (heap, vram) = (holder.heap.read(), holder.held_on_all_devices());
        census.add(CensusEntry { path: holder.path().into(), heap, vram });
    });
    Some(Box::new(census))
}
