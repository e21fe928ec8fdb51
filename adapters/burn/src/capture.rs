//! Tells whether burn is capturing a graph, which a sync would ruin.

use burn::tensor::Device;

/// Whether the calling thread is inside [`burn::tensor::capture`] on this device. Only cubecl, on
/// which all the backends with graphs are built, can say.
#[cfg(feature = "cubecl")]
pub(crate) fn is_under_way(device: &Device) -> bool {
    use burn::cubecl::{self, RuntimeId};
    use cubecl_common::device::Device as _;

    // The variant that holds cubecl's device exists only if the application has such a backend, so
    // this goes by the id. burn marks its other backends in the bits that cubecl leaves free.
    let id = device.as_dispatch().to_id();
    id.type_id & RuntimeId::OUTER_MASK == 0 && cubecl::Device::from_id(id).client().is_capturing()
}

#[cfg(not(feature = "cubecl"))]
pub(crate) fn is_under_way(_: &Device) -> bool {
    false
}
