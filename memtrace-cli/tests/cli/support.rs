//! Runs the command, and writes recordings whose figures a test chooses.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use test_support::{GIB, MIB};

/// Written by the first release's recorder. It is never regenerated.
pub const FIXTURE: &str = include_str!("../fixtures/format-1.jsonl");

/// A name that would end a script, open a tag, leave an attribute and steer a terminal.
pub const HOSTILE: &str = "</script><img src=x onerror=\"window.ran=1\">&amp;'\n\u{1b}[31m\u{9b}";

/// The folder that the command runs in.
pub struct Folder(TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder whose `run.jsonl` holds `content`.
    pub fn with(content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("run.jsonl", content);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.pipe(arguments, b"")
    }

    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // The command may refuse its input before reading all of it.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Ran { code: output.status.code().expect("no signal ends the command"), stdout, stderr }
    }

    /// The JSON for `run.jsonl`, which must be read without a warning.
    #[track_caller]
    pub fn summary(&self) -> Value {
        self.run("report --json run.jsonl").quiet().json()["runs"][0].take()
    }
}

impl Ran {
    /// Checks that the command succeeded with nothing on standard error.
    #[track_caller]
    pub fn quiet(self) -> Self {
        assert_eq!((self.code, &*self.stderr), (0, ""), "{}", self.stdout);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Checks for a line of standard output that is `expected`, whatever its alignment.
    #[track_caller]
    pub fn assert_line(&self, expected: &str) {
        let found =
            self.stdout.lines().any(|line| line.split_whitespace().eq(expected.split_whitespace()));
        assert!(found, "no line {expected:?} in\n{}{}", self.stdout, self.stderr);
    }

    /// Checks that the command ended with status 2, no result and one line that holds `cause`.
    #[track_caller]
    pub fn assert_error(&self, cause: &str) {
        assert_eq!(
            (self.code, &*self.stdout, self.stderr.lines().count()),
            (2, "", 1),
            "{}",
            self.stderr
        );
        assert!(self.stderr.contains(cause), "no {cause:?} in {}", self.stderr);
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The value of `key` in each element of an array.
pub fn pluck(array: &Value, key: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[key].clone()).collect()
}

/// A recording of an imagined process with 8 GiB of memory, in which each line takes 1 ms.
pub struct Story {
    text: String,
    now_ns: u64,
    calls: u64,
    /// The calls that are open, each with the highest heap so far.
    open: Vec<(Value, u64)>,
    pub heap: u64,
    pub rss: u64,
}

impl Story {
    pub fn new() -> Self {
        Self::of_rank(0)
    }

    pub fn of_rank(rank: u32) -> Self {
        let header = json!({
            "type": "header", "format": 1, "pid": 7, "rank": rank, "host": "node",
            "start_unix_ms": 1_800_000_000_000 + u64::from(rank), "memory_limit_bytes": 8 * GIB,
        });
        Self {
            text: format!("{header}\n"),
            now_ns: 0,
            calls: 0,
            open: vec![],
            heap: MIB,
            rss: 40 * MIB,
        }
    }

    /// `steps` calls of `step`, whose `forward` needs `scratch` bytes and keeps `kept` more.
    pub fn training(steps: u64, scratch: u64, kept: u64) -> Self {
        let mut story = Self::new();
        for _ in 0..steps {
            story.enter("step").enter("forward").keep(kept).spike(scratch).leave().leave();
        }
        story
    }

    pub fn enter(&mut self, scope: &str) -> &mut Self {
        self.enter_with(scope, &json!({}))
    }

    /// `keys` go into both of the call's lines.
    pub fn enter_with(&mut self, scope: &str, keys: &Value) -> &mut Self {
        self.calls += 1;
        let parent = self.open.last().map(|(parent, _)| parent);
        let path =
            parent.map_or(scope.into(), |it| format!("{}/{scope}", it["path"].as_str().unwrap()));
        let opening = json!({
            "type": "open", "id": self.calls, "parent": parent.map(|it| &it["id"]), "scope": scope,
            "path": path, "thread": 1, "start_ns": self.now_ns,
            "process_heap_bytes": self.heap, "rss_bytes": self.rss,
        });
        let opening = merged(opening, keys);
        self.line(&opening);
        self.open.push((opening, self.heap));
        self
    }

    pub fn keep(&mut self, bytes: u64) -> &mut Self {
        self.heap += bytes;
        self.spike(0)
    }

    pub fn spike(&mut self, bytes: u64) -> &mut Self {
        for (_, peak) in &mut self.open {
            *peak = (*peak).max(self.heap + bytes);
        }
        self
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.now_ns += millis * 1_000_000;
        self
    }

    pub fn leave(&mut self) -> &mut Self {
        self.leave_with(&json!({}))
    }

    pub fn leave_with(&mut self, keys: &Value) -> &mut Self {
        let (opening, peak) = self.open.pop().unwrap();
        let [start, entry] =
            ["start_ns", "process_heap_bytes"].map(|key| opening[key].as_u64().unwrap());
        let figures = json!({
            "type": "scope", "file": "src/main.rs", "line": 1, "elapsed_ns": self.now_ns - start,
            "heap_delta_bytes": self.heap as i64 - entry as i64, "heap_peak_delta_bytes": peak - entry,
            "process_heap_entry_bytes": entry, "process_heap_bytes": self.heap,
            "process_heap_peak_bytes": peak, "rss_bytes": self.rss, "rss_delta_bytes": 0,
            "memory_limit_bytes": 8 * GIB,
        });
        self.line(&merged(merged(opening, &figures), keys))
    }

    /// Ends the call under the innermost, as a future or a guard dropped early does.
    pub fn leave_outer(&mut self) -> &mut Self {
        let last = self.open.len() - 1;
        self.open.swap(last, last - 1);
        self.leave()
    }

    pub fn line(&mut self, line: &Value) -> &mut Self {
        self.text += &line.to_string();
        self.text.push('\n');
        self.now_ns += 1_000_000;
        self
    }

    pub fn ended(&mut self) -> String {
        self.line(&json!({ "type": "end", "at_ns": self.now_ns })).killed()
    }

    pub fn killed(&self) -> String {
        self.text.clone()
    }
}

/// The keys for a report with one device.
pub fn device(peak: u64, total: u64, exact: bool) -> Value {
    json!({ "devices": [{
        "device": "cuda:0", "vram_source": if exact { "pool" } else { "device" },
        "vram_total_bytes": total, "vram_delta_bytes": 0, "vram_current_bytes": GIB,
        "vram_peak_bytes": peak, "vram_peak_exact": exact, "synced": true,
    }] })
}

/// `cuda:0`, a card of 16 GiB, divided among owners given by their paths and bytes.
pub fn card(owners: &[(&str, u64)], beside: &Value) -> Value {
    let owner = |&(path, bytes): &(&str, u64)| json!({ "path": path, "bytes": bytes, "file": (!path.is_empty()).then_some("src/model.rs"), "line": 41 });
    json!({
        "resource": "vram", "device": "cuda:0", "bytes": owners.iter().map(|it| it.1).sum::<u64>(),
        "owners": owners.iter().map(owner).collect::<Value>(), "beside": beside,
        "limit": { "bytes": 16 * GIB, "kind": "card" },
    })
}

/// The line for what `device` spent on the first call, which is named `forward`.
pub fn device_time(device: &str, elapsed_ns: u64) -> Value {
    json!({
        "type": "device_time", "id": 1, "scope": "forward", "path": "forward", "device": device,
        "start_ns": 0, "device_elapsed_ns": elapsed_ns,
    })
}

/// The line for a request of 1.5 GiB that `step/forward` was refused.
pub fn refusal(at_ns: u64, recovered: bool, holdings: &Value) -> Value {
    json!({
        "type": "out_of_memory", "at_ns": at_ns, "requested_bytes": 1536 * MIB, "path": "step/forward",
        "fields": { "batch": 24 }, "recovered": recovered, "holdings": holdings,
    })
}

/// The line for a reading of the host, whose heap `load` holds but for an estimated 1 MiB.
pub fn sample(at_ns: u64, heap: u64, rss_peak: u64) -> Value {
    let owners = json!([
        { "path": "load", "bytes": heap - MIB, "file": "src/main.rs", "line": 7 },
        { "path": "", "bytes": MIB, "estimated": true },
    ]);
    json!({
        "type": "sample", "at_ns": at_ns, "rss_bytes": heap + 8 * MIB, "rss_peak_bytes": rss_peak,
        "memory_limit_bytes": 8 * GIB,
        "holdings": [{
            "resource": "heap", "bytes": heap, "owners": owners,
            "limit": { "bytes": 8 * GIB, "kind": "cgroup" },
        }],
    })
}

/// A recording as it would be without the counting allocator.
pub fn without_heap(recording: &str) -> String {
    let strip = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.as_object_mut().unwrap().retain(|key, _| !key.contains("heap"));
        line.to_string() + "\n"
    };
    recording.lines().map(strip).collect()
}

fn merged(mut object: Value, keys: &Value) -> Value {
    object.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    object
}
