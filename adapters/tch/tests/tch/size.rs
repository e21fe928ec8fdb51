//! The size of a `VarStore`.

use memtrace_tch::var_store_size;
use tch::kind::FLOAT_CPU;
use tch::nn::{self, VarStore};
use tch::{Device, Tensor};

fn parameters_and_bytes(variables: &VarStore) -> (u128, Option<u128>) {
    let size = var_store_size("Model", variables);
    (size.parameters(), size.bytes())
}

fn store_of(tensors: impl IntoIterator<Item = Tensor>) -> VarStore {
    let variables = VarStore::new(Device::Cpu);
    for (index, tensor) in tensors.into_iter().enumerate() {
        let _added = variables.root().add(&index.to_string(), tensor, false);
    }
    variables
}

#[test]
fn resnet18_has_its_published_parameters_and_its_running_statistics() {
    let mut variables = VarStore::new(Device::Cpu);
    let _model = tch::vision::resnet::resnet18(&variables.root(), 1000);
    let elements = 11_689_512 + 2 * 4800;
    assert_eq!(parameters_and_bytes(&variables), (elements, Some(4 * elements)));
    variables.half();
    assert_eq!(parameters_and_bytes(&variables), (elements, Some(2 * elements)));
}

#[test]
fn frozen_variables_count() {
    let mut variables = VarStore::new(Device::Cpu);
    let _layer = nn::linear(variables.root(), 8, 2, nn::LinearConfig::default());
    variables.freeze();
    assert_eq!(parameters_and_bytes(&variables), (18, Some(72)));
}

#[test]
fn tied_weights_count_once_and_a_matrixs_slices_add_up_to_it() {
    let matrix = Tensor::zeros([100, 30], FLOAT_CPU);
    let tied = store_of([matrix.shallow_clone(), matrix.tr(), matrix.shallow_clone()]);
    assert_eq!(parameters_and_bytes(&tied), (3000, Some(12_000)));
    assert_eq!(parameters_and_bytes(&store_of(matrix.chunk(3, 1))), (3000, Some(12_000)));
    assert_eq!(parameters_and_bytes(&store_of([matrix.copy(), matrix])).0, 6000);
}

#[test]
fn a_tensor_without_strides_counts_for_its_elements_alone() {
    let dense = Tensor::eye(10, FLOAT_CPU);
    for tensor in [dense.to_sparse_sparse_dim(2), dense.to_mkldnn()] {
        assert_eq!(parameters_and_bytes(&store_of([tensor])), (100, None));
    }
}

#[test]
fn an_empty_store_has_no_size() {
    assert_eq!(parameters_and_bytes(&store_of([Tensor::new()])), (0, Some(0)));
}
