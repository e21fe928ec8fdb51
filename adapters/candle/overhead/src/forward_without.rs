//! A model's forward pass with no memtrace at all.

mod forward;

fn main() -> candle_models::Result<()> {
    forward::serve()
}
