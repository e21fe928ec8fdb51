//! Opaque handles.

/// What the C interface passes as an opaque pointer.
pub type Handle = usize;

/// Hands out the handles of streams, events and graphs, none of them twice.
#[derive(Default)]
pub struct Handles(Handle);

impl Handles {
    pub fn fresh(&mut self) -> Handle {
        self.0 += 1;
        0x10_0000 + self.0
    }
}
