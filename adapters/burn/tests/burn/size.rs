use burn::module::{Module, Param, ParamId, Quantizer};
use burn::nn::{BatchNormConfig, Linear, LinearConfig};
use burn::tensor::quantization::{Calibration, QuantScheme, QuantValue};
use burn::tensor::{Bool, DType, Device, Int, Tensor};
use memtrace_burn::model_size;

fn counted(module: &impl Module) -> (u128, Option<u128>) {
    let size = model_size(module);
    (size.parameters(), size.bytes())
}

/// A layer of 64 by 32 weights that has been used, so that they exist.
fn layer() -> Linear {
    let device = Device::flex();
    let layer = LinearConfig::new(64, 32).with_bias(false).init(&device);
    let _ = layer.forward(Tensor::<2>::ones([1, 64], &device));
    layer
}

#[test]
fn a_module_is_named_after_its_type_and_counted_as_burn_does() {
    let norm = BatchNormConfig::new(8).init(&Device::flex());
    assert_eq!(counted(&norm).0, norm.num_params() as u128);
    assert_eq!(counted(&layer()), (2048, Some(8192)));
    assert!(model_size(&layer()).to_string().starts_with("Linear contains "));
}

#[test]
fn counting_does_not_create_lazy_parameters() {
    let layer = LinearConfig::new(64, 32).init(&Device::flex());
    assert_eq!(counted(&layer), (2080, None));
    assert!(!layer.weight.is_initialized());
}

#[test]
fn a_shared_parameter_counts_once() {
    let shared = layer();
    assert_eq!(counted(&vec![shared.clone(), shared, layer()]), (4096, Some(16_384)));
}

#[test]
fn each_parameter_has_the_bytes_of_its_own_type() {
    let device = Device::flex();
    let halves = Tensor::<1>::ones([100], &device).cast(DType::F16);
    let indices = Tensor::<1, Int>::ones([10], &device).cast(DType::I64);
    let mask: Tensor<1, Bool> = indices.clone().equal_elem(1);
    let module = (
        Param::initialized(ParamId::new(), halves),
        Param::initialized(ParamId::new(), indices),
        Param::initialized(ParamId::new(), mask),
    );
    assert_eq!(counted(&module), (120, Some(200 + 80 + 10)));
}

#[test]
fn a_quantized_parameter_counts_its_logical_elements_and_its_stored_bytes() {
    let scheme = QuantScheme::default().with_value(QuantValue::Q8S);
    let quantized = layer().quantize_weights(&mut Quantizer::new(Calibration::MinMax, scheme));
    // A byte for each value, and one scale.
    assert_eq!(counted(&quantized), (2048, Some(2048 + 4)));
}
