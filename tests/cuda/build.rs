//! Compiles the simulated driver. Doing it here, once, leaves parallel tests nothing to race for.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=../fake-cuda/src");
    println!("cargo::rerun-if-changed=../fake-cuda/rustc.args");
    let variable = |name| env::var_os(name).expect("cargo sets it for build scripts");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let status = Command::new(variable("RUSTC"))
        .args(["@../fake-cuda/rustc.args", "../fake-cuda/src/lib.rs", "--target"])
        .arg(variable("TARGET"))
        .arg("-o")
        .arg(PathBuf::from(variable("OUT_DIR")).join("libcuda.so.1"))
        .status()
        .expect("rustc starts");
    assert!(status.success(), "the simulated driver did not compile");
}
