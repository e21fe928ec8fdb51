//! The example's step with no memtrace at all.

#[path = "../../examples/train/model.rs"]
mod model;
#[path = "../../examples/train/trainer.rs"]
mod trainer;
mod worker;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    worker::serve(|trainer, batch| {
        let loss = trainer.loss(batch)?;
        trainer.update(&loss.backward()?)?;
        Ok(loss)
    })
}
