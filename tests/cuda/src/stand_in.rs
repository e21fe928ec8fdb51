//! Puts a child process on the simulated driver.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs, panic, process};

use tempfile::TempDir;
use test_support::{Finished, isolated_with};

use crate::driver;

const LIBRARY: &str = concat!(env!("OUT_DIR"), "/libcuda.so.1");

/// Runs `scenario` on the simulated driver with these settings. See [`StandIn::run`].
pub fn simulated(settings: &str, scenario: impl FnOnce()) -> Finished {
    StandIn::new(settings).run(scenario)
}

/// A simulated driver for child processes. Keep it until they have ended.
#[derive(Debug)]
pub struct StandIn {
    /// Holds `libcuda.so` and `libcuda.so.1`.
    directory: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl StandIn {
    /// A driver with settings such as `devices=2,tenant.1=3GiB`, which `docs/cuda.md` lists.
    pub fn new(settings: &str) -> Self {
        let stand_in = Self::in_empty_directory(settings);
        symlink(LIBRARY, stand_in.directory.path().join("libcuda.so.1")).expect("a link is made");
        stand_in
    }

    /// A driver that does not export `symbol`.
    pub fn without(symbol: &str) -> Self {
        // Respelling the name in the symbol table is as good as a build without the function,
        // and takes no compiler.
        let mut library = fs::read(LIBRARY).expect("the driver is built");
        let name = format!("\0{symbol}\0");
        let place = library.windows(name.len()).position(|bytes| bytes == name.as_bytes());
        library[place.unwrap_or_else(|| panic!("the driver has no {symbol}")) + 1] = b'x';
        Self::from_bytes(&library)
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
        Self::from_bytes(&[])
    }

    fn from_bytes(library: &[u8]) -> Self {
        let stand_in = Self::in_empty_directory("");
        fs::write(stand_in.directory.path().join("libcuda.so.1"), library).expect("it is written");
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
        let variables =
            vec![("STAND_IN", path), ("LD_LIBRARY_PATH", search), ("FAKE_CUDA", settings.into())];
        Self { directory, variables }
    }

    /// Gives children one more environment variable.
    #[must_use]
    pub fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    /// Makes `command` load this driver.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.variables.iter().cloned())
    }

    /// Runs `scenario` in a child process, as [`isolated_with`] does.
    ///
    /// It fails if the child broke a rule of the driver's and did not [own up to
    /// it](driver::take_broken_rules), or panicked on any thread, even if the panic was caught.
    pub fn run(&self, scenario: impl FnOnce()) -> Finished {
        let variables: Vec<_> = self.variables.iter().map(|(name, it)| (*name, &**it)).collect();
        isolated_with(&variables, || {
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
