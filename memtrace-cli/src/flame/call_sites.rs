//! Gives a run's verdicts, and the owners of its peaks, the functions that allocated.

use std::cmp::Reverse;
use std::collections::HashMap;

use memtrace::summary::{Leak, Owner};
use memtrace_format::call_stacks::{CallSite, Share};
use memtrace_format::holdings::Holdings;

use super::binary::Search;
use super::moment::{Moments, Wanted, stands_for};
use super::profile::calls_of;
use super::symbols::{self, Call};
use super::trim::call_site;
use crate::run::Run;

/// For each owner.
const MAX_SITES: usize = 5;

/// Does nothing to a run that has no call stacks.
pub fn add(run: &mut Run, moments: &Moments) {
    let mut search = Search::default();
    search.set_start_of_run(run.start_unix_ms);
    let overview = &mut run.overview;
    for peak in &mut overview.peaks {
        let wanted = Wanted { resource: Some(peak.resource), device: peak.device.as_deref() };
        if let Ok(moment) = moments.peak(wanted) {
            Named::of(moment.holdings, &search).add_to(&mut peak.owners);
        }
    }
    for leak in overview.leaks.iter_mut().chain(&mut overview.kept) {
        let sites = sites_of(leak, moments, &search);
        leak.still_live.iter_mut().zip(sites).for_each(|(owner, sites)| owner.allocated_by = sites);
    }
}

/// For each owner, the sites that were still rising: it may hold much else besides its leak.
fn sites_of(leak: &Leak, moments: &Moments, search: &Search) -> Vec<Vec<CallSite>> {
    let Some(moment) = moments.of_leak(leak) else { return Vec::new() };
    let named = Named::of(moment.holdings, search);
    let midway_ns = leak.began_ns.saturating_add(leak.lasted_ns / 2);
    let sites = |label: &str| {
        named.sites(|owner, share| stands_for(label, owner) && share.rose_at_ns >= midway_ns)
    };
    leak.still_live.iter().map(|owner| sites(&owner.label())).collect()
}

/// Some holdings, with the calls at each of their addresses.
struct Named<'a>(&'a Holdings, Vec<Vec<Call>>);

impl<'a> Named<'a> {
    fn of(holdings: &'a Holdings, search: &Search) -> Self {
        Self(
            holdings,
            holdings
                .stacks
                .as_ref()
                .map(|stacks| symbols::name(stacks, search))
                .unwrap_or_default(),
        )
    }

    fn add_to(&self, owners: &mut [Owner]) {
        for owner in owners {
            owner.allocated_by = self.sites(|recorded, _| recorded.label() == owner.label());
        }
    }

    /// The largest sites of the shares that are `wanted`.
    fn sites(&self, wanted: impl Fn(&Owner, &Share) -> bool) -> Vec<CallSite> {
        let Self(Holdings { owners, stacks, .. }, names) = self;
        let mut sums = HashMap::<_, u64>::new();
        for share in stacks.iter().flat_map(|stacks| &stacks.shares) {
            if owners.get(share.owner).is_some_and(|owner| wanted(owner, share))
                && let Some(call) = call_site(&calls_of(share, names))
            {
                let sum = sums.entry((&call.name, &call.file, call.line)).or_default();
                *sum = sum.saturating_add(share.bytes);
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by_key(|&(site, bytes)| (Reverse(bytes), site));
        let site = |((function, file, line), bytes): ((&String, &Option<String>, _), _)| CallSite {
            function: function.clone(),
            file: file.as_deref().map(from_here),
            line,
            bytes,
        };
        sums.into_iter().take(MAX_SITES).map(site).collect()
    }
}

/// Debug information has whole paths, and a scope's own file is relative to its project.
fn from_here(file: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let inside = here.and_then(|here| std::path::Path::new(file).strip_prefix(here).ok());
    inside.map_or(file.into(), |path| path.to_string_lossy()).into_owned()
}
