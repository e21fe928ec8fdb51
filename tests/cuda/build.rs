//! Compiles the simulated driver and its companions. Doing it here, once, leaves parallel tests
//! nothing to race for.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    for input in ["src", "rustc.args", "libraries"] {
        println!("cargo::rerun-if-changed=../fake-cuda/{input}");
    }
    let variable = |name| env::var_os(name).expect("cargo sets it for build scripts");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    let libraries = fs::read_to_string("../fake-cuda/libraries").expect("the list is there");
    for (name, source) in libraries.lines().filter_map(|line| line.split_once(' ')) {
        let status = Command::new(variable("RUSTC"))
            .args(["@../fake-cuda/rustc.args", &format!("-Clink-arg=-Wl,-soname,{name}")])
            .arg(Path::new("../fake-cuda").join(source))
            .arg("--target")
            .arg(variable("TARGET"))
            .arg("-o")
            .arg(PathBuf::from(variable("OUT_DIR")).join(name))
            .status()
            .expect("rustc starts");
        assert!(status.success(), "the simulated {name} did not compile");
    }
}
