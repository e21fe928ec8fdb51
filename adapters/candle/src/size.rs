//! Counts a model's parameters and their bytes.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, PoisonError};

use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{Tensor, Var};
use candle_nn::VarMap;
use memtrace::ModelSize;

use crate::coverage::Coverage;

/// A tensor that [`model_size`] can count, dense or quantized.
///
/// Name this type only to put different kinds of tensor in one list.
#[derive(Clone, Copy, Debug)]
pub struct Weight<'a>(Kind<'a>);

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Dense(&'a Tensor),
    Quantized(&'a QTensor),
}

impl<'a> From<&'a Tensor> for Weight<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Kind::Dense(tensor))
    }
}

impl<'a> From<&'a Var> for Weight<'a> {
    fn from(variable: &'a Var) -> Self {
        variable.as_tensor().into()
    }
}

impl<'a> From<&'a QTensor> for Weight<'a> {
    fn from(tensor: &'a QTensor) -> Self {
        Self(Kind::Quantized(tensor))
    }
}

impl<'a> From<&'a Arc<QTensor>> for Weight<'a> {
    fn from(tensor: &'a Arc<QTensor>) -> Self {
        tensor.as_ref().into()
    }
}

impl<'a> From<&'a QMatMul> for Weight<'a> {
    fn from(layer: &'a QMatMul) -> Self {
        match layer {
            QMatMul::QTensor(tensor) => tensor.into(),
            QMatMul::Tensor(tensor) | QMatMul::TensorF16(tensor) => tensor.into(),
        }
    }
}

/// The size of a model made of these tensors.
///
/// Each stored element counts once, however many of the tensors are views of it. So tied weights
/// count once, transposed or not, and the slices of a fused matrix add up to the matrix. A
/// quantized tensor counts for its logical elements and the bytes of its blocks. The bytes are
/// absent if a dense tensor's elements are narrower than a byte.
///
/// ```
/// use candle_core::quantized::{GgmlDType, QTensor};
/// use candle_core::{DType, Device, Tensor};
/// use memtrace_candle::{Weight, model_size};
///
/// let embedding = Tensor::zeros((100, 32), DType::F32, &Device::Cpu)?;
/// let head = embedding.t()?;
/// assert_eq!(model_size("Tied", [&embedding, &head]).parameters(), 3200);
///
/// let quantized = QTensor::quantize(&embedding, GgmlDType::Q4_0)?;
/// let mixed = [Weight::from(&embedding), Weight::from(&quantized)];
/// assert_eq!(model_size("Mixed", mixed).parameters(), 6400);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn model_size<'a>(
    name: &str,
    weights: impl IntoIterator<Item = impl Into<Weight<'a>>>,
) -> ModelSize {
    // Keyed by address. Every tensor is borrowed until the end, so no address is used twice.
    let mut dense = HashMap::new();
    let mut quantized = HashMap::new();
    for weight in weights {
        match weight.into().0 {
            Kind::Dense(tensor) => {
                let (storage, layout) = tensor.storage_and_layout();
                let (_, coverage) = dense
                    .entry(ptr::from_ref(&*storage))
                    .or_insert_with(|| (tensor.dtype(), Coverage::default()));
                coverage.add(layout);
            }
            Kind::Quantized(tensor) => {
                quantized.insert(ptr::from_ref(tensor), tensor);
            }
        }
    }

    let mut size = ModelSize::new(name);
    for (dtype, coverage) in dense.into_values() {
        // candle gives 0 as the size of its 4-bit and 6-bit floats.
        let element_bytes = Some(dtype.size_in_bytes() as u64).filter(|&bytes| bytes > 0);
        size = size.with_count(coverage.elements() as u64, element_bytes);
    }
    for tensor in quantized.into_values() {
        let elements = tensor.shape().elem_count();
        size = size.with_stored(elements as u64, tensor.storage_size_in_bytes() as u64);
    }
    size
}

/// The size of the model whose variables these are, counted as [`model_size`] does.
pub fn var_map_size(name: &str, variables: &VarMap) -> ModelSize {
    // `VarMap::all_vars` would panic on a poisoned lock.
    model_size(name, variables.data().lock().unwrap_or_else(PoisonError::into_inner).values())
}
