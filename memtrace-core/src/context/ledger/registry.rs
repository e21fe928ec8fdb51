//! The ledger of each space. Ledgers are never freed, since any thread may be using one.

use std::sync::OnceLock;

use memtrace_format::space::SpaceId;

use super::Ledger;
use crate::base::guard::Unmetered;
use crate::base::sync::cached;
use crate::context::path::{self, OUTSIDE};

/// More devices than any machine has, and as many spaces of the program's own.
const MAX_LEDGERS: usize = 128;

/// The heap of all threads.
pub static HEAP: Ledger = Ledger::new(SpaceId::HEAP);
/// Filled from the start.
static OTHERS: [OnceLock<Box<Ledger>>; MAX_LEDGERS] = [const { OnceLock::new() }; MAX_LEDGERS];

impl Ledger {
    /// The ledger of a space other than the heap. `None` if there are too many.
    pub fn of(space: &SpaceId) -> Option<&'static Self> {
        let _unmetered = Unmetered::begin();
        let mut ledgers =
            OTHERS.iter().map(|slot| &**cached(slot, || Box::new(Self::new(space.clone()))));
        ledgers.find(|ledger| ledger.space == *space)
    }

    /// Every ledger, the heap's last.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        OTHERS.iter().map_while(|slot| Some(&**slot.get()?)).chain([&HEAP])
    }
}

/// Forgets what earlier runs in this process have shown of any owner. Their blocks stay owned.
pub fn begin_run() {
    OUTSIDE.clock().begin_run();
    path::for_each(|holder| holder.clock().begin_run());
    for ledger in Ledger::all() {
        ledger.with_books(super::Books::restart_histories);
    }
}
