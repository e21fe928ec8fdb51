//! One space divided among its largest owners at one moment.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::past::{Basis, Name, Ownership, Portion, Snapshot};
use memtrace_analysis::text::part_name;
use memtrace_format::holdings::{Holdings, MEMTRACE, own_bytes};
use memtrace_format::host::RssParts;
use memtrace_format::space::SpaceId;

/// The owners that a moment names. What they leave of its level is the smaller ones'.
const MAX_OWNERS: usize = 16;

/// A [`Snapshot`] that holds its owners' names, so that a name lasts only as long as a moment
/// needs it, however many a run makes up.
#[derive(Debug)]
pub(super) struct Division {
    pub(super) at_ns: u64,
    pub(super) bytes: u64,
    pub(super) basis: Basis,
    pub(super) portions: Vec<Portion<Arc<Name>>>,
}

impl Division {
    pub(super) fn new(
        at_ns: u64,
        bytes: u64,
        basis: Basis,
        portions: impl Iterator<Item = Portion<Arc<Name>>>,
    ) -> Self {
        let mut portions: Vec<_> = portions.filter(|portion| portion.bytes > 0).collect();
        portions.sort_by_key(|portion| Reverse(portion.bytes));
        portions.truncate(MAX_OWNERS);
        Self { at_ns, bytes, basis, portions }
    }

    /// Like the line of levels, it leaves out memtrace's own memory. It shares the names that it can with an `earlier` one.
    pub(super) fn of(
        holdings: &Holdings,
        at_ns: u64,
        basis: Basis,
        earlier: Option<&Self>,
    ) -> Self {
        let known = earlier.map_or(&[][..], |earlier| &earlier.portions);
        let portions =
            holdings.owners.iter().filter(|it| it.path != MEMTRACE).take(MAX_OWNERS).map(|owner| {
                let name = known.iter().map(|it| &it.owner).find(|name| name.path == owner.label());
                let name = name.cloned().unwrap_or_else(|| {
                    Arc::new(Name::new(&owner.label(), owner.file.as_deref().zip(owner.line)))
                });
                Portion { owner: name, bytes: owner.bytes, estimated: owner.estimated }
            });
        Self::new(
            at_ns,
            holdings.bytes.saturating_sub(own_bytes(&holdings.owners)),
            basis,
            portions,
        )
    }

    /// The resident set, whose parts stand for its owners.
    pub(super) fn of_parts(parts: &RssParts, at_ns: u64, basis: Basis) -> Self {
        let portion = |(part, bytes)| {
            let name = Name::new(part_name(part, parts.heap.is_some()), None);
            Portion { owner: Arc::new(name), bytes, estimated: false }
        };
        Self::new(at_ns, parts.total(), basis, parts.each().map(portion))
    }

    /// The moments of a list. An owner whose number the list lacks is left out.
    pub(super) fn all_in(ownership: &Ownership) -> impl Iterator<Item = Self> {
        let names: Vec<_> = ownership.names.iter().cloned().map(Arc::new).collect();
        ownership.snapshots.iter().map(move |snapshot| {
            let portions = snapshot.portions.iter().filter_map(|it| {
                let owner = Arc::clone(names.get(it.owner)?);
                Some(Portion { owner, bytes: it.bytes, estimated: it.estimated })
            });
            Self::new(snapshot.at_ns, snapshot.bytes, snapshot.basis, portions)
        })
    }
}

/// Lists moments, each under the time that comes with it, and numbers their owners.
pub(super) fn listed(space: SpaceId, moments: &[(u64, &Division)]) -> Ownership {
    let (mut names, mut numbers) = (Vec::<Name>::new(), HashMap::new());
    let mut snapshots = Vec::new();
    for &(at_ns, Division { bytes, basis, portions, .. }) in moments {
        let mut numbered = Vec::new();
        for Portion { owner: name, bytes, estimated } in portions {
            let owner = *numbers.entry(&*name.path).or_insert_with(|| {
                names.push(Name::clone(name));
                names.len() - 1
            });
            // A scope's line is on record only once a call of it has ended.
            if names[owner].source.is_none() {
                names[owner].source.clone_from(&name.source);
            }
            numbered.push(Portion { owner, bytes: *bytes, estimated: *estimated });
        }
        snapshots.push(Snapshot { at_ns, bytes: *bytes, basis: *basis, portions: numbered });
    }
    Ownership { space, names, snapshots }
}
