//! The example and the alert rule, under a real Prometheus and its `promtool`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use test_support::{KIB, skip};

use crate::wait_for;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/alerts.yml");

/// If not, the calling test is skipped.
fn is_installed() -> bool {
    let runs = |program| Command::new(program).arg("--version").output().is_ok();
    let is_installed = runs("prometheus") && runs("promtool");
    if !is_installed {
        skip("Prometheus is not installed; Debian's package `prometheus` has it and promtool");
    }
    is_installed
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}

/// Has `promtool` parse a page, and check its names and help texts.
#[track_caller]
pub fn check_metrics(page: &str) {
    if is_installed() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(page.as_bytes()).and_then(|()| file.rewind()).unwrap();
        assert_eq!(succeed(Command::new("promtool").args(["check", "metrics"]).stdin(file)), "");
    }
}

/// A process that serves on loopback until this is dropped.
struct Server {
    process: Child,
    address: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Server {
    fn example(arguments: &[&str]) -> Self {
        // Another process may take the port before the example does, which then says so and ends.
        wait_for("the example to serve", || {
            let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            let mut example = Command::new(env!("CARGO_BIN_EXE_metrics-example"));
            example.arg(address.port().to_string()).args(arguments);
            example
                .env_clear()
                .env("RUST_LOG", "off")
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            let mut server =
                Self { process: example.spawn().unwrap(), address: address.to_string() };
            let Some(line) = BufReader::new(server.process.stdout.as_mut()?).lines().next() else {
                let error = std::io::read_to_string(server.process.stderr.as_mut()?).unwrap();
                assert!(error.contains("in use"), "{error}");
                return None;
            };
            assert_eq!(line.unwrap(), format!("serving http://{address}/metrics"));
            Some(server)
        })
    }

    /// A Prometheus with the shipped rules, which scrapes each of the named jobs.
    fn prometheus(folder: &Path, jobs: [(&str, &Self); 2]) -> Self {
        let scrape = |(name, job): (&str, &Self)| json!({ "job_name": name, "static_configs": [{ "targets": [job.address] }] });
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [RULES],
            "scrape_configs": jobs.map(scrape),
        });
        fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let log = folder.join("log");
        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg("--web.listen-address=127.0.0.1:0")
            .current_dir(folder)
            .stderr(File::create(&log).unwrap())
            .spawn();
        let mut server = Self { process: process.unwrap(), address: String::new() };
        server.address = wait_for("Prometheus to be ready", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(server.process.try_wait().unwrap().is_none(), "Prometheus ended:\n{log}");
            let listening = log.lines().find(|line| line.contains("\"Listening on\""))?;
            let address = listening.split(' ').find_map(|word| word.strip_prefix("address="))?;
            log.contains("Server is ready").then(|| address.to_owned())
        });
        server
    }

    fn page(&self) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// The labels and the value of each series that answers the query.
    fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let mut promtool = Command::new("promtool");
        promtool.args([
            "query",
            "-o",
            "json",
            "instant",
            &format!("http://{}", self.address),
            query,
        ]);
        let answers: Vec<Value> = serde_json::from_str(&succeed(&mut promtool)).unwrap();
        let value = |answer: &Value| answer["value"][1].as_str().unwrap().parse().unwrap();
        answers.iter().map(|answer| (answer["metric"].clone(), value(answer))).collect()
    }

    /// Waits for the query to have an answer, which must be one series.
    #[track_caller]
    fn only(&self, query: &str) -> (Value, f64) {
        let mut answers = wait_for(query, || Some(self.query(query)).filter(|it| !it.is_empty()));
        assert_eq!(answers.len(), 1, "{query}: {answers:?}");
        answers.remove(0)
    }
}

#[test]
fn prometheus_scrapes_the_example_and_tells_the_leaking_job_from_the_healthy_one() {
    if !is_installed() {
        return;
    }
    let (leaking, healthy) = (Server::example(&[]), Server::example(&["--fixed"]));
    let folder = tempfile::tempdir().unwrap();
    let prometheus =
        Server::prometheus(folder.path(), [("leaking", &leaking), ("healthy", &healthy)]);

    prometheus.only(r#"count(memtrace_scope_calls_total{scope="train_step"} > 60) == 2"#);
    let (labels, _) = prometheus.only("memtrace_leak_owner_bytes > 0");
    assert_eq!([&labels["job"], &labels["owner"]], ["leaking", "train_step/forward"]);
    let (_, bytes) = prometheus.only("memtrace_leak_per_call_bytes > 0");
    assert!((250 * KIB..270 * KIB).contains(&(bytes as u64)), "{bytes}");
    // Whether it has less than an hour depends on the machine. This is the rule's own join.
    let (labels, _) = prometheus.only(
        "0 < memtrace_leak_time_left_seconds < +Inf
         and ignoring (resource, device) increase(memtrace_scope_calls_total[1h]) > 0",
    );
    assert_eq!([&labels["job"], &labels["resource"]], ["leaking", "heap"]);
    check_metrics(&leaking.page());
}

#[test]
fn the_rule_is_well_formed_and_fires_for_a_leak_and_not_for_a_healthy_job() {
    if is_installed() {
        succeed(Command::new("promtool").args(["check", "rules", RULES]));
        let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/alerts.test.yml");
        succeed(Command::new("promtool").args(["test", "rules", cases]));
    }
}
