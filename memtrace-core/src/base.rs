//! What every other module stands on. None of it knows of scopes.

pub mod clock;
pub mod descriptor;
pub mod env;
pub mod fork;
pub mod guard;
pub mod kernel_files;
pub mod last_words;
pub mod local;
#[cfg(target_os = "linux")]
pub mod opener;
pub mod own_memory;
pub mod pipe;
pub mod rank;
pub mod shutdown;
pub mod stderr;
pub mod sync;
pub mod sys;
pub mod system;
pub mod thread;
pub mod warning;
