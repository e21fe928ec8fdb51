//! Where each thread is, and who owns the memory that it allocates.

pub(crate) mod epochs;
