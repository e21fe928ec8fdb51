//! The error for an argument that makes no sense.

use std::fmt::{self, Debug, Display, Formatter};

/// An argument that memtrace cannot use. The message says what it would take instead.
#[derive(Clone, PartialEq, Eq)]
pub struct InvalidArgument(pub(crate) String);

impl Display for InvalidArgument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, which is what `main` should print when it returns this.
impl Debug for InvalidArgument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidArgument {}
