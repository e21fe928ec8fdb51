//! Each resource's highest point, as a record.

use super::holdings::{self, Room};
use super::limits;
use memtrace_core::base::sync::Lock;
use memtrace_core::context::Ledger;
use memtrace_cuda::listener::Heard;
use memtrace_format::holdings::{Beside, HighPoint};

/// What stood beside each device's peak at the first reading after it. By the end of a run the pool
/// may have let its cache go, and the context may be gone.
static NOTED: Lock<Vec<Noted>> = Lock::new(Vec::new());

struct Noted {
    ordinal: usize,
    peak_bytes: u64,
    beside: Beside,
}

/// Call it when the devices have just been read.
pub(super) fn note_device_reading() {
    for heard in Heard::all() {
        let (ordinal, peak_bytes, mut all) = (heard.ordinal(), heard.ledger.peak(), NOTED.lock());
        if !all.iter().any(|noted| (noted.ordinal, noted.peak_bytes) == (ordinal, peak_bytes)) {
            all.retain(|noted| noted.ordinal != ordinal);
            let (_, beside) = super::device::last_known_beside(ordinal, peak_bytes);
            all.push(Noted { ordinal, peak_bytes, beside });
        }
    }
}

/// The ledger's peak, if that is above `known_bytes`.
pub(super) fn above(ledger: &Ledger, known_bytes: u64) -> Option<HighPoint> {
    let (statement, witness) = ledger.peak_above(known_bytes)?;
    let mut holdings = holdings::of(ledger, &statement, Room::AMPLE);
    limits::note_limit(&mut holdings, ledger);
    let is_this_peak = |noted: &&Noted| {
        Some(noted.ordinal) == Heard::with_ledger(ledger).map(Heard::ordinal)
            && noted.peak_bytes == statement.level
    };
    if let Some(noted) = NOTED.lock().iter().find(is_this_peak) {
        holdings.beside = noted.beside;
    }
    let (path, fields) = (witness.holder.path().to_owned(), witness.shown_fields());
    Some(HighPoint { at_ns: statement.at_ns, path, fields, holdings })
}
