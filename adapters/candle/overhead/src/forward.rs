//! The two programs that run a model share this loop.

use std::time::Instant;
use std::{env, io};

use candle_models::Result;
use candle_models::bert::Embedder;
use candle_models::llama::Generator;

/// Takes a turn for each line of standard input, and answers with its nanoseconds a pass. The
/// program's arguments are the passes in a turn, and BERT's batch size, without which it is Llama.
pub fn serve() -> Result<()> {
    let argument = |place| env::args().nth(place).map(|word| word.parse::<usize>()).transpose();
    let passes = argument(1)?.unwrap_or(1);
    // Each reads its result back, and so waits for the device.
    let turn: Box<dyn Fn() -> Result<()>> = if let Some(size) = argument(2)? {
        let (embedder, batch) = (Embedder::load()?, vec!["The job ran out of memory."; size]);
        let pass = move |_| Ok(embedder.embed(&batch)?.to_vec2::<f32>().map(drop)?);
        Box::new(move || (0..passes).try_for_each(&pass))
    } else {
        let generator = Generator::new()?;
        Box::new(move || generator.generate(&[1, 2, 3, 4], passes).map(drop))
    };
    for request in io::stdin().lines() {
        request?;
        let start = Instant::now();
        turn()?;
        println!("{}", start.elapsed().as_nanos() / passes as u128);
    }
    Ok(())
}
