//! Puts a child process on the simulated driver.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, panic, process};

use tempfile::TempDir;
use test_support::{Finished, isolated_with};

use crate::driver;

const LIBRARY: &str = concat!(env!("OUT_DIR"), "/libcuda.so.1");
const CUPTI: &str = concat!(env!("OUT_DIR"), "/libcupti.so.13");
const NVML: &str = concat!(env!("OUT_DIR"), "/libnvidia-ml.so.1");

/// Runs `scenario` on the simulated driver with these settings. See [`StandIn::run`].
pub fn simulated(settings: &str, scenario: impl FnOnce()) -> Finished {
    StandIn::new(settings).run(scenario)
}

/// A simulated driver for child processes. Keep it until they have ended.
#[derive(Debug)]
pub struct StandIn {
    /// Holds the libraries, and comes first on the library path.
    directory: TempDir,
    /// `None` for a variable that children must not inherit.
    variables: BTreeMap<&'static str, Option<String>>,
}

impl StandIn {
    /// A driver with settings such as `devices=2,tenant.1=3GiB`, which `docs/maintainers/stand-in.md` lists.
    /// It comes without CUPTI and NVML, and keeps memtrace from the machine's own.
    pub fn new(settings: &str) -> Self {
        let stand_in = Self::in_empty_directory(settings);
        symlink(LIBRARY, stand_in.directory.path().join("libcuda.so.1")).expect("a link is made");
        stand_in
    }

    /// A driver that does not export `symbol`. For a symbol of CUPTI's or NVML's, a sound driver
    /// with that library, which does not.
    pub fn without(symbol: &str) -> Self {
        let (stand_in, file) = match symbol {
            _ if symbol.starts_with("cupti") => (Self::new("").with_cupti(), CUPTI),
            _ if symbol.starts_with("nvml") => (Self::new("").with_nvml(), NVML),
            _ => (Self::new(""), LIBRARY),
        };
        // Respelling the name in the symbol table is as good as a build without the function,
        // and takes no compiler.
        let mut library = fs::read(file).expect("the library is built");
        let name = format!("\0{symbol}\0");
        let place = library.windows(name.len()).position(|bytes| bytes == name.as_bytes());
        library[place.unwrap_or_else(|| panic!("{file} has no {symbol}")) + 1] = b'x';
        fs::write(stand_in.make_way_for(file), library).expect("it is written");
        stand_in
    }

    /// Puts the simulated CUPTI on the library path, and leaves `MEMTRACE_CUPTI` unset.
    #[must_use]
    pub fn with_cupti(self) -> Self {
        self.link(CUPTI);
        self.env_remove("MEMTRACE_CUPTI")
    }

    /// Puts the simulated NVML on the library path.
    #[must_use]
    pub fn with_nvml(self) -> Self {
        self.link(NVML);
        self
    }

    /// The simulated `libcupti.so.13`, for a test that puts it somewhere else.
    pub fn cupti_file() -> &'static Path {
        Path::new(CUPTI)
    }

    /// Puts a library in the directory, under its name with and without the version.
    fn link(&self, file: &str) {
        let versioned = self.make_way_for(file);
        symlink(file, &versioned).expect("a link is made");
        let bare = versioned.with_extension("");
        if !bare.is_symlink() {
            symlink(versioned, bare).expect("a link is made");
        }
    }

    /// A library's place in the directory, emptied so that nothing is written through a link.
    fn make_way_for(&self, file: &str) -> PathBuf {
        let place = self.directory.path().join(Path::new(file).file_name().expect("it has a name"));
        if place.symlink_metadata().is_ok() {
            fs::remove_file(&place).expect("the file is removed");
        }
        place
    }

    /// Puts this driver under the name that cudarc prefers, `libcuda.so`, and a sound one under
    /// `libcuda.so.1`.
    #[must_use]
    pub fn shadowing_a_sound_driver(self) -> Self {
        let [preferred, sound] =
            ["libcuda.so", "libcuda.so.1"].map(|name| self.directory.path().join(name));
        fs::rename(&sound, preferred).expect("the file is moved");
        fs::copy(LIBRARY, sound).expect("the driver is copied");
        self
    }

    /// No driver. An empty file ends the loader's search, so a real one is hidden too.
    pub fn absent() -> Self {
        let stand_in = Self::in_empty_directory("");
        fs::write(stand_in.make_way_for(LIBRARY), []).expect("it is written");
        stand_in
    }

    fn in_empty_directory(settings: &str) -> Self {
        // A child exits without dropping anything, so it works inside its parent's directory.
        let parent = env::var_os("STAND_IN").unwrap_or_else(|| OsString::from(env!("OUT_DIR")));
        let directory = TempDir::new_in(parent).expect("a directory is made");
        symlink("libcuda.so.1", directory.path().join("libcuda.so")).expect("a link is made");
        let path = directory.path().to_str().expect("the path is UTF-8").to_owned();
        let search = match env::var("LD_LIBRARY_PATH") {
            Ok(rest) => format!("{path}:{rest}"),
            Err(_) => path.clone(),
        };
        let stand_in = Self { directory, variables: BTreeMap::new() };
        fs::write(stand_in.make_way_for(NVML), []).expect("an empty file hides a real NVML");
        stand_in
            .env("STAND_IN", &path)
            .env("LD_LIBRARY_PATH", &search)
            .env("FAKE_CUDA", settings)
            .env("MEMTRACE_CUPTI", "off")
    }

    /// Adds settings to those that the driver has.
    #[must_use]
    pub fn and(self, settings: &str) -> Self {
        let earlier = self.variables["FAKE_CUDA"].clone().unwrap_or_default();
        self.env("FAKE_CUDA", &format!("{earlier},{settings}"))
    }

    /// Gives children one more environment variable.
    #[must_use]
    pub fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.insert(name, Some(value.to_owned()));
        self
    }

    /// Takes a variable back. Commands do not inherit it either, nor do scenarios if it is
    /// memtrace's.
    #[must_use]
    pub fn env_remove(mut self, name: &'static str) -> Self {
        self.variables.insert(name, None);
        self
    }

    /// Makes `command` load this driver.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// Runs `scenario` in a child process, as [`isolated_with`] does.
    ///
    /// It fails if the child broke a rule of the driver's and did not [own up to
    /// it](driver::take_broken_rules), or panicked on any thread, even if the panic was caught.
    pub fn run(&self, scenario: impl FnOnce()) -> Finished {
        let set = self.variables.iter().filter_map(|(name, it)| Some((*name, it.as_deref()?)));
        isolated_with(&set.collect::<Vec<_>>(), || {
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                print(panic);
                process::exit(101);
            }));
            scenario();
            if driver::is_loaded() {
                assert_eq!(driver::take_broken_rules(), [""; 0], "rules were broken");
            }
        })
    }
}
