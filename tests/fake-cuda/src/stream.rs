//! Streams, the work queued on them, and graph captures.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::code::{self, Result};
use crate::driver::{Driver, Handle, thread_id};
use crate::settings::Quirk;

/// The capture mode in which a thread may make any call.
pub const RELAXED: u32 = 2;

/// Queued work. It is set when the work is done.
pub type Work = Arc<OnceLock<()>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StreamId {
    Legacy,
    PerThread(u64),
    Created(Handle),
}

#[derive(Default)]
pub struct Stream {
    /// Whether the stream is independent of the legacy stream.
    pub non_blocking: bool,
    pub queued: Vec<Work>,
    pub capture: Option<Capture>,
}

pub struct Capture {
    pub thread: u64,
    pub ruined: bool,
}

#[derive(Default)]
pub struct Streams {
    /// By context and stream.
    by_id: BTreeMap<(Handle, StreamId), Stream>,
    /// The work that each event comes after.
    pub events: BTreeMap<Handle, Vec<Work>>,
    handles_given: Handle,
}

impl Streams {
    pub fn new_handle(&mut self) -> Handle {
        self.handles_given += 1;
        0x10_0000 + self.handles_given
    }

    pub fn create(&mut self, context: Handle, non_blocking: bool) -> Handle {
        let handle = self.new_handle();
        let stream = Stream { non_blocking, ..Stream::default() };
        self.by_id.insert((context, StreamId::Created(handle)), stream);
        handle
    }

    pub fn destroy(&mut self, context: Handle, handle: Handle) -> Result {
        let stream = self.by_id.remove(&(context, StreamId::Created(handle)));
        let queued = stream.ok_or(code::INVALID_HANDLE)?.queued;
        // Its work goes on, and a sync of the context still waits for it.
        self.by_id.entry((context, StreamId::Legacy)).or_default().queued.extend(queued);
        Ok(())
    }

    pub fn destroy_all_in(&mut self, context: Handle) {
        self.by_id.retain(|&(owner, _), _| owner != context);
    }

    pub fn all_in(&mut self, context: Handle) -> impl Iterator<Item = (StreamId, &mut Stream)> {
        let streams = self.by_id.iter_mut().filter(move |((owner, _), _)| *owner == context);
        streams.map(|(&(_, id), stream)| (id, stream))
    }
}

pub fn is_legacy(handle: Handle) -> bool {
    handle <= 1
}

impl Driver {
    /// A stream of the current context.
    pub fn stream(&mut self, handle: Handle) -> Result<&mut Stream> {
        let (context, _) = self.current()?;
        let streams = &mut self.streams.by_id;
        let stream = match handle {
            0 | 1 => streams.entry((context, StreamId::Legacy)).or_default(),
            2 => streams.entry((context, StreamId::PerThread(thread_id()))).or_default(),
            _ => streams
                .get_mut(&(context, StreamId::Created(handle)))
                .ok_or(code::INVALID_HANDLE)?,
        };
        stream.queued.retain(|work| work.get().is_none());
        Ok(stream)
    }

    /// Guards a call that only a thread in relaxed mode may make while anything captures.
    pub fn refuse_during_capture(&mut self) -> Result {
        let relaxed = self.thread().capture_mode == RELAXED;
        let mut refused = false;
        for capture in self.streams.by_id.values_mut().filter_map(|it| it.capture.as_mut()) {
            let quirk = if capture.thread == thread_id() {
                Quirk::RelaxedRefusedHere
            } else {
                Quirk::RelaxedRefusedElsewhere
            };
            if !relaxed || self.settings.has(quirk) {
                capture.ruined = true;
                refused = true;
            }
        }
        if refused {
            self.broke("strict-call-during-capture");
            return Err(code::STREAM_CAPTURE_UNSUPPORTED);
        }
        Ok(())
    }

    /// The work that a sync of the current context waits for. From any thread and in any mode,
    /// it ruins every capture in the context.
    pub fn work_in_context(&mut self) -> Result<Vec<Work>> {
        let (context, _) = self.current()?;
        let (mut work, mut ruined) = (Vec::new(), false);
        for (_, stream) in self.streams.all_in(context) {
            work.extend(stream.queued.iter().cloned());
            if let Some(capture) = &mut stream.capture {
                capture.ruined = true;
                ruined = true;
            }
        }
        if ruined {
            self.broke("sync-during-capture");
            if !self.settings.has(Quirk::SyncRuinsSilently) {
                return Err(code::STREAM_CAPTURE_UNSUPPORTED);
            }
        }
        Ok(work)
    }

    /// Fails, harmlessly, while a stream that the legacy stream would wait for captures.
    pub fn probe_legacy_stream(&mut self) -> Result {
        let (context, _) = self.current()?;
        for (id, stream) in self.streams.all_in(context) {
            let per_thread = matches!(id, StreamId::PerThread(_));
            let hidden = stream.non_blocking
                || self.settings.has(Quirk::LegacyBlind)
                || per_thread && self.settings.has(Quirk::LegacyBlindToPerThread);
            if let (Some(capture), false) = (&mut stream.capture, hidden) {
                capture.ruined |= self.settings.has(Quirk::LegacyRuinsCapture);
                return Err(code::STREAM_CAPTURE_IMPLICIT);
            }
        }
        Ok(())
    }
}
