//! One measured function, with allocation figures and a summary.

#[hotpath::measure]
fn step() -> Vec<u8> {
    vec![1; 1024]
}

#[hotpath::main]
fn main() {
    std::hint::black_box(step());
}
