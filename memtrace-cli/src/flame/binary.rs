//! Finds the file that can name a recorded module's addresses.

use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use memtrace_format::record::Module;
use object::{Object, ReadCache};

/// Where distributions install debug files.
const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Why a module's addresses have no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Missing,
    Rebuilt,
    Stripped,
}

/// Knows where to look.
#[derive(Default)]
pub struct Search {
    /// The files that the user named.
    given: Vec<Binary>,
    start_of_run: Option<SystemTime>,
}

#[derive(Clone)]
struct Binary {
    path: PathBuf,
    build_id: Option<String>,
    /// The name of the file that its debug information was moved to.
    debug_link: Option<PathBuf>,
    detail: Detail,
    modified: Option<SystemTime>,
}

/// How much a file can say about an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    ExportsOnly,
    Symbols,
    DebugInformation,
}

impl Search {
    /// Looks among `files`, and in the usual places.
    pub fn among(files: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            Binary::open(path).with_context(|| format!("cannot read --binary {}", path.display()))
        };
        Ok(Self { given: files.iter().map(open).collect::<Result<_>>()?, start_of_run: None })
    }

    /// A module that has no build id counts as rebuilt if its file is newer than this.
    pub fn set_start_of_run(&mut self, unix_ms: u64) {
        // The recorded time is rounded down.
        let since_1970 = Duration::from_millis(unix_ms.saturating_add(1));
        self.start_of_run = SystemTime::UNIX_EPOCH.checked_add(since_1970);
    }

    /// The most detailed file that is of the very build that ran.
    pub fn find(&self, module: &Module) -> Result<PathBuf, Trouble> {
        let path = Path::new(&module.path);
        let in_place = Binary::open(path).ok();
        let trouble = if in_place.is_some() { Trouble::Rebuilt } else { Trouble::Missing };
        let is_same_build = |file: &Binary| file.build_id == module.build_id;
        let has_id = module.build_id.is_some();

        let given =
            self.given.iter().filter(|it| has_id || it.path.file_name() == path.file_name());
        let in_place = in_place.filter(|file| has_id || file.modified <= self.start_of_run);
        let mut files: Vec<_> = given.cloned().chain(in_place).filter(is_same_build).collect();

        let linked = files.iter().flat_map(Binary::debug_link_places);
        let places = linked.chain(module.build_id.as_deref().and_then(place_by_build_id));
        let debug_files: Vec<_> = places.filter_map(|place| Binary::open(&place).ok()).collect();
        files.extend(debug_files.into_iter().filter(is_same_build));
        files.into_iter().max_by_key(|file| file.detail).map(|file| file.path).ok_or(trouble)
    }
}

impl Binary {
    fn open(path: &Path) -> Result<Self> {
        // A recording may name anything, and opening a pipe would wait for ever.
        let metadata = path.metadata()?;
        anyhow::ensure!(metadata.is_file(), "it is not a file");
        let contents = ReadCache::new(File::open(path)?);
        let object = object::File::parse(&contents).context("it is not a program or a library")?;
        let detail = if object.has_debug_symbols() {
            Detail::DebugInformation
        } else if object.symbols().next().is_some() {
            Detail::Symbols
        } else {
            Detail::ExportsOnly
        };
        let debug_link = object.gnu_debuglink().ok().flatten();
        Ok(Self {
            path: path.to_owned(),
            build_id: object.build_id().ok().flatten().map(hexadecimal),
            debug_link: debug_link.map(|(name, _)| String::from_utf8_lossy(name).as_ref().into()),
            detail,
            modified: metadata.modified().ok(),
        })
    }

    /// Where a debugger would look for the file that the link names.
    fn debug_link_places(&self) -> Vec<PathBuf> {
        let (Some(name), Some(folder)) = (&self.debug_link, self.path.parent()) else {
            return Vec::new();
        };
        let mirrored = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder, &folder.join(".debug"), &mirrored].map(|folder| folder.join(name)).into()
    }
}

fn place_by_build_id(id: &str) -> Option<PathBuf> {
    let (folder, name) = id.split_at_checked(2)?;
    let is_well_formed = id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_well_formed.then(|| format!("{DEBUG_ROOT}/.build-id/{folder}/{name}.debug").into())
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
