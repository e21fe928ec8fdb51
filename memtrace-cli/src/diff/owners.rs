//! Compares who held each run's peak, to name the scope that grew.

use std::collections::BTreeMap;

use memtrace::summary::{Owner, Peak};

use memtrace_format::holdings::MEMTRACE;

use super::change::{Change, Judgement, Kind, Thresholds, Value};

/// An owner with more or less of a peak than it had.
pub struct OwnerChange {
    /// As the new run has it, or the base if the new run has not.
    pub owner: Owner,
    pub growth: i128,
    pub change: Change,
}

/// The owners whose bytes differ by more than noise, those that grew most first. There are none
/// unless both peaks have their owners.
pub fn changes(space: &str, peaks: [&Peak; 2], limits: Thresholds) -> Vec<OwnerChange> {
    let [base, new] = peaks;
    let mut by_path = BTreeMap::<_, [Option<Owner>; 2]>::new();
    if peaks.iter().all(|peak| !peak.owners.is_empty()) {
        for (side, peak) in peaks.into_iter().enumerate() {
            for owner in peak.owners.iter().filter(|owner| owner.path != MEMTRACE) {
                // What a thread allocates during which scope is a matter of timing.
                let sum = by_path.entry((&owner.path, &owner.thread)).or_default()[side]
                    .get_or_insert_with(|| {
                        let mut whole = owner.clone();
                        (whole.bytes, whole.during) = (0, None);
                        whole
                    });
                (sum.bytes, sum.estimated) =
                    (sum.bytes.saturating_add(owner.bytes), sum.estimated || owner.estimated);
            }
        }
    }

    let figure = format!("{space} held at the peak");
    let peak_growth = i128::from(new.program_bytes()) - i128::from(base.program_bytes());
    let mut changes = Vec::new();
    for owners in by_path.into_values() {
        let bytes = owners
            .each_ref()
            .map(|owner| owner.as_ref().map_or(0, |owner| i128::from(owner.bytes)));
        let is_estimated = owners.iter().flatten().any(|owner| owner.estimated);
        let (kind, growth) =
            (if is_estimated { Kind::Estimated } else { Kind::Shared }, bytes[1] - bytes[0]);
        let change = Change::new(&figure, kind, bytes.map(|it| Some(Value::exact(it))), limits);
        let (Some(owner), Some(mut change)) = (owners.into_iter().flatten().last(), change) else {
            continue;
        };
        // Otherwise the memory has only changed hands, or the peak is at another point of the work.
        let has_raised_the_peak = base.path == new.path && 2 * peak_growth >= growth;
        if change.judgement == Judgement::Regressed && !has_raised_the_peak {
            change.judgement = Judgement::NotJudged;
        }
        if growth.abs() > kind.noise() {
            changes.push(OwnerChange { owner, growth, change });
        }
    }
    changes.sort_by_key(|change| -change.growth);
    changes
}
