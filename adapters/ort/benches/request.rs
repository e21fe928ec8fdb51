//! Prints the median time of a request, in nanoseconds. Under `MEMTRACE=off` nothing is tracked.
//!
//! With a batch size it runs that once instead, and with several it is a sweep for `memtrace fit`.

use std::error::Error;
use std::time::Instant;

use memtrace::track_resources;
use ort::session::Session;
use ort::value::Tensor;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

const TOKENS: usize = 32;

#[track_resources(fields(batch))]
fn request(session: &mut Session, batch: usize) -> ort::Result<()> {
    let input = |value: i64| Tensor::from_array(([batch, TOKENS], vec![value; batch * TOKENS]));
    session.run(ort::inputs![input(2000)?, input(1)?, input(0)?]).map(drop)
}

fn main() -> Result<(), Box<dyn Error>> {
    let _memtrace = memtrace::init();
    let environment = ort::init().build()?;
    let mut builder = Session::builder(&environment)?.with_intra_threads(1)?;
    let mut session = builder.commit_from_file(std::env::var("MINILM_ONNX")?)?;
    memtrace_ort::track_cpu_arena(&session)?;

    let given: Vec<_> = std::env::args().filter_map(|it| it.parse().ok()).collect();
    let mut times = Vec::new();
    for batch in if given.is_empty() { vec![1; 60] } else { given } {
        let start = Instant::now();
        request(&mut session, batch)?;
        times.push(start.elapsed().as_nanos());
    }
    times.sort_unstable();
    println!("{}", times[times.len() / 2]);
    Ok(())
}
