//! Streams, the work queued on them, and graph captures.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{mem, thread};

use super::graphs::{HostFunction, Node};
use crate::code::{self, Result};
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::thread::thread_id;

/// The capture mode that binds every thread.
pub const GLOBAL: u32 = 0;
/// The capture mode that binds no thread.
pub const RELAXED: u32 = 2;
/// The handle that names the legacy stream in any program. The null one may too.
pub const LEGACY: Handle = 1;
/// The handle by which each thread names its own stream.
pub const PER_THREAD: Handle = 2;

/// Queued work. When it is done, it is set to the time.
pub type Work = Arc<OnceLock<Instant>>;

pub fn wait_for(queued: &[Work]) {
    for work in queued {
        work.wait();
    }
}

pub fn is_legacy(handle: Handle) -> bool {
    handle < PER_THREAD
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StreamId {
    Legacy,
    PerThread(u64),
    Created(Handle),
}

impl StreamId {
    fn of(handle: Handle) -> Self {
        match handle {
            _ if is_legacy(handle) => Self::Legacy,
            PER_THREAD => Self::PerThread(thread_id()),
            _ => Self::Created(handle),
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// Whether the stream is independent of the legacy stream.
    pub non_blocking: bool,
    pub queued: Vec<Work>,
    pub capture: Option<Capture>,
}

impl Stream {
    /// Runs a function on a thread of its own after what is queued, or captures it.
    pub fn launch(&mut self, host: HostFunction) {
        if let Some(capture) = &mut self.capture {
            return capture.nodes.push(Node::Host(host));
        }
        let work = Work::default();
        let earlier = mem::replace(&mut self.queued, vec![work.clone()]);
        thread::spawn(move || {
            wait_for(&earlier);
            (host.function)(host.data);
            work.get_or_init(Instant::now);
        });
    }
}

pub struct Capture {
    pub thread: u64,
    pub mode: u32,
    pub ruined: bool,
    /// The graph that the program gave it to fill.
    pub graph: Option<Handle>,
    pub nodes: Vec<Node>,
}

impl Capture {
    /// Whether it forbids calls such as `cuMemAlloc` to the calling thread, which has this mode.
    pub fn binds_caller(&self, thread_mode: u32) -> bool {
        match (self.thread == thread_id(), thread_mode) {
            (true, RELAXED) => Quirk::RelaxedRefusedHere.is_on(),
            (false, RELAXED) => Quirk::RelaxedRefusedElsewhere.is_on(),
            (true, _) => self.mode != RELAXED,
            (false, _) => self.mode == GLOBAL && thread_mode == GLOBAL,
        }
    }
}

/// By context and stream.
#[derive(Default)]
pub struct Streams(BTreeMap<(Handle, StreamId), Stream>);

impl Streams {
    pub fn create(&mut self, context: Handle, handle: Handle, non_blocking: bool) {
        let stream = Stream { non_blocking, ..Stream::default() };
        self.0.insert((context, StreamId::Created(handle)), stream);
    }

    pub fn get(&mut self, context: Handle, handle: Handle) -> Result<&mut Stream> {
        let stream = match StreamId::of(handle) {
            id @ StreamId::Created(_) => {
                self.0.get_mut(&(context, id)).ok_or(code::INVALID_HANDLE)?
            }
            id => self.0.entry((context, id)).or_default(),
        };
        stream.queued.retain(|work| work.get().is_none());
        Ok(stream)
    }

    /// Destroys a stream, and with it any capture on it.
    pub fn destroy(&mut self, context: Handle, handle: Handle) -> Result {
        let key = (context, StreamId::Created(handle));
        let stream = self.0.remove(&key).ok_or(code::INVALID_HANDLE)?;
        // Its work goes on, and a wait for the context still covers it.
        self.0.entry((context, StreamId::Legacy)).or_default().queued.extend(stream.queued.clone());
        if stream.capture.is_some() && Quirk::DestroyKeepsCapture.is_on() {
            self.0.insert(key, stream);
        }
        Ok(())
    }

    pub fn destroy_all_in(&mut self, context: Handle) {
        self.0.retain(|&(owner, _), _| owner != context);
    }

    pub fn all_in(&mut self, context: Handle) -> impl Iterator<Item = (StreamId, &mut Stream)> {
        let keys = (context, StreamId::Legacy)..(context + 1, StreamId::Legacy);
        self.0.range_mut(keys).map(|(&(_, id), stream)| (id, stream))
    }

    /// The unfinished work on the streams of a context that `include` picks.
    pub fn work_in(&mut self, context: Handle, include: impl Fn(&Stream) -> bool) -> Vec<Work> {
        let streams = self.all_in(context).filter(|(_, stream)| include(stream));
        let queued = streams.flat_map(|(_, stream)| &stream.queued);
        queued.filter(|work| work.get().is_none()).cloned().collect()
    }

    /// The capture on a stream. A stream that was created is found from any context, or none.
    pub fn capture_on(&mut self, context: Handle, handle: Handle) -> Option<&mut Capture> {
        let wanted = StreamId::of(handle);
        let is_created = matches!(wanted, StreamId::Created(_));
        let mut streams = self.0.iter_mut();
        let found =
            streams.find(|((owner, id), _)| *id == wanted && (is_created || *owner == context));
        found?.1.capture.as_mut()
    }

    pub fn captures(&mut self) -> impl Iterator<Item = &mut Capture> {
        self.0.values_mut().filter_map(|stream| stream.capture.as_mut())
    }
}
