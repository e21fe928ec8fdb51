//! The helpers, on this machine. Those that need a device are tested on the simulated driver.

use std::collections::HashSet;
use std::hint::black_box;
use std::process::Command;

use memtrace::{DeviceInfo, ModelSize, Monitor, Snapshot};
use test_support::{Event, Events, isolated, skip};

fn monitor_events(monitor: Monitor, iterations: usize) -> Vec<Event> {
    let events =
        Events::during(|| (0..iterations).for_each(|index| monitor.after_iter("test", index)));
    events.with_target("memtrace::monitor")
}

#[test]
fn the_monitor_logs_after_each_interval() {
    let indices = |monitor, iterations| -> Vec<String> {
        monitor_events(monitor, iterations)
            .iter()
            .map(|event| event.fields["index"].clone())
            .collect()
    };
    assert_eq!(indices(Monitor::default(), 149), ["49", "99"]);
    assert_eq!(indices(Monitor::every(1).unwrap(), 2), ["0", "1"]);
    assert!(Monitor::every(0).unwrap_err().to_string().contains("at least 1"));
}

/// Compares the monitor with a tool that prints total, available, swap total and swap free.
fn assert_agrees_with(tool: &mut Command, figures: impl Fn(&[u64]) -> [u64; 4]) {
    let Some(output) = tool.output().ok().filter(|output| output.status.success()) else {
        return skip(&format!("{tool:?} does not run here"));
    };
    let event = monitor_events(Monitor::every(1).unwrap(), 1).remove(0);
    let ours = |name| event.fields[name].parse::<u64>().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let numbers: Vec<_> = text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [total, available, swap_total, swap_free] = figures(&numbers);

    assert_eq!(
        Some(ours("memory_total_bytes")),
        memtrace::measure("step", || ()).1.memory_limit_bytes
    );
    assert!(!event.fields.values().any(|value| value.contains("NaN")), "{event:?}");
    assert_eq!(event.fields.contains_key("swap_used_pct"), ours("swap_total_bytes") > 0);
    if ours("memory_total_bytes") < total || ours("swap_total_bytes") < swap_total {
        return skip("a container's limit is the total here, and the tool shows the machine's");
    }
    assert_eq!((ours("memory_total_bytes"), ours("swap_total_bytes")), (total, swap_total));
    assert_eq!(ours("memory_used_bytes") + ours("memory_available_bytes"), total);
    // Other tests allocate between the two readings.
    assert!(ours("memory_available_bytes").abs_diff(available) < (total / 20).max(1 << 30));
    assert!(ours("swap_available_bytes").abs_diff(swap_free) <= swap_total / 20);
}

#[test]
fn the_monitor_agrees_with_free() {
    assert_agrees_with(Command::new("free").arg("-b"), |row| [row[0], row[5], row[6], row[8]]);
}

#[test]
fn the_monitor_agrees_with_psutil() {
    let script = "import psutil as p; m, s = p.virtual_memory(), p.swap_memory(); \
                  print(m.total, m.available, s.total, s.free)";
    // A version manager's Python on the path does not see the distribution's packages.
    let system = "/usr/bin/python3";
    let import = Command::new(system).args(["-c", "import psutil"]).output();
    let python = if import.is_ok_and(|run| run.status.success()) { system } else { "python3" };
    assert_agrees_with(Command::new(python).args(["-c", script]), |row| row.try_into().unwrap());
}

#[test]
fn with_no_subscriber_the_helpers_print_their_lines() {
    let child = isolated(|| {
        Monitor::every(2).unwrap().after_iter("validation", 1);
        ModelSize::new("Net").with_count(1000, None).log();
    });
    let lines: Vec<_> = child.stderr.lines().collect();
    assert!(lines[0].starts_with("validation iteration 2  memory "), "{lines:?}");
    assert_eq!(lines[1..], ["Net contains 1.00K parameters."]);
}

#[test]
fn a_trimmed_snapshot_leaves_out_pages_that_were_freed() {
    isolated(|| {
        let before = Snapshot::capture();
        let mut blocks: Vec<_> = (0..8192).map(|_| black_box(vec![1_u8; 8192])).collect();
        // The last block keeps the allocator from shrinking its arena by itself.
        blocks.drain(..8191);
        let grown = |now: Snapshot| (&now - &before).rss_delta_bytes().unwrap();
        assert!(grown(Snapshot::capture()) > 32 << 20 || !cfg!(target_env = "gnu"));
        assert!(grown(Snapshot::capture_trimmed()) < 8 << 20);
    });
}

#[test]
fn the_cpu_is_last_and_is_found_by_index_or_text() {
    let cpu = DeviceInfo::cpu();
    assert_eq!(memtrace::devices(), [DeviceInfo::gpus(), std::slice::from_ref(&cpu)].concat());
    let found = [DeviceInfo::by_index(-1), " CPU ".parse().ok(), "-1".parse().ok()];
    assert_eq!(HashSet::from(found), HashSet::from([Some(cpu.clone())]));
    assert!(cpu.to_string().starts_with("[-1] CPU [") && cpu.to_string().ends_with("iB]"));

    let json = serde_json::to_string(&cpu).unwrap();
    assert_eq!(serde_json::from_str::<DeviceInfo>(&json).unwrap(), cpu);
}

#[test]
fn an_unknown_device_is_none_or_an_error_that_lists_the_others() {
    assert_eq!((DeviceInfo::by_index(99), DeviceInfo::by_index(-2)), (None, None));
    for text in ["cuda:99", "cuda:-1", "cuda:", "tpu", ""] {
        let error = text.parse::<DeviceInfo>().unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("there is no device {text:?}")) && error.ends_with("cpu"),
            "{error}"
        );
    }
}
