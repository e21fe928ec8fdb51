//! Makes and builds crates outside the checkout, as a user of memtrace would.

#![expect(clippy::missing_panics_doc, reason = "a test's helpers fail by panicking")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;

/// A binary crate in a temporary directory.
#[derive(Debug)]
pub struct App {
    name: String,
    directory: TempDir,
}

impl App {
    /// A crate of edition 2024. See [`App::of_edition`].
    pub fn new(name: &str, tables: &str, main: &str) -> Self {
        Self::of_edition("2024", name, tables, main)
    }

    /// A crate whose manifest ends with `tables`, in which `$MEMTRACE` is the path to the library.
    /// All apps share a target directory, so each needs a name of its own.
    pub fn of_edition(edition: &str, name: &str, tables: &str, main: &str) -> Self {
        let app =
            Self { name: name.into(), directory: TempDir::new().expect("a directory is made") };
        let tables = tables.replace("$MEMTRACE", &quoted(&checkout().join("memtrace")));
        let package = format!("[package]\nname = \"{name}\"\nedition = \"{edition}\"\n");
        fs::write(app.path().join("Cargo.toml"), package + &tables).expect("it is written");
        fs::create_dir(app.path().join("src")).expect("a directory is made");
        fs::write(app.path().join("src/main.rs"), main).expect("it is written");
        // The versions that the workspace has already downloaded.
        fs::copy(checkout().join("Cargo.lock"), app.path().join("Cargo.lock"))
            .expect("it is copied");
        app
    }

    /// The crate's directory.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// A cargo command for this crate.
    pub fn cargo(&self, arguments: &[&str]) -> Command {
        cargo(self.path(), arguments)
    }

    /// Builds the crate without the network, and returns the command that runs it.
    pub fn build(&self) -> Command {
        succeed(&mut self.cargo(&["build", "--offline"]));
        self.program()
    }

    /// The command that runs the crate once it is built, with no variable inherited.
    pub fn program(&self) -> Command {
        let file = format!("{}{}", self.name, env::consts::EXE_SUFFIX);
        let mut command = Command::new(target_directory().join("debug").join(file));
        command.env_clear();
        command
    }
}

/// The workspace's root.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two levels down")
}

/// Where all apps are built, so that they compile their common dependencies once.
pub fn target_directory() -> PathBuf {
    let test = env::current_exe().expect("the test binary has a path");
    test.ancestors().nth(3).expect("a test is in `target/<profile>/deps`").join("apps")
}

/// A cargo command that runs in `directory` and builds into [`target_directory`].
pub fn cargo(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments).current_dir(directory).env("CARGO_TARGET_DIR", target_directory());
    command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    // Settings for the workspace's build, such as denied warnings, are not a user's.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CUDARC_CUDA_VERSION"] {
        command.env_remove(variable);
    }
    command
}

/// Runs `command`, which must succeed, and returns its standard output and then its standard error.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the command starts");
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert!(status.success(), "{command:?} ended with {status}\n{printed}");
    printed
}

/// `path` as a TOML string.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display())
}
