//! Ranks, from the environment and under a real launcher.

use std::process::Command;

use memtrace::layer::{Collector, Console};
use memtrace::{ModelSize, resource_scope};
use test_support::{Events, Isolated, collect, isolated, isolated_with, skip};
use tracing_subscriber::prelude::*;

fn job() {
    let collector = Collector::new();
    tracing_subscriber::registry().with(Console::new()).with(collector.clone()).init();
    resource_scope!("step", {});
    ModelSize::new("Net").with_count(5, None).log();
    memtrace::log_gpu_memory("loaded");
    println!(
        "collected {:?}",
        collector.reports().iter().map(|report| report.rank).collect::<Vec<_>>()
    );
}

#[test]
fn events_carry_the_rank_only_in_a_distributed_job() {
    isolated(|| {
        assert_eq!((memtrace::rank(), memtrace::is_rank0()), (0, true));
        assert_eq!(collect(|| resource_scope!("alone", {}))[0].rank, None);

        memtrace::set_rank(5);
        let events = Events::during(|| resource_scope!("late", {}));
        assert_eq!(events.with_target("memtrace")[0].fields["rank"], "5");
    });
}

#[test]
fn the_programs_setting_beats_ours_which_beats_the_launchers() {
    isolated_with(&[("MEMTRACE_RANK", " 7 "), ("RANK", "3")], || {
        assert_eq!(memtrace::rank(), 7);
        memtrace::set_rank(0);
        assert!(memtrace::is_rank0());
    });
}

#[test]
fn print_ranks_chooses_who_prints() {
    let cases = [("", 0), ("ALL", 3), ("0, 3", 3), ("0,2", 0)];
    let children = cases
        .map(|(ranks, _)| isolated_with(&[("RANK", "3"), ("MEMTRACE_PRINT_RANKS", ranks)], job));
    for (child, (ranks, lines)) in children.iter().zip(cases) {
        assert_eq!(child.lines_with("[rank 3] ").len(), lines, "{ranks:?}: {}", child.stderr);
        assert!(child.stdout.contains("collected [Some(3)]"));
    }
}

#[test]
fn under_mpirun_only_rank_0_prints_and_every_rank_collects() {
    let Some(Isolated(child)) = Isolated::prepare(job) else { return };
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]);
    mpirun.arg(child.get_program()).args(child.get_args());
    for (name, value) in child.get_envs() {
        match value {
            Some(value) => mpirun.env(name, value),
            None => mpirun.env_remove(name),
        };
    }
    let Ok(output) = mpirun.output() else { return skip("mpirun is not installed") };
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");

    for rank in 0..3 {
        assert!(stdout.contains(&format!("collected [Some({rank})]")), "{stdout}");
    }
    for line in ["step  RSS", "Net contains 5 parameters.", "loaded: no CUDA device in use"] {
        assert_eq!(stderr.matches(line).count(), 1, "{stderr}");
        assert!(stderr.contains(&format!("[rank 0] {line}")), "{stderr}");
    }
}
