//! Compiles the C++ that reaches libtorch's allocators, which tch does not wrap.

#[path = "shim/compile.rs"]
mod compile;

fn main() {
    compile::against_libtorch("memtrace_tch", &["shim/cpu.cpp", "shim/cuda.cpp"]);
    // For this package's own tests and example. An application finds libtorch as it did before.
    if let Some(libraries) = compile::library_directory() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    }
}
