//! Events.

use std::collections::BTreeMap;
use std::time::Instant;

use super::contexts::Context;
use super::streams::Work;
use crate::handle::Handle;

pub struct Event {
    pub context: Context,
    pub has_timing: bool,
    pub recorded_at: Option<Instant>,
    /// The work that it comes after.
    pub after: Vec<Work>,
}

impl Event {
    pub fn record(&mut self, after: Vec<Work>) {
        self.recorded_at = Some(Instant::now());
        self.after = after;
    }

    pub fn is_reached(&self) -> bool {
        self.after.iter().all(|work| work.get().is_some())
    }

    /// When the device got to it, if it was recorded and has been reached.
    pub fn reached_at(&self) -> Option<Instant> {
        self.after.iter().try_fold(self.recorded_at?, |latest, work| Some(latest.max(*work.get()?)))
    }
}

/// By handle. An event stays here after its context has ended, so that a use of it is noticed.
#[derive(Default)]
pub struct Events(pub BTreeMap<Handle, Event>);

impl Events {
    /// How many have been neither destroyed nor lost with their context.
    pub fn live(&self) -> u64 {
        let is_live = |it: &&Event| Context::with_handle(it.context.handle) == Some(it.context);
        self.0.values().filter(is_live).count() as u64
    }
}
