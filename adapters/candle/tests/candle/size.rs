use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{DType, Device, Tensor};
use candle_nn::{Init, VarMap};
use memtrace::ModelSize;
use memtrace_candle::{Weight, model_size, var_map_size};

fn matrix(rows: usize, columns: usize, dtype: DType) -> Tensor {
    Tensor::ones((rows, columns), dtype, &Device::Cpu).unwrap()
}

fn figures(size: &ModelSize) -> (u128, Option<u128>) {
    (size.parameters(), size.bytes())
}

fn counted<'a>(weights: impl IntoIterator<Item = impl Into<Weight<'a>>>) -> (u128, Option<u128>) {
    figures(&model_size("Model", weights))
}

#[test]
fn each_tensor_has_the_bytes_of_its_own_type() {
    let scalar = Tensor::new(1_f64, &Device::Cpu).unwrap();
    let tensors = [matrix(10, 3, DType::F32), matrix(10, 3, DType::BF16), scalar];
    assert_eq!(counted(&tensors), (61, Some(120 + 60 + 8)));
}

#[test]
fn a_model_with_no_tensors_is_empty() {
    assert_eq!(figures(&var_map_size("Empty", &VarMap::new())), (0, Some(0)));
}

#[test]
fn tied_weights_count_once_in_any_view_and_a_copy_counts_again() -> candle_core::Result<()> {
    let tied = matrix(10, 4, DType::F32);
    let views = [tied.clone(), tied.t()?, tied.flatten_all()?, tied.broadcast_left(3)?];
    assert_eq!(counted(&views), (40, Some(160)));
    assert_eq!(counted([&tied, &tied.copy()?]), (80, Some(320)));
    Ok(())
}

#[test]
fn slices_of_a_fused_matrix_count_for_what_they_cover() -> candle_core::Result<()> {
    let fused = matrix(4, 12, DType::F32);
    let [query, key, value] = [0, 4, 8].map(|start| fused.narrow(1, start, 4).unwrap());
    assert_eq!(counted([&query, &value]), (32, Some(128)));
    assert_eq!(counted([&query, &key, &value, &fused]), (48, Some(192)));
    assert_eq!(counted([&query, &fused.narrow(0, 0, 1)?]), (24, Some(96)));
    Ok(())
}

#[test]
fn a_variable_under_two_names_counts_once() -> candle_core::Result<()> {
    let variables = VarMap::new();
    variables.get((10, 4), "embedding", Init::Const(0.0), DType::F32, &Device::Cpu)?;
    variables.get(4, "norm", Init::Const(1.0), DType::F32, &Device::Cpu)?;
    let mut names = variables.data().lock().unwrap();
    let tied = names["embedding"].clone();
    names.insert("head".to_owned(), tied);
    drop(names);

    let size = var_map_size("Tied", &variables);
    assert_eq!(figures(&size), (44, Some(176)));
    assert!(size.to_string().starts_with("Tied contains 44 "), "{size}");
    Ok(())
}

#[test]
fn a_quantized_tensor_counts_its_logical_elements_once() -> candle_core::Result<()> {
    let dense = matrix(8, 256, DType::F32);
    // Q4_0 packs 32 elements in 18 bytes, and Q4_K 256 in 144.
    for (dtype, bytes) in [(GgmlDType::Q4_0, 64 * 18), (GgmlDType::Q4K, 8 * 144)] {
        let embedding = Arc::new(QTensor::quantize(&dense, dtype)?);
        let head = QMatMul::from_arc(Arc::clone(&embedding))?;
        assert_eq!(counted([Weight::from(&embedding), (&head).into()]), (2048, Some(bytes)));
        assert_eq!(counted([Weight::from(&head), (&dense).into()]), (4096, Some(bytes + 8192)));
    }
    Ok(())
}

#[test]
fn bytes_are_absent_for_elements_narrower_than_a_byte() -> candle_core::Result<()> {
    let packed = Tensor::from_raw_buffer(&[0; 8], DType::F4, &[16], &Device::Cpu)?;
    assert_eq!(counted([&packed, &matrix(2, 2, DType::F32)]), (20, None));
    Ok(())
}
