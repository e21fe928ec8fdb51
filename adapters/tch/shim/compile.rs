//! Compiles C++ against the libtorch that torch-sys links.

use std::env;
use std::path::PathBuf;

pub fn against_libtorch(library: &str, sources: &[&str]) {
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
    }
    let Some(headers) = header_directory() else {
        // torch-sys has already failed for want of libtorch, unless it is built `doc-only`.
        println!(
            "cargo::warning=libtorch's headers were not found, so {library} will not link; set \
             LIBTORCH_INCLUDE to the directory that holds include/c10"
        );
        return;
    };
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .include(headers)
        .define("_GLIBCXX_USE_CXX11_ABI", variable("LIBTORCH_CXX11_ABI").as_deref().unwrap_or("1"))
        .define("GLOG_USE_GLOG_EXPORT", None)
        .files(sources)
        .compile(library);
}

/// torch-sys gives it everywhere but on Windows.
pub fn library_directory() -> Option<PathBuf> {
    env::var_os("DEP_TCH_LIBTORCH_LIB").map(PathBuf::from)
}

/// Looks where torch-sys does, since headers of another version would not match the library.
fn header_directory() -> Option<PathBuf> {
    let uses_python = variable("LIBTORCH_USE_PYTORCH").is_some();
    let named = ["LIBTORCH_INCLUDE", "LIBTORCH"].map(variable);
    let named = named.into_iter().flatten().filter(|_| !uses_python).map(PathBuf::from);
    let roots = named.chain(library_directory().map(|libraries| libraries.join("..")));
    roots.map(|root| root.join("include")).find(|headers| headers.join("c10").is_dir())
}

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}
