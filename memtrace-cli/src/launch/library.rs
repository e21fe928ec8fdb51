//! The library that is preloaded. It is carried in this program, since `cargo install` installs
//! nothing else.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;
use tempfile::{NamedTempFile, TempDir};

use crate::flame::PRELOAD;

static BYTES: &[u8] = memtrace_macros::include_cdylib!(memtrace_preload);

/// The library's file.
pub struct Library {
    path: PathBuf,
    _temporary: Option<TempDir>,
}

impl Library {
    /// Puts it in the user's cache, where a child that outlives this process still finds it. A
    /// container may have no home, and then it lasts only as long as this value.
    pub fn install() -> Result<Self> {
        ensure!(
            !BYTES.is_empty(),
            "this memtrace was built without its library: install it with cargo"
        );
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        if let Some(path) = cache.and_then(|cache| write_into(&cache.join("memtrace")).ok()) {
            return Ok(Self { path, _temporary: None });
        }
        let folder = TempDir::new()?;
        let path = write_into(folder.path())
            .context("cannot unpack memtrace's library: set XDG_CACHE_HOME")?;
        Ok(Self { path, _temporary: Some(folder) })
    }

    /// The value for `LD_PRELOAD`. An allocator that the user preloads comes next, and stays in charge.
    pub fn before_other_preloads(&self) -> OsString {
        let mut list = self.path.clone().into_os_string();
        env::var_os("LD_PRELOAD").inspect(|others| list.extend([":".as_ref(), others.as_os_str()]));
        list
    }
}

fn write_into(folder: &Path) -> Result<PathBuf> {
    let has_a_separator =
        folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    ensure!(
        folder.is_absolute() && !has_a_separator,
        "LD_PRELOAD cannot name {}",
        folder.display()
    );
    fs::create_dir_all(folder)?;
    let flags = rustix::fs::statvfs(folder)?.f_flag;
    ensure!(!flags.contains(StatVfsMountFlags::NOEXEC), "{} is mounted noexec", folder.display());

    let mut hasher = DefaultHasher::new();
    BYTES.hash(&mut hasher);
    let path = folder.join(format!("{PRELOAD}-{:016x}.so", hasher.finish()));
    if fs::read(&path).ok().as_deref() != Some(BYTES) {
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(BYTES)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        file.persist(&path)?;
    }
    Ok(path)
}
