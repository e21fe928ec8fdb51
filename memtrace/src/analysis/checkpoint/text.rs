//! What the writer and the reader of a checkpoint's text agree on.

/// The text is the JSON of the analysis's own types, so a change to any of them changes the format.
/// Give a new key a default, or else raise this and go on reading the versions before it.
pub(super) const VERSION: u32 = 1;

/// No checkpoint's lines come to more.
pub(crate) const MAX_BYTES: usize = 64 << 20;

/// 32-bit FNV-1a. A checkpoint stands for days of records, and a changed digit must not pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checksum(pub(super) u32);

impl Checksum {
    pub(super) const EMPTY: Self = Self(0x811c_9dc5);

    pub(super) fn and(self, text: &str) -> Self {
        Self(
            text.bytes()
                .fold(self.0, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193)),
        )
    }
}
