//! Where the driver's companions are looked for.
//!
//! The dynamic loader is never given a bare name: it takes an empty or relative entry of
//! `LD_LIBRARY_PATH` to mean the working directory, where anyone may have left a file.

use std::env;
use std::path::{Path, PathBuf};

use super::api;
use super::library::Library;

const CUPTI: [&str; 4] = ["libcupti.so", "libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8"];
const NVML: [&str; 1] = ["libnvidia-ml.so.1"];

const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];
const TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];
const IN_A_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
/// From the directory of libtorch's libraries: itself, and NVIDIA's wheels beside that of `torch`.
const FROM_LIBTORCH: [&str; 3] = ["", "../../nvidia/cu13/lib", "../../nvidia/cuda_cupti/lib"];

/// The CUPTI among the `loaded` libraries. Two in one process would compete for the driver.
pub(super) fn loaded_cupti(loaded: &[PathBuf]) -> Option<&PathBuf> {
    // A wheel's copy has a hash in its name.
    loaded.iter().find(|file| is_named(file, "libcupti.") || is_named(file, "libcupti-"))
}

/// Whether the process runs Python, which may import `torch` and start its profiler at any time.
pub(super) fn has_python(loaded: &[PathBuf]) -> bool {
    let is_pythons = |file| is_named(file, "libpython") || is_named(file, "libtorch_python");
    // The interpreter is either the program itself or a library.
    Library::program().has("Py_IsInitialized") || loaded.iter().any(|file| is_pythons(file))
}

/// Every CUPTI on the library path, beside libtorch or in a toolkit, in that order.
pub(super) fn cupti(loaded: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let libtorch = (loaded.iter().filter(|file| is_named(file, "libtorch")))
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .chain(variable("LIBTORCH").map(|root| root.join("lib")))
        .flat_map(|directory| FROM_LIBTORCH.map(|place| directory.join(place)));
    let toolkits = (TOOLKIT_VARIABLES.into_iter().filter_map(variable))
        .chain(TOOLKITS.map(PathBuf::from))
        .flat_map(|root| IN_A_TOOLKIT.map(|place| root.join(place)));
    files(library_path().chain(libtorch).chain(toolkits).chain(system()), &CUPTI)
}

pub(super) fn cupti_in(directory: PathBuf) -> Option<PathBuf> {
    files([directory].into_iter(), &CUPTI).next()
}

/// NVML, which comes with the driver.
pub(super) fn nvml() -> Option<PathBuf> {
    let drivers = api::driver_path().and_then(|file| Some(file.parent()?.to_owned()));
    files(library_path().chain(drivers).chain(system()), &NVML).next()
}

fn files(
    directories: impl Iterator<Item = PathBuf>,
    names: &'static [&str],
) -> impl Iterator<Item = PathBuf> {
    directories
        .filter(|directory| directory.is_absolute() && directory.is_dir())
        .flat_map(move |directory| names.iter().map(move |name| directory.join(name)))
        .filter(|file| file.is_file())
}

fn library_path() -> impl Iterator<Item = PathBuf> {
    let entries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&entries).collect::<Vec<_>>().into_iter()
}

fn system() -> [PathBuf; 3] {
    let debians = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    [debians.into(), "/usr/lib64".into(), "/usr/lib".into()]
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from)
}

fn is_named(file: &Path, prefix: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
