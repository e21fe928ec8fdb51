//! The call stacks that allocated what the owners hold, as addresses to be named later.

use serde::{Deserialize, Serialize};

/// Divides each owner's bytes by call stack. What an owner has beyond its shares has no stack.
///
/// The indices come from a file, so a reader checks them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallStacks {
    /// The program and the libraries that `addresses` lie in.
    pub modules: Vec<Module>,
    /// Each address that any share has, once.
    pub addresses: Vec<Address>,
    /// The largest first.
    pub shares: Vec<Share>,
}

/// A program or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// The file that it was loaded from.
    pub path: String,
    /// The linker's name for this build of it, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
}

/// An address within a call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// An index into [`CallStacks::modules`]. Code that was made at run time has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<usize>,
    /// The address as the module's file has it, or as the process had it if there is no module.
    pub offset: u64,
}

/// The part of an owner's bytes that one call stack allocated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// An index into the owners.
    pub owner: usize,
    /// How much.
    pub bytes: u64,
    /// Whether small blocks, which are judged by a sample, are part of `bytes`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// When its bytes last stood higher than ever before.
    #[serde(default)]
    pub rose_at_ns: u64,
    /// Indices into [`CallStacks::addresses`], the innermost call first.
    pub calls: Vec<usize>,
    /// Whether the stack was too deep to keep, and lacks its outermost calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// A place in the program that allocated some of an owner's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallSite {
    /// The innermost function that is not an allocator's, a standard library's or a runtime's.
    pub function: String,
    /// Its source file, if the program has debug information.
    pub file: Option<String>,
    /// The line in `file`.
    pub line: Option<u32>,
    /// How much.
    pub bytes: u64,
}
