//! Leaves out the runtime's `const` constructors, which loom's atomics cannot have.

fn main() {
    println!("cargo::rustc-cfg=memtrace_loom");
    println!("cargo::rerun-if-changed=build.rs");
}
