//! Whether a library can be loaded into a program.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache};

/// Fails, with the reason, if the program would run unheard or not at all.
pub fn check(name: &OsStr) -> Result<()> {
    let (shown, path) = (
        name.display(),
        find(name).with_context(|| format!("cannot run {}: no such program", name.display()))?,
    );
    ensure!(
        path.metadata()?.permissions().mode() & (libc::S_ISUID | libc::S_ISGID) == 0,
        "{shown} is setuid or setgid, and the loader lets no library into such a program: run a copy without that bit"
    );
    // A program may be run without being readable.
    let Ok(file) = File::open(&path).map(ReadCache::new) else { return Ok(()) };
    match FileKind::parse(&file) {
        Ok(FileKind::Elf32) => bail!("{shown} is a 32-bit program, and memtrace's library is not"),
        Ok(FileKind::Elf64) => {}
        // A script's interpreter is the program.
        _ => return Ok(()),
    }
    let header = FileHeader64::<Endianness>::parse(&file)?;
    let endian = header.endian()?;
    let loader = header
        .program_headers(endian, &file)?
        .iter()
        .find_map(|it| it.interpreter(endian, &file).ok()?);
    let Some(loader) = loader else {
        bail!(
            "{shown} is linked statically, so no library can be loaded into it: link it dynamically, or build memtrace into it"
        )
    };
    ensure!(
        !String::from_utf8_lossy(loader).contains("ld-musl"),
        "{shown} is linked against musl, and memtrace's library needs glibc"
    );
    Ok(())
}

/// As a shell would.
fn find(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(name)).filter(|path| path.is_file());
    }
    let is_program = |path: &Path| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| is_program(path))
}
