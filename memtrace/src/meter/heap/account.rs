//! A scope's own heap figures, and lists of them that threads share.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::sync::{AtomicBool, AtomicI64, AtomicU64};

/// What a stretch of allocations and frees came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) net: i64,
    /// The highest that `net` stood, from its start at 0.
    pub(crate) peak: i64,
    pub(crate) allocs: u64,
}

impl Tally {
    pub(crate) const ZERO: Self = Self { net: 0, peak: 0, allocs: 0 };

    pub(crate) fn allocation(bytes: i64) -> Self {
        Self { net: bytes, peak: bytes, allocs: 1 }
    }

    pub(crate) fn free(bytes: i64) -> Self {
        Self { net: -bytes, ..Self::ZERO }
    }

    /// This stretch followed by `later`.
    #[inline]
    pub(crate) fn then(self, later: Self) -> Self {
        Self {
            net: self.net + later.net,
            peak: self.peak.max(self.net + later.peak),
            allocs: self.allocs + later.allocs,
        }
    }
}

/// A scope's tally, to which any thread can add.
///
/// The orderings are relaxed: the program's own joins and channels order a worker's additions
/// before the scope's end, and an addition that races with the end may fall on either side.
#[derive(Debug)]
pub(crate) struct Account {
    /// Unique, and higher for a newer account.
    number: u64,
    net: AtomicI64,
    peak: AtomicI64,
    allocs: AtomicU64,
    closed: AtomicBool,
}

impl Account {
    pub(crate) fn new(so_far: Tally) -> Arc<Self> {
        static OPENED: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Arc::new(Self {
            number: OPENED.fetch_add(1, Relaxed),
            net: AtomicI64::new(so_far.net),
            peak: AtomicI64::new(so_far.peak),
            allocs: AtomicU64::new(so_far.allocs),
            closed: AtomicBool::new(false),
        })
    }

    #[inline]
    pub(crate) fn add(&self, tally: Tally) {
        if self.is_closed() {
            return;
        }
        let high = self.net.fetch_add(tally.net, Relaxed) + tally.peak;
        if high > self.peak.load(Relaxed) {
            self.peak.fetch_max(high, Relaxed);
        }
        if tally.allocs > 0 {
            self.allocs.fetch_add(tally.allocs, Relaxed);
        }
    }

    pub(crate) fn close(&self) -> Tally {
        self.closed.store(true, Relaxed);
        let net = self.net.load(Relaxed);
        // A racing addition may have moved the net and not yet the peak.
        Tally { net, peak: self.peak.load(Relaxed).max(net), allocs: self.allocs.load(Relaxed) }
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}

/// An immutable set of accounts, newest first. Nested scopes share their tails, so a set costs
/// one link more than the set around it, and two sets are compared only until they meet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain(Option<Arc<Link>>);

#[derive(Debug)]
struct Link {
    account: Arc<Account>,
    rest: Chain,
}

impl Chain {
    /// This set and `account`.
    pub(crate) fn with(&self, account: &Arc<Account>) -> Self {
        match &self.0 {
            Some(newest) if newest.account.number >= account.number => {
                self.union(&Self::default().with(account))
            }
            _ => Self(Some(Arc::new(Link { account: Arc::clone(account), rest: self.clone() }))),
        }
    }

    /// The accounts in either set, once each.
    pub(crate) fn union(&self, other: &Self) -> Self {
        if other.without(self).next().is_none() {
            return self.clone();
        }
        if self.without(other).next().is_none() {
            return other.clone();
        }
        let mut accounts: Vec<_> = self.accounts().chain(other.without(self)).collect();
        accounts.sort_unstable_by_key(|account| account.number);
        Self::of(accounts)
    }

    /// The accounts that are still open. Work that hands itself on from scope to scope would
    /// otherwise carry every earlier one along.
    pub(crate) fn pruned(&self) -> Self {
        if !self.accounts().any(|account| account.is_closed()) {
            return self.clone();
        }
        let open: Vec<_> = self.accounts().filter(|account| !account.is_closed()).collect();
        Self::of(open.into_iter().rev())
    }

    /// The accounts in this set and not in `other`.
    pub(crate) fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Arc<Account>> {
        let (mut ours, mut theirs) = (self, other);
        std::iter::from_fn(move || {
            loop {
                let our = ours.0.as_ref()?;
                let order = match &theirs.0 {
                    Some(their) if Arc::ptr_eq(our, their) => return None,
                    Some(their) => our.account.number.cmp(&their.account.number),
                    None => Ordering::Greater,
                };
                if let (Ordering::Less | Ordering::Equal, Some(their)) = (order, &theirs.0) {
                    theirs = &their.rest;
                }
                if order != Ordering::Less {
                    ours = &our.rest;
                }
                if order == Ordering::Greater {
                    return Some(&our.account);
                }
            }
        })
    }

    fn accounts(&self) -> impl Iterator<Item = &Arc<Account>> {
        std::iter::successors(self.0.as_deref(), |link| link.rest.0.as_deref())
            .map(|link| &link.account)
    }

    fn of<'a>(oldest_first: impl IntoIterator<Item = &'a Arc<Account>>) -> Self {
        oldest_first.into_iter().fold(Self::default(), |chain, account| chain.with(account))
    }
}

impl Drop for Link {
    /// A loop, because a chain is as long as a recursion was deep.
    fn drop(&mut self) {
        let mut next = self.rest.0.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.rest.0.take();
        }
    }
}
