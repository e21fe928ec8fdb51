//! Writes who held each memory as counters.

use std::cmp::Reverse;
use std::io;

use crate::timeline::{Detail, Ownership, Timeline};
use memtrace_analysis::text::scope_name;

use super::writer::Writer;

/// An hour's readings are all kept. The lines and lanes are the trace's own business.
pub const DETAIL: Detail = Detail { each: 2, all_lanes: 0, owners: 4096 };
/// For one memory. Smaller owners share one more.
const MAX_COUNTERS: usize = 32;
const OTHER_OWNERS: &str = "(other owners)";

pub fn write(track: &mut Writer<'_, '_>, timeline: &Timeline) -> io::Result<()> {
    timeline.owners(DETAIL.owners).iter().try_for_each(|owners| write_space(track, owners))
}

fn write_space(track: &mut Writer<'_, '_>, ownership: &Ownership) -> io::Result<()> {
    let Ownership { space, names, snapshots } = ownership;
    let mut most = vec![0; names.len()];
    for portion in snapshots.iter().flat_map(|snapshot| &snapshot.portions) {
        most[portion.owner] = portion.bytes.max(most[portion.owner]);
    }
    let mut owners: Vec<_> =
        (0..names.len()).filter(|&it| names[it].path != OTHER_OWNERS).collect();
    owners.sort_by_key(|&owner| Reverse(most[owner]));
    owners.truncate(MAX_COUNTERS);

    let name = |path| format!("{} held by {}", space.label(), scope_name(path));
    let paths = owners.iter().map(|&owner| &*names[owner].path).chain([OTHER_OWNERS]);
    let mut counters: Vec<_> = paths.map(|path| (name(path), 0)).collect();
    for snapshot in snapshots {
        let held = |&owner: &usize| {
            snapshot.portions.iter().find(|it| it.owner == owner).map_or(0, |it| it.bytes)
        };
        let rest = owners.iter().map(held).fold(snapshot.bytes, u64::saturating_sub);
        for ((name, latest), bytes) in
            counters.iter_mut().zip(owners.iter().map(held).chain([rest]))
        {
            // A counter holds its value until the next.
            if std::mem::replace(latest, bytes) != bytes {
                track.counter(name, snapshot.at_ns, bytes)?;
            }
        }
    }
    Ok(())
}
