//! Whom a block is charged to: a path, and the calls that were open around its allocation.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use triomphe::Arc;

use super::account::{Account, StackId};
use super::path::{Holder, OUTSIDE};
use crate::base::sync::Lock;

/// A list of accounts, innermost first, under a holder. Nested calls share their tails, so an owner
/// costs one link more than the one around it. The default is the owner of blocks outside scopes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owner(Option<Arc<Link>>);

#[derive(Debug)]
struct Link {
    holder: &'static Holder,
    account: Option<Arc<Account>>,
    /// Walks splice out closed calls. Work that hands itself on from scope to scope would otherwise
    /// carry every earlier one along, and each free after a deep recursion would pass all its levels.
    rest: Lock<Owner>,
    /// A stack that counts toward every open account from here on. Its walks stop here.
    covered_by: AtomicU64,
}

impl Owner {
    /// This owner's calls and `account`, under `holder`. `None` if memory has run out.
    pub(super) fn extended(
        &self,
        holder: &'static Holder,
        account: Option<Arc<Account>>,
    ) -> Option<Self> {
        let link =
            Link { holder, account, rest: Lock::new(self.clone()), covered_by: AtomicU64::new(0) };
        Some(Self(Some(Arc::try_new(link).ok()?)))
    }

    /// The owner of a block outside scopes. It is the default if memory has run out.
    pub(super) fn without_calls(holder: &'static Holder) -> Self {
        Self::default().under(holder).unwrap_or_default()
    }

    /// This owner's calls under another holder. `None` if memory has run out.
    pub(super) fn under(&self, holder: &'static Holder) -> Option<Self> {
        self.extended(holder, None)
    }

    /// The holder of the block's path.
    #[inline]
    pub(crate) fn holder(&self) -> &'static Holder {
        self.holder_in_ledger().of_path()
    }

    /// Where the block's bytes stand in the ledger: under its call stack, if it has one.
    #[inline]
    pub(crate) fn holder_in_ledger(&self) -> &'static Holder {
        self.0.as_ref().map_or(&OUTSIDE, |link| link.holder)
    }

    /// Says which stack covers this owner, or with 0 that none does.
    #[inline]
    pub(super) fn set_covered_by(&self, stack: StackId) {
        if let Some(link) = &self.0 {
            link.covered_by.store(stack, Relaxed);
        }
    }

    /// Whether this is `outer` and one link more.
    pub(super) fn extends(&self, outer: &Self) -> bool {
        let address = |owner: &Self| owner.0.as_ref().map(Arc::as_ptr);
        self.0.as_ref().is_some_and(|link| address(&link.rest.lock()) == address(outer))
    }

    /// Shows `visit` the open accounts, but not those from the first link that `stack` covers.
    #[inline]
    pub(super) fn for_each_account(
        &self,
        stack: Option<StackId>,
        mut visit: impl FnMut(&Arc<Account>),
    ) {
        let mut step = |link: &Link| {
            if Some(link.covered_by.load(Relaxed)) == stack {
                return None;
            }
            link.open_account().map(&mut visit);
            link.next()
        };
        let mut next = self.0.as_deref().and_then(&mut step);
        while let Some(link) = next {
            next = step(&link);
        }
    }
}

impl Link {
    #[inline]
    fn open_account(&self) -> Option<&Arc<Account>> {
        self.account.as_ref().filter(|account| account.is_open())
    }

    /// The next link. If that is closed, later walks skip it, which halves each run of closed links
    /// that a walk passes. Locks are only ever taken in the list's order.
    fn next(&self) -> Option<Arc<Self>> {
        let mut rest = self.rest.lock();
        let next = rest.0.clone()?;
        if next.open_account().is_none() {
            *rest = next.rest.lock().clone();
        }
        Some(next)
    }
}

impl Drop for Link {
    /// A loop, because a list is as long as a recursion was deep.
    fn drop(&mut self) {
        let mut next = self.rest.get_mut().and_then(|rest| rest.0.take());
        while let Some(mut link) = next.and_then(Arc::into_unique) {
            next = link.rest.get_mut().and_then(|rest| rest.0.take());
        }
    }
}
