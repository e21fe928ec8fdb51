//! A scope can look at the driver and its contexts without changing them.

use memtrace_cuda::{self as cuda, Cause, output};

use crate::doctor::answer::{Answer, Stop, ensure, ensure_refused};
use crate::doctor::gpu::{self, Device};

pub fn driver_starts(_: u16) -> Answer {
    let Err(error) = cuda::cuInit(0) else { return Ok(()) };
    Err(match error.cause {
        _ if cfg!(not(feature = "cuda")) => Stop::skip("built without the `cuda` feature"),
        _ if cfg!(not(target_os = "linux")) => Stop::skip("memtrace reads CUDA only on Linux"),
        Cause::Missing => Stop::skip("no CUDA driver was found"),
        Cause::Code(cuda::code::STUB_LIBRARY) => Stop::skip("the driver is a toolkit's stub"),
        Cause::Code(cuda::code::NO_DEVICE) => Stop::skip("the driver sees no GPU"),
        Cause::Code(_) => error.into(),
    })
}

pub fn required_symbols(_: u16) -> Answer {
    let missing: Vec<_> = cuda::missing().collect();
    let expected = format_args!("all {} functions", cuda::REQUIRED.len());
    ensure(missing.is_empty(), expected, format_args!("no {}", missing.join(", ")))
}

pub fn uninitialised(_: u16) -> Answer {
    // The second call shows that the first did not initialise it.
    (0..2).try_for_each(|_| {
        let count = output(cuda::cuDeviceGetCount);
        ensure_refused("cuDeviceGetCount", cuda::code::NOT_INITIALIZED, count)
    })
}

pub fn state(ordinal: u16) -> Answer {
    let device = Device::get(ordinal)?;
    ensure(!device.is_active()?, "no context at the start", "an active one")?;
    ensure(!device.is_active()?, "no context after asking about it", "an active one")?;
    device.retain()?;
    ensure(device.is_active()?, "an active context after a retain", "none")?;
    cuda::cuDevicePrimaryCtxRelease_v2(device.0)?;
    ensure(!device.is_active()?, "no context after the last release", "an active one")
}

pub fn visit(ordinal: u16) -> Answer {
    let device = Device::get(ordinal)?;
    let program = device.retain()?;
    let before = output(cuda::cuCtxGetCurrent)?;
    device.enter()?;
    let during = output(cuda::cuCtxGetCurrent)?;
    ensure(during == program, "the program's context is current during a visit", "another")?;
    device.leave()?;
    let after = output(cuda::cuCtxGetCurrent)?;
    ensure(after == before, "the thread's context is afterwards what it was", "another")?;
    ensure(device.is_active()?, "the program's context outlives a visit", "it is gone")
}

pub fn id(ordinal: u16) -> Answer {
    let device = gpu::open(ordinal)?;
    let id = || output(cuda::cuCtxGetCurrent).and_then(|it| output(|id| cuda::cuCtxGetId(it, id)));
    let first = id()?;
    ensure(id()? == first, "a context keeps its id", "another")?;
    device.start_afresh()?;
    ensure(id()? != first, "the next context has another id", "the same")
}
