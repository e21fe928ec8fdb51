//! `memtrace run`, on programs that know nothing of memtrace.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

use rustix::process::{Pid, Signal, kill_process};
use test_support::{Isolated, MIB};

use crate::support::{Folder, assert_contains};

/// It leaks in `keep`, on line 7, and its peak also has a buffer of C++'s.
const LEAKY: &str = "\
#include <cstdlib>
#include <cstring>
#include <unistd.h>
#include <vector>
void *volatile last;
void keep() {
    last = memset(malloc(1 << 20), 1, 1 << 20);
}
void sort() { std::vector<char> rows(20 << 20, 1); }
int main() {
    for (int i = 0; i < 100; i++) { keep(); usleep(25000); }
    sort();
    return 3;
}
";

fn compile(folder: &Folder, source: &str, flags: &[&str]) {
    folder.write("app.cc", source);
    let mut compiler = Command::new("c++");
    compiler.args(["-g", "app.cc", "-o", "app"]).args(flags).current_dir(folder.path(""));
    assert!(compiler.status().unwrap().success());
}

/// The library is unpacked in the folder, and not in the user's cache.
fn launcher(folder: &Folder) -> Command {
    let mut command = folder.command("run --");
    command.env("XDG_CACHE_HOME", folder.path("cache"));
    command
}

fn texts(output: &Output) -> [String; 2] {
    [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it).into_owned())
}

#[test]
fn a_leak_of_c_has_its_line_and_the_other_commands_read_the_recording() {
    let folder = Folder::new();
    compile(&folder, LEAKY, &[]);
    let output = launcher(&folder).arg("./app").output().unwrap();
    let [stdout, stderr] = texts(&output);
    assert_eq!((output.status.code(), &*stdout), (Some(3), ""), "{stderr}");
    let (_, verdict) = stderr.split_once("LEAK (thread main): heap").expect(&stderr);
    assert_contains(verdict, "by keep (app.cc:7)");
    assert_contains(&stderr, "20.0 MiB by sort (app.cc:9)");

    let run = folder.summary();
    assert_eq!(run["peaks"][0]["bytes"].as_u64().unwrap() / MIB, 120);
    let parts = run["rss_parts"].as_object().unwrap();
    assert!(parts["malloc"].as_u64() > Some(90 * MIB), "{parts:?}");
    assert_contains(&folder.run("flame run.jsonl -o -").stdout, "(thread main);main;keep");
    assert_eq!(folder.run("report --check run.jsonl").code, 1);
}

#[test]
fn arguments_and_streams_pass_through_and_children_get_recordings_of_their_own() {
    let folder = Folder::new();
    let script = r#"read line; echo "$line $1"; /bin/sleep 0.1; echo oops >&2; exit 7"#;
    let mut child = launcher(&folder).args(["sh", "-c", script, "sh", "-o b"]).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"a\n").unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = texts(&output);
    assert_eq!((output.status.code(), &*stdout), (Some(7), "a -o b\n"), "{stderr}");
    assert!(stderr.starts_with("oops\n"), "{stderr}");
    let (_, listed) = stderr.split_once("its children left 1 recording").expect(&stderr);
    folder.run(&format!("report {}", listed.lines().nth(1).unwrap())).quiet();
}

#[test]
fn a_signal_reaches_the_program_and_ends_the_command_alike_after_the_summary() {
    let folder = Folder::new();
    // For its first second, a program's signals are left to it.
    let mut child =
        launcher(&folder).args(["sh", "-c", "sleep 2; echo ready; read line"]).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let _open = child.stdin.take();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    assert_contains(&texts(&output)[1], "peak RSS");
    assert_eq!(folder.summary()["ending"], "signal");
}

#[test]
fn a_program_that_no_library_can_enter_is_refused_with_the_reason() {
    let folder = Folder::new();
    folder.run("run -- ./app").assert_error("no such program");
    compile(&folder, "int main() {}", &["-static"]);
    folder.run("run -- ./app").assert_error("is linked statically");
    compile(&folder, "int main() {}", &[]);
    folder.run("run -o app.cc -- ./app").assert_error("app.cc is not a recording");
    std::fs::set_permissions(folder.path("app"), PermissionsExt::from_mode(0o4755)).unwrap();
    folder.run("run -- ./app").assert_error("is setuid");
}

#[test]
fn a_program_with_memtrace_in_it_has_one_summary_with_its_scopes_and_its_lines() {
    #[inline(never)]
    fn remember() {
        std::mem::forget(std::hint::black_box(vec![1_u8; 1 << 20]));
    }
    let Some(Isolated(program)) = Isolated::prepare(|| {
        let _memtrace = memtrace::init();
        (0..60).for_each(|_| memtrace::resource_scope!("step", { remember() }));
    }) else {
        return;
    };
    let folder = Folder::new();
    let mut command = launcher(&folder);
    command.arg(program.get_program()).args(program.get_args());
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let [_, stderr] = texts(&command.output().unwrap());
    assert_eq!(stderr.matches("LEAK step: heap +1.00 MiB a call").count(), 1, "{stderr}");
    let (_, by) = stderr.rsplit_once(" by ").expect(&stderr);
    assert_contains(by, "tests/cli/launch.rs:");
}
