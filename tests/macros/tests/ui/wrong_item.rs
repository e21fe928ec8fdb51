use memtrace::track_resources;

#[track_resources]
pub const fn width() -> usize {
    4
}

#[track_resources]
pub struct Model(fn(u8));

#[track_resources]
impl Model {
    fn forward(&self) {}
}

trait Layer {
    #[track_resources]
    fn backward(&self);
}

impl Layer for Model {
    fn backward(&self) {}
}

// Each item is still there to be used.
fn main() {
    let model = Model(drop);
    model.forward();
    model.backward();
    let _ = [0; width()];
}
