//! Streams, events, syncs and captures.

use std::thread;

use super::{Out, call, put, to_code, when_initialised};
use crate::code::{self, Code, Result};
use crate::driver::{self, Driver, Handle, thread_id};
use crate::settings::Quirk;
use crate::stream::{Capture, RELAXED, Work, is_legacy};

const NON_BLOCKING: u32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    call("cuStreamCreate", |driver| {
        let (context, _) = driver.current()?;
        put(stream, driver.streams.create(context, flags & NON_BLOCKING != 0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    call("cuStreamDestroy_v2", |driver| {
        let (context, _) = driver.current()?;
        driver.streams.destroy(context, stream)
    })
}

/// The only work that takes time here. It runs on a thread of its own, after what is queued.
#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: extern "C" fn(usize),
    data: usize,
) -> Code {
    call("cuLaunchHostFunc", |driver| {
        let (_, device) = driver.current()?;
        if driver.settings.has(Quirk::UsedLags) {
            let pool = driver.memory.current_pool(device);
            pool.stale_used = Some(pool.used);
        }
        let stream = driver.stream(stream)?;
        if stream.capture.is_none() {
            let work = Work::default();
            let earlier = std::mem::replace(&mut stream.queued, vec![work.clone()]);
            thread::spawn(move || {
                wait_for(&earlier);
                work.get_or_init(|| function(data));
            });
        }
        Ok(())
    })
}

fn wait_for(queued: &[Work]) {
    for work in queued {
        work.wait();
    }
}

/// Waits, without the lock, for the work that `select` picks.
fn synchronize(name: &'static str, select: impl FnOnce(&mut Driver) -> Result<Vec<Work>>) -> Code {
    let begun = when_initialised(name, |driver| {
        let (_, device) = driver.current()?;
        driver.count(&format!("syncs.{device}"));
        let work = select(driver)?;
        Ok((device, if driver.settings.has(Quirk::SyncReturnsEarly) { Vec::new() } else { work }))
    });
    to_code(begun.map(|(device, work)| {
        wait_for(&work);
        driver::lock().settle_pools(device);
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Code {
    synchronize("cuCtxSynchronize", Driver::work_in_context)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    synchronize("cuStreamSynchronize", |driver| {
        let stream = driver.stream(stream)?;
        let Some(capture) = &mut stream.capture else { return Ok(stream.queued.clone()) };
        capture.ruined = true;
        driver.broke("sync-during-capture");
        Err(code::STREAM_CAPTURE_UNSUPPORTED)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, _flags: u32) -> Code {
    call("cuEventCreate", |driver| {
        driver.current()?;
        let handle = driver.streams.new_handle();
        driver.streams.events.insert(handle, Vec::new());
        put(event, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    call("cuEventRecord", |driver| {
        let queued = driver.stream(stream)?.queued.clone();
        *driver.streams.events.get_mut(&event).ok_or(code::INVALID_HANDLE)? = queued;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Code {
    call("cuStreamWaitEvent", |driver| {
        let earlier = driver.streams.events.get(&event).ok_or(code::INVALID_HANDLE)?.clone();
        driver.stream(stream)?.queued.extend(earlier);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    call("cuEventDestroy_v2", |driver| {
        driver.streams.events.remove(&event).map(drop).ok_or(code::INVALID_HANDLE)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) -> Code {
    call("cuThreadExchangeStreamCaptureMode", |driver| {
        let mode = mode.filter(|mode| **mode <= RELAXED).ok_or(code::INVALID_VALUE)?;
        std::mem::swap(mode, &mut driver.thread().capture_mode);
        Ok(())
    })
}

/// Every capture is as strict as one in global mode.
#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, _mode: u32) -> Code {
    call("cuStreamBeginCapture_v2", |driver| match &mut driver.stream(stream)?.capture {
        _ if is_legacy(stream) => Err(code::STREAM_CAPTURE_UNSUPPORTED),
        Some(_) => Err(code::ILLEGAL_STATE),
        capture => {
            *capture = Some(Capture { thread: thread_id(), ruined: false });
            Ok(())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Code {
    call("cuStreamIsCapturing", |driver| {
        if is_legacy(stream) {
            driver.probe_legacy_stream()?;
        }
        match driver.stream(stream)?.capture {
            None => put(status, 0),
            Some(Capture { ruined: false, .. }) => put(status, 1),
            Some(Capture { ruined: true, .. }) => put(status, 2),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Code {
    call("cuStreamEndCapture", |driver| {
        if driver.stream(stream)?.capture.take().ok_or(code::ILLEGAL_STATE)?.ruined {
            return put(graph, 0).and(Err(code::STREAM_CAPTURE_INVALIDATED));
        }
        put(graph, driver.streams.new_handle())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(_graph: Handle) -> Code {
    call("cuGraphDestroy", |_| Ok(()))
}
