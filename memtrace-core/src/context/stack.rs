//! A thread's frames: the calls that it is inside, and their figures so far.
//!
//! Whatever the thread does counts toward every frame, but is added only to the top one, which
//! hands it down when it goes. So neither a scope nor a block costs more for being deep. Only
//! another thread's part has to be passed to each call that it concerns.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use triomphe::Arc;

use super::account::{Account, StackId};
use super::beacon::Beacon;
use super::counters;
use super::frame::{Frame, Parent, Shared, SiteId};
use super::owner::Owner;
use super::path::{Holder, Path};
use super::tally::{Tallies, Tally};

/// How often something was posted to a stack's accounts. Stacks that share a bell merely look in
/// vain now and then.
fn bell(stack: StackId) -> &'static AtomicU64 {
    const COUNT: usize = 64;
    static BELLS: [CachePadded<AtomicU64>; COUNT] =
        [const { CachePadded::new(AtomicU64::new(0)) }; COUNT];
    &BELLS[stack as usize % COUNT]
}

/// Posts one stretch to several accounts, and rings each home's bell after its last.
pub(super) struct Posting {
    tallies: Tallies,
    home: StackId,
}

impl Posting {
    #[inline]
    pub(super) fn of(tallies: Tallies) -> Self {
        Self { tallies, home: 0 }
    }

    pub(super) fn to(&mut self, account: &Account) {
        let home = account.post(self.tallies);
        if home != self.home {
            self.ring();
            self.home = home;
        }
    }

    #[inline]
    fn ring(&self) {
        if self.home != 0 {
            bell(self.home).fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Posting {
    #[inline]
    fn drop(&mut self) {
        self.ring();
    }
}

#[derive(Debug)]
pub(super) struct Stack {
    /// 0 until the thread's first frame.
    id: StackId,
    frames: Vec<Frame>,
    /// The height of the frame that new calls open in. Frames above it have outlived their parent:
    /// their guards were forgotten, or will be dropped out of order. They go on measuring, but are
    /// in no later path.
    current: usize,
    /// The open calls that this thread counts toward and is not the home of, in the order of the
    /// frames that brought them.
    guests: Vec<Arc<Account>>,
    /// What the guests have yet to be told.
    unposted: Tallies,
    rings_heard: u64,
    beacon: Option<Beacon>,
}

/// A frame that has left the stack.
pub(super) struct Removed {
    pub(super) tallies: Tallies,
    pub(super) account: Option<Arc<Account>>,
}

impl Stack {
    pub(super) const fn new() -> Self {
        Self {
            id: 0,
            frames: Vec::new(),
            current: 0,
            guests: Vec::new(),
            unposted: Tallies::ZERO,
            rings_heard: 0,
            beacon: None,
        }
    }

    #[inline]
    pub(super) fn id(&self) -> Option<StackId> {
        (self.id != 0).then_some(self.id)
    }

    pub(super) fn assign_id(&mut self) {
        static STACKS: AtomicU64 = AtomicU64::new(0);
        (self.id, self.beacon) = (STACKS.fetch_add(1, Relaxed) + 1, Some(Beacon::new()));
    }

    /// Tells other threads of the top frame.
    #[inline(always)]
    fn show_top(&self) {
        if let Some(beacon) = &self.beacon {
            beacon.show(self.top().map(|call| call.path.holder()));
        }
    }

    /// The call that a new one would open in.
    #[inline]
    pub(super) fn current(&self) -> Option<&Parent> {
        Some(&self.frames.get(self.current.wrapping_sub(1))?.call)
    }

    /// The call whose path a new block would have.
    #[inline]
    pub(super) fn top(&self) -> Option<&Parent> {
        Some(&self.frames.last()?.call)
    }

    /// Pushes a call of this thread's, which becomes current.
    #[inline(always)]
    pub(super) fn push(&mut self, key: u64, call: Parent) {
        self.add_small_blocks();
        let opened_in = std::mem::replace(&mut self.current, self.frames.len() + 1);
        // Unlike `push`, this makes room before it builds the frame.
        self.frames.extend(std::iter::once_with(|| Frame {
            key,
            call,
            opened_in,
            unsettled: Tallies::ZERO,
            shared: None,
        }));
        self.show_top();
    }

    /// [`push`](Self::push) for a call with no fields of its own. `None` if the stack has to grow,
    /// which this leaves out so that the frame can be written straight to its place.
    #[inline(always)]
    pub(super) fn push_plain(
        &mut self,
        id: u64,
        holder: &'static Holder,
        site: SiteId,
    ) -> Option<()> {
        self.add_small_blocks();
        if self.frames.len() == self.frames.capacity() {
            return None;
        }
        let fields = self.current().and_then(|outer| outer.fields.clone());
        let opened_in = std::mem::replace(&mut self.current, self.frames.len() + 1);
        let path = Path::interned(holder);
        let call = Parent { id, path, site, is_muted: false, may_be_polled: false, fields };
        self.frames.push(Frame {
            key: id,
            call,
            opened_in,
            unsettled: Tallies::ZERO,
            shared: None,
        });
        self.show_top();
        Some(())
    }

    /// Pushes the thread's part in `calls`, and makes it the home of `account` among them.
    pub(super) fn join(
        &mut self,
        key: u64,
        call: Parent,
        calls: &Owner,
        account: Option<&Arc<Account>>,
    ) {
        self.catch_up();
        // A thread that has entered a future's handle, and then polls the future, counts once.
        let account = account.filter(|account| !self.counts_toward(account)).cloned();
        let mut shared = Shared { joined: Some(calls.clone()), account, ..Shared::default() };
        if let Some(account) = &shared.account {
            account.set_home(self.id);
            shared.settled = account.collect();
        }
        shared.guests = self.admit_guests(calls);
        // A future that is polled where it began still has the right owner.
        let is_in_place = |below: &Frame| below.owner().is_some_and(|owner| calls.extends(owner));
        if shared.account.is_some() && self.frames.last().is_none_or(is_in_place) {
            calls.set_covered_by(self.id);
            shared.owner = Some(calls.clone());
        }
        let opened_in = std::mem::replace(&mut self.current, self.frames.len() + 1);
        let shared = Some(shared);
        self.frames.push(Frame { key, call, opened_in, unsettled: Tallies::ZERO, shared });
        self.show_top();
    }

    /// Makes guests of those of `calls` that the thread does not count toward yet, and counts them.
    fn admit_guests(&mut self, calls: &Owner) -> usize {
        let known = self.guests.len();
        calls.for_each_account(self.id(), |account| {
            if account.home() != self.id && !is_among(account, &self.guests[..known]) {
                self.guests.push(Arc::clone(account));
            }
        });
        self.guests.len() - known
    }

    fn counts_toward(&self, account: &Arc<Account>) -> bool {
        account.home() == self.id || is_among(account, &self.guests)
    }

    /// Pops the top frame if it has this key and nothing but the heap's small blocks has touched it.
    #[inline(always)]
    pub(super) fn pop_plain(&mut self, key: u64) -> Option<Tally> {
        let height = self.frames.len();
        let top = self.frames.last()?;
        let is_plain = top.shared.is_none() && top.unsettled.vram == Tally::ZERO;
        if top.key != key || !is_plain || self.current != height {
            return None;
        }
        self.add_small_blocks();
        let (top, below) = self.frames.split_last_mut()?;
        let heap = top.unsettled.heap;
        if let Some(Frame { unsettled, .. }) = below.last_mut() {
            unsettled.heap = unsettled.heap.then(heap);
        }
        self.current = top.opened_in;
        if top.call.owns_memory() {
            self.frames.truncate(height - 1);
        } else {
            // The general drop is not inlined, and would find nothing to do.
            std::mem::forget(self.frames.pop());
        }
        self.show_top();
        Some(heap)
    }

    pub(super) fn index_of(&self, key: u64) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.key == key)
    }

    pub(super) fn call_at(&self, index: usize) -> &Parent {
        &self.frames[index].call
    }

    /// Takes a frame off the stack, wherever it stands.
    pub(super) fn remove(&mut self, index: usize) -> Removed {
        self.catch_up();
        let kept_guests: usize = self.frames[index..].iter().map(Frame::guests).sum();
        self.guests.truncate(self.guests.len() - kept_guests);
        self.leave_the_current_path(index);

        let Frame { unsettled, shared, .. } = self.frames.remove(index);
        let Shared { settled, account, owner, .. } = shared.unwrap_or_default();
        owner.inspect(|owner| owner.set_covered_by(0));
        account.as_ref().inspect(|account| account.set_home(0));
        let (below, above) = self.frames.split_at_mut(index);
        if let Some(below) = below.last_mut() {
            below.unsettled.append(unsettled);
        }
        let tallies =
            above.iter().fold(settled.then(unsettled), |sum, frame| sum.then(frame.unsettled));
        self.renew_from(index);
        self.show_top();
        Removed { tallies, account }
    }

    /// If the frame at `index` is current or around the current one, makes its parent current.
    fn leave_the_current_path(&mut self, index: usize) {
        let mut height = self.current;
        while height > index + 1 {
            height = self.frames[height - 1].opened_in;
        }
        if height == index + 1 {
            self.current = self.frames[index].opened_in;
        }
        let lowered = |height: usize| height - usize::from(height > index);
        self.current = lowered(self.current);
        self.frames[index..]
            .iter_mut()
            .for_each(|frame| frame.opened_in = lowered(frame.opened_in));
    }

    /// Forgets what the frames from `index` up knew of those below, one of which has gone.
    fn renew_from(&mut self, index: usize) {
        for shared in self.frames[index..].iter_mut().filter_map(|frame| frame.shared.as_mut()) {
            shared.owner.take().inspect(|owner| owner.set_covered_by(0));
        }
        for index in index..self.frames.len() {
            if let Some(mut shared) = self.frames[index].shared.take() {
                shared.guests = shared.joined.as_ref().map_or(0, |calls| self.admit_guests(calls));
                self.frames[index].shared = Some(shared);
            }
        }
    }

    /// Brings the stack and its guests up to date with one another and with the thread's counters.
    #[inline]
    pub fn catch_up(&mut self) {
        self.count(Tallies::ZERO);
    }

    /// Counts something that the thread has just done toward every call that it is in.
    #[inline]
    pub(super) fn count(&mut self, tallies: Tallies) {
        let rings = bell(self.id).load(Relaxed);
        if rings != self.rings_heard {
            self.rings_heard = rings;
            self.collect_posts();
        }
        let tallies = Tallies::of_heap(counters::take_tally()).then(tallies);
        if let Some(top) = self.frames.last_mut() {
            top.unsettled.append(tallies);
        }
        if !self.guests.is_empty() {
            self.post_to_guests(tallies);
        }
    }

    #[inline(always)]
    fn add_small_blocks(&mut self) {
        if counters::has_tally() {
            let tally = counters::take_tally();
            if let Some(Frame { unsettled, .. }) = self.frames.last_mut() {
                unsettled.heap = unsettled.heap.then(tally);
            }
            if !self.guests.is_empty() {
                self.unposted.heap = self.unposted.heap.then(tally);
            }
        }
    }

    #[inline(never)]
    fn post_to_guests(&mut self, latest: Tallies) {
        let tallies = std::mem::take(&mut self.unposted).then(latest);
        if tallies != Tallies::ZERO {
            let mut posting = Posting::of(tallies);
            self.guests.iter().filter(|guest| guest.is_open()).for_each(|guest| posting.to(guest));
        }
    }

    /// Settles every frame, and then adds what other threads have posted to it.
    #[inline(never)]
    fn collect_posts(&mut self) {
        let mut above = Tallies::ZERO;
        for frame in self.frames.iter_mut().rev() {
            above = std::mem::take(&mut frame.unsettled).then(above);
            let Shared { settled, account, .. } = frame.shared.get_or_insert_default();
            settled.append(above);
            account.as_ref().inspect(|account| settled.append(account.collect()));
        }
    }

    /// Counts a free toward the calls that were open around the allocation and that this thread is
    /// not in. Those that it is in hear of it through [`count`](Self::count).
    #[inline]
    pub(super) fn post_to_the_rest(&self, owner: &Owner, free: Tallies) {
        let mut posting = Posting::of(free);
        owner.for_each_account(self.id(), |account| {
            if !self.counts_toward(account) {
                posting.to(account);
            }
        });
    }

    /// Like [`post_to_the_rest`](Self::post_to_the_rest), for a sampled block that stands for
    /// `bytes` of small ones.
    pub(super) fn post_sampled_free(stack: Option<&Self>, owner: &Owner, bytes: u64) {
        owner.for_each_account(stack.and_then(Self::id), |account| {
            if !stack.is_some_and(|stack| stack.counts_toward(account))
                && let Some(free) = account.weigh_sampled_free(bytes)
            {
                Posting::of(free).to(account);
            }
        });
    }

    /// The owner of a block that is allocated now. `None` outside scopes, and if memory has run out.
    #[inline]
    pub(super) fn owner(&mut self) -> Option<Owner> {
        let known = self.frames.last()?.owner().cloned();
        known.or_else(|| self.owner_at(self.frames.len() - 1))
    }

    /// The frame at `index` and all below it. Each frame's is made once, from the one below.
    #[inline(never)]
    pub(super) fn owner_at(&mut self, index: usize) -> Option<Owner> {
        let known = self.frames[..=index].iter().rposition(|frame| frame.owner().is_some());
        let mut owner = known.and_then(|known| self.frames[known].owner()).cloned();
        let first = known.map_or(0, |known| known + 1);
        let later_guests: usize = self.frames[first..].iter().map(Frame::guests).sum();
        let mut guests = self.guests[self.guests.len() - later_guests..].iter();

        for frame in &mut self.frames[first..=index] {
            let (holder, shared) = (frame.call.path.holder(), frame.shared.get_or_insert_default());
            if shared.account.is_none() && shared.joined.is_none() {
                let account = Arc::try_new(Account::default()).ok()?;
                account.set_home(self.id);
                shared.account = Some(account);
            }
            let mut below = owner.unwrap_or_default();
            for guest in guests.by_ref().take(shared.guests).filter(|guest| guest.is_open()) {
                below = below.extended(holder, Some(Arc::clone(guest)))?;
            }
            let own = below.extended(holder, shared.account.clone())?;
            own.set_covered_by(self.id);
            shared.owner = Some(own.clone());
            owner = Some(own);
        }
        owner
    }

    /// Takes every frame off, at the thread's exit.
    pub(super) fn clear(&mut self) {
        while let Some(top) = self.frames.len().checked_sub(1) {
            self.remove(top);
        }
        *self = Self::new();
    }
}

fn is_among(account: &Arc<Account>, accounts: &[Arc<Account>]) -> bool {
    accounts.iter().any(|other| Arc::ptr_eq(other, account))
}
