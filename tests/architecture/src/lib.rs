//! Which files of a crate import which, read from its source.
//!
//! A file imports the file of the last module that one of its paths names, in a `use`, in code, in
//! a macro's arguments or in an attribute. So a re-export is an import, and `mod child;` is not.
//! Tests, doc links and the bodies of exported macros are left out. Every other `cfg` counts as on.

mod imports;
mod modules;
mod source;
mod tokens;

pub use imports::Imports;
