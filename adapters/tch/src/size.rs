//! Counts a `VarStore`'s elements and their bytes.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::PoisonError;

use memtrace::ModelSize;
use tch::nn::VarStore;
use tch::{Device, Tensor};

/// The size of the model whose variables these are.
///
/// Every tensor that the store would save counts, frozen ones and running statistics included. Tied
/// weights count once, transposed or not. The bytes are absent if a tensor is sparse or in oneDNN's
/// layout, or of a type that tch cannot name.
///
/// ```
/// use tch::nn::{self, VarStore};
///
/// let variables = VarStore::new(tch::Device::Cpu);
/// let _layer = nn::linear(variables.root(), 784, 10, nn::LinearConfig::default());
///
/// let size = memtrace_tch::var_store_size("Classifier", &variables);
/// assert_eq!(size.parameters(), 7850);
/// size.log();
/// ```
pub fn var_store_size(name: &str, variables: &VarStore) -> ModelSize {
    // `VarStore::variables` would panic on a poisoned lock.
    let variables = variables.variables_.lock().unwrap_or_else(PoisonError::into_inner);
    let mut counted = HashSet::new();
    let mut size = ModelSize::new(name);
    for tensor in variables.named_variables.values().filter(|tensor| tensor.defined()) {
        let elements = tensor.numel() as u64;
        match View::of(tensor) {
            None => size = size.with_count(elements, None),
            Some(view) if counted.contains(&view) => {}
            Some(view) => {
                counted.insert(view);
                let element_bytes = tensor.f_kind().map(|kind| kind.elt_size_in_bytes() as u64);
                size = size.with_count(elements, element_bytes.ok());
            }
        }
    }
    size
}

/// The memory that a tensor reaches, whatever the order of its axes.
#[derive(PartialEq, Eq, Hash)]
struct View {
    device: Device,
    start: *mut c_void,
    strides_and_lengths: Vec<(i64, i64)>,
}

impl View {
    /// `None` for a tensor that has no strides, where asking for them would panic.
    fn of(tensor: &Tensor) -> Option<Self> {
        let _empty_view = tensor.f_as_strided([0], [1], None).ok()?;
        let mut axes: Vec<_> = tensor.stride().into_iter().zip(tensor.size()).collect();
        axes.sort_unstable();
        Some(Self { device: tensor.device(), start: tensor.data_ptr(), strides_and_lengths: axes })
    }
}
