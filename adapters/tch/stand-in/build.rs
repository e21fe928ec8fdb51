//! Compiles the stand-in allocator.

#[path = "../shim/compile.rs"]
mod compile;

fn main() {
    compile::against_libtorch("libtorch_stand_in", &["src/allocator.cpp"]);
}
