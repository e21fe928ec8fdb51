//! A user who has only a git URL, or only the packaged crates, gets a report.

use std::fs;
use std::path::Path;
use std::process::Command;

use build_tests::{App, cargo, checkout, succeed, target_directory};
use tempfile::TempDir;
use test_support::skip;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What `memtrace` is made of.
const PARTS: [&str; 5] =
    ["memtrace-format", "memtrace-core", "memtrace-cuda", "memtrace-analysis", "memtrace-macros"];
const HELLO: &str = include_str!("apps/hello.rs");

#[track_caller]
fn assert_reports(mut program: Command) {
    let printed = succeed(&mut program);
    let reported = |scope| printed.lines().any(|it| it.contains(scope) && it.contains("3.00 MiB"));
    assert!(reported("train_step") && reported("forward"), "{printed}");
}

/// Commits the working tree's files to a repository of their own, and returns its URL.
///
/// The place and the dates are fixed, so that cargo's cache gains a checkout only when a file changes.
fn publish(name: &str) -> Option<String> {
    if Command::new("git").arg("--version").output().is_err() {
        skip("git is not installed");
        return None;
    }
    let repository = target_directory().join(name);
    if repository.exists() {
        fs::remove_dir_all(&repository).unwrap();
    }
    fs::create_dir_all(&repository).unwrap();
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        // A hook that runs the tests would otherwise pass on the checkout's own index.
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test");
            git.env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", checkout()).current_dir(checkout());
        succeed(git.args(arguments));
    };
    git(&["init"]);
    git(&["add", "--all"]);
    git(&["commit", "--message", "The working tree"]);
    Some(file_url(&repository))
}

fn file_url(path: &Path) -> String {
    let path = path.to_str().unwrap().replace('\\', "/");
    format!("file:///{}", path.trim_start_matches('/'))
}

/// Packages crates as for a registry, and unpacks them in `directory`.
fn unpack_packages(packages: &[&str], directory: &Path) {
    fs::create_dir_all(directory).unwrap();
    let mut package = cargo(checkout(), &["package", "--offline", "--allow-dirty", "--no-verify"]);
    succeed(package.args(packages.iter().map(|name| format!("--package={name}"))));
    for name in packages {
        let archive = target_directory().join(format!("package/{name}-{VERSION}.crate"));
        // With the archive's own fixed dates, cargo would take an earlier run's build for fresh.
        succeed(Command::new("tar").arg("-xmzf").arg(archive).current_dir(directory));
    }
}

/// Installs the tool from `source`, and has it draw a page, which takes all of its templates.
fn assert_installs(directory: &Path, source: &[&str]) {
    succeed(cargo(directory, &["install", "--debug", "--root", "."]).args(source));
    let recording = checkout().join("memtrace-cli/tests/fixtures/h200/recording-leak.jsonl.gz");
    let mut tool = Command::new(directory.join("bin/memtrace"));
    let page = succeed(tool.args(["report", "--html", "-"]).arg(recording));
    assert!(page.contains("LEAK") && page.contains("</html>"));
    if cfg!(target_os = "linux") {
        let mut tool = Command::new(directory.join("bin/memtrace"));
        let printed = succeed(
            tool.args(["run", "sleep", "0.1"])
                .current_dir(directory)
                .env("XDG_CACHE_HOME", directory),
        );
        assert!(printed.contains("peak heap"), "{printed}");
    }
}

#[test]
fn a_git_url_is_all_that_a_new_crate_needs() {
    let Some(url) = publish("library.git") else { return };
    let app = App::new("from-git", &format!("[dependencies]\nmemtrace.git = '{url}'"), HELLO);
    // Offline, cargo would not clone even a local repository.
    succeed(&mut app.cargo(&["build"]));
    assert_reports(app.program());
}

#[test]
fn the_packaged_crates_hold_all_that_they_need() {
    let line = |name: &str| format!("{name}.path = 'crates/{name}-{VERSION}'\n");
    let (library, parts) = (line("memtrace"), PARTS.map(line));
    let app = App::new(
        "from-package",
        &format!("[dependencies]\n{library}[patch.crates-io]\n{}", parts.concat()),
        HELLO,
    );
    unpack_packages(&[&PARTS[..], &["memtrace"]].concat(), &app.path().join("crates"));
    assert_reports(app.build());
}

#[test]
#[ignore = "builds the command line's dependencies a second time"]
fn the_command_line_installs_from_a_git_url() {
    let Some(url) = publish("cli.git") else { return };
    assert_installs(TempDir::new().unwrap().path(), &["--locked", "--git", &url, "memtrace-cli"]);
}

#[test]
#[ignore = "builds the command line's dependencies a second time"]
fn the_command_line_installs_from_its_package() {
    let root = TempDir::new().unwrap();
    unpack_packages(
        &[&PARTS[..], &["memtrace", "memtrace-preload", "memtrace-cli"]].concat(),
        root.path(),
    );
    let patch = |name: &&str| {
        let unpacked = root.path().join(format!("{name}-{VERSION}"));
        format!("--config=patch.crates-io.{name}.path='{}'", unpacked.display())
    };
    let source: Vec<_> = PARTS
        .iter()
        .chain(&["memtrace", "memtrace-preload"])
        .map(patch)
        .chain([format!("--path=memtrace-cli-{VERSION}")])
        .collect();
    assert_installs(root.path(), &source.iter().map(String::as_str).collect::<Vec<_>>());
}
