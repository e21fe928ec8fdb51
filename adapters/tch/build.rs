//! Compiles the C++ that reaches libtorch's allocators, which tch does not wrap.

#[path = "shim/compile.rs"]
mod compile;

fn main() {
    compile::against_libtorch("memtrace_tch", &["shim/hook.cpp", "shim/cuda.cpp"]);

    // The rest is for this package's own tests and example: an application links as it did before.
    if let Some(libraries) = compile::library_directory() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    }
    // The linker would leave out libtorch's CUDA half, which nothing calls by name.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg=-Wl,--no-as-needed,-ltorch");
    }
}
