//! Counts a module's parameters and their bytes.

use std::collections::HashMap;

use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::tensor::quantization::quantized_data_len;
use burn::tensor::{Bool, DType, Int, Shape, Tensor};
use memtrace::ModelSize;

/// The size of a module, named after its type.
///
/// Every tensor that burn would save counts, running statistics included. A parameter that two
/// layers share counts once. A quantized one counts for its logical elements, and for the bytes
/// of its values and scales.
///
/// Nothing is allocated on the device. burn creates parameters at their first use, and until then
/// their type is not settled: the bytes are absent for a module that has not yet run or been
/// loaded.
///
/// ```
/// use burn::nn::LinearConfig;
/// # let device = burn::tensor::Device::flex();
///
/// let size = memtrace_burn::model_size(&LinearConfig::new(784, 10).init(&device));
/// assert_eq!(size.parameters(), 7850);
/// size.log();
/// ```
pub fn model_size<M: Module>(module: &M) -> ModelSize {
    let mut parameters = Parameters::default();
    module.visit(&mut parameters);
    parameters.0.into_values().fold(ModelSize::of::<M>(), |size, (shape, dtype)| {
        let elements = shape.num_elements() as u64;
        match dtype {
            Some(DType::QFloat(scheme)) => {
                size.with_stored(elements, quantized_data_len(&scheme, &shape) as u64)
            }
            _ => size.with_count(elements, dtype.map(|dtype| dtype.size() as u64)),
        }
    })
}

/// Each parameter's shape, and its type if it has been created. Asking would create it.
#[derive(Default)]
struct Parameters(HashMap<ParamId, (Shape, Option<DType>)>);

impl ModuleVisitor for Parameters {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let dtype = param.is_initialized().then(|| param.dtype());
        self.0.insert(param.id, (param.lazy_shape(), dtype));
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        let dtype = param.is_initialized().then(|| param.dtype());
        self.0.insert(param.id, (param.lazy_shape(), dtype));
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        let dtype = param.is_initialized().then(|| param.dtype());
        self.0.insert(param.id, (param.lazy_shape(), dtype));
    }
}
