//! One probe for each device, over the sessions that are tracked there.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use memtrace::{Probe, ProbeError, Reading};
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{Session, SharedSessionInner};
use ort::{Error, Result};

use crate::arena::Arena;

/// Adds a session's CPU arena to the device `cpu:ort`, in every scope that opens from now on.
///
/// The arena is part of the resident set, whose growth then gets no verdict as far as the arena
/// explains it.
///
/// # Errors
///
/// When the session's CPU arena is turned off.
pub fn track_cpu_arena(session: &Session) -> Result<()> {
    track(session, "cpu:ort", AllocationDevice::CPU, 0)
}

/// Adds a session's arena on a CUDA device to `cuda:N`, in every scope that opens from now on.
///
/// The arenas take the place of memtrace's own reading of that card, so track every session there.
///
/// # Errors
///
/// When the session does not run on that device.
pub fn track_cuda_arena(session: &Session, ordinal: usize) -> Result<()> {
    let name = format!("cuda:{ordinal}");
    let id = ordinal.try_into().map_err(|_| Error::new(format!("there is no {name}")))?;
    track(session, &name, AllocationDevice::CUDA, id)
}

fn track(session: &Session, name: &str, kind: AllocationDevice<'_>, id: i16) -> Result<()> {
    static PROBES: Mutex<Vec<ArenaProbe>> = Mutex::new(Vec::new());

    let session = session.inner();
    let device = MemoryInfo::new(kind, id.into(), AllocatorType::Device, MemoryType::Default)?;
    Arena::of(&session, &device).and_then(|arena| arena.usage()).map_err(|error| {
        Error::new_with_code(error.code(), format!("cannot track an arena for {name}: {error}"))
    })?;

    let mut probes = lock(&PROBES);
    if let Some(probe) = probes.iter().find(|probe| probe.name == name) {
        probe.add(&session);
    } else {
        let probe = ArenaProbe { name: name.to_owned(), device, sessions: Arc::default() };
        probe.add(&session);
        memtrace::register_probe(probe.clone());
        probes.push(probe);
    }
    Ok(())
}

#[derive(Clone)]
struct ArenaProbe {
    name: String,
    device: MemoryInfo<'static>,
    /// Weak, and with no handle on their arenas, so that dropping a session still frees its memory.
    sessions: Arc<Mutex<Vec<Weak<SharedSessionInner>>>>,
}

impl ArenaProbe {
    fn add(&self, session: &Arc<SharedSessionInner>) {
        let session = Arc::downgrade(session);
        let mut sessions = lock(&self.sessions);
        sessions.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&session));
        sessions.push(session);
    }
}

impl Probe for ArenaProbe {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let sessions: Vec<_> = lock(&self.sessions).iter().filter_map(Weak::upgrade).collect();
        let (mut in_use, mut reserved, mut most) = (0, 0, None);
        // Sessions that use the environment's allocators share an arena.
        let mut counted = Vec::new();
        for session in &sessions {
            let arena = Arena::of(session, &self.device)?;
            let id = arena.id()?;
            if !counted.contains(&id) {
                counted.push(id);
                let usage = arena.usage()?;
                in_use += usage.in_use;
                reserved += usage.reserved;
                // Several arenas need not have been at their highest together.
                most = usage.most.filter(|_| counted.len() == 1);
            }
        }
        let reading = Reading::new(in_use).with_reserved(reserved);
        Ok(most.map_or(reading, |bytes| reading.with_all_time_peak(bytes)))
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
