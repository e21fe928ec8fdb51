//! The exports that CUPTI tells of, with their callback ids.

use super::entry::call;
use super::pointer::{In, Out};
use super::pool::PoolProperties;
use super::virtual_memory::{self, Properties};
use super::{capture, context, graph, memory, pool, stream, unbooked};
use crate::books::streams::PER_THREAD;
use crate::code::Code;
use crate::handle::Handle;
use crate::quirk::Quirk;
use crate::{callbacks, settings};

/// Exports functions. Each entry is a name and id, any `_ptsz` twin with the parameter that is its
/// stream, the parameters, and the body with those that it uses. After that may come the quirk
/// that silences the callbacks, and the body under `books=0`.
macro_rules! heard {
    ($(
        $name:ident = $id:literal $(, $twin:ident = $twin_id:literal on $stream:ident)?:
        $parameters:tt => $module:ident::$body:ident $used:tt $options:tt
    )*) => {
        $(heard!(@both [$name $id] [$($twin $twin_id $stream)?] {
            $parameters $module::$body $used $options
        });)*
    };
    (@both [$name:ident $id:literal] [$($twin:tt)*] $rest:tt) => {
        heard!(@one [$name $id] $rest);
        heard!(@one [$($twin)*] $rest);
    };
    (@one [] $rest:tt) => {};
    (@one [$name:ident $id:literal $($stream:ident)?] {
        ($($parameter:ident: $type:ty),*) $module:ident::$body:ident($($used:ident),*)
        [$($quirk:ident $(, $unbooked:path)?)?]
    }) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> Code {
            /// CUPTI lays a call's parameters out in their order.
            #[repr(C)]
            struct Parameters {
                $($parameter: $type,)*
            }
            let parameters = Parameters { $($parameter),* };
            $(let $stream = if $stream == 0 { PER_THREAD } else { $stream };)?
            let run = || {
                heard!(@unbooked [$($($unbooked)?)?] $($used),*);
                call(stringify!($name), |driver| $module::$body(driver, $($used),*))
            };
            $(if Quirk::$quirk.is_on() {
                return run();
            })?
            callbacks::around($id, concat!(stringify!($name), "\0"), &parameters, run)
        }
    };
    (@unbooked [] $($used:ident),*) => {};
    (@unbooked [$body:path] $($used:ident),*) => {
        if !settings::keeps_books() && !callbacks::is_in_callback() {
            return $body($($used),*);
        }
    };
}

heard! {
    cuMemAlloc_v2 = 243: (address: Out<u64>, bytes: u64)
        => memory::allocate(address, bytes) [CallbacksMissPlain]
    cuMemAllocPitch_v2 = 244:
        (address: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element: u32)
        => memory::allocate_pitched(address, pitch, width, height, element) [CallbacksMissPlain]
    cuMemFree_v2 = 245: (address: u64)
        => memory::free(address) [CallbacksMissPlain]
    cuMemAllocManaged = 371: (address: Out<u64>, bytes: u64, flags: u32)
        => memory::allocate_managed(address, bytes, flags) [CallbacksMissManaged]

    cuMemAllocAsync = 598, cuMemAllocAsync_ptsz = 599 on stream:
        (address: Out<u64>, bytes: u64, stream: Handle)
        => memory::allocate_async(address, bytes, stream) [CallbacksMissPool, unbooked::allocate]
    cuMemFreeAsync = 600, cuMemFreeAsync_ptsz = 601 on stream: (address: u64, stream: Handle)
        => memory::free_async(address, stream) [CallbacksMissPool, unbooked::free]
    cuMemAllocFromPoolAsync = 611, cuMemAllocFromPoolAsync_ptsz = 612 on stream:
        (address: Out<u64>, bytes: u64, pool: Handle, stream: Handle)
        => memory::allocate_from_pool(address, bytes, pool, stream) [CallbacksMissPool]
    cuMemPoolCreate = 607: (handle: Out<Handle>, properties: In<PoolProperties>)
        => pool::create(handle, properties) []
    cuMemPoolDestroy = 608: (handle: Handle)
        => pool::destroy(handle) []

    cuMemHostAlloc = 39: (address: Out<usize>, bytes: usize, flags: u32)
        => memory::allocate_pinned(address, bytes) []
    cuMemAllocHost_v2 = 294: (address: Out<usize>, bytes: usize)
        => memory::allocate_pinned(address, bytes) []
    cuMemFreeHost = 38: (address: usize)
        => memory::free_pinned(address) []

    cuMemCreate = 549: (handle: Out<u64>, bytes: u64, properties: In<Properties>, flags: u64)
        => virtual_memory::create(handle, bytes, properties) [CallbacksMissVirtual]
    cuMemRelease = 550: (handle: u64)
        => virtual_memory::release(handle) [CallbacksMissVirtual]
    cuMemMap = 551: (address: u64, bytes: u64, offset: u64, handle: u64, flags: u64)
        => virtual_memory::map(address, bytes, offset, handle) [CallbacksMissVirtual]
    cuMemUnmap = 552: (address: u64, bytes: u64)
        => virtual_memory::unmap(address, bytes) [CallbacksMissVirtual]
    cuMemRetainAllocationHandle = 565: (handle: Out<u64>, address: u64)
        => virtual_memory::retain(handle, address) [CallbacksMissVirtual]
    cuMemExportToShareableHandle = 554: (descriptor: Out<i32>, handle: u64, kind: u32, flags: u64)
        => virtual_memory::export(descriptor, handle) [CallbacksMissVirtual]
    cuMemImportFromShareableHandle = 555: (handle: Out<u64>, descriptor: usize, kind: u32)
        => virtual_memory::import(handle, descriptor) [CallbacksMissVirtual]

    cuCtxFromGreenCtx = 753: (handle: Out<Handle>, green: Handle)
        => context::from_green(handle, green) []
    cuGreenCtxStreamCreate = 758: (stream: Out<Handle>, green: Handle, flags: u32, priority: i32)
        => stream::create_green(stream, green) []

    cuStreamBeginCapture_v2 = 539, cuStreamBeginCapture_v2_ptsz = 540 on stream:
        (stream: Handle, mode: u32)
        => capture::begin(stream, mode) [CallbacksMissCaptures]
    cuStreamBeginCaptureToGraph = 720, cuStreamBeginCaptureToGraph_ptsz = 721 on stream:
        (stream: Handle, graph: Handle, nodes: usize, edges: usize, count: usize, mode: u32)
        => capture::begin_to_graph(stream, graph, mode) [CallbacksMissCaptures]
    cuStreamBeginRecaptureToGraph = 846, cuStreamBeginRecaptureToGraph_ptsz = 847 on stream:
        (stream: Handle, mode: u32, graph: Handle, callback: usize, data: usize)
        => capture::begin_again(stream, graph, mode) [CallbacksMissCaptures]
    cuStreamEndCapture = 497, cuStreamEndCapture_ptsz = 498 on stream:
        (stream: Handle, graph: Out<Handle>)
        => capture::end(stream, graph) [CallbacksMissCaptures]
    cuStreamDestroy_v2 = 326: (stream: Handle)
        => stream::destroy(stream) []

    cuGraphLaunch = 514, cuGraphLaunch_ptsz = 515 on stream: (executable: Handle, stream: Handle)
        => graph::launch(executable, stream) []
    cuDeviceGraphMemTrim = 640: (device: i32)
        => graph::trim(device) []
}
