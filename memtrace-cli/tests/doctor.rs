//! `memtrace doctor` on the simulated driver, which is made to break each assumption in turn.

#![cfg(all(target_os = "linux", feature = "cuda"))]

use std::collections::BTreeSet;
use std::process::{Command, Output};

use cuda_tests::StandIn;
use serde_json::{Value, json};

fn doctor(stand_in: &StandIn, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
    stand_in.apply(command.arg("doctor").args(arguments)).output().unwrap()
}

fn text(stand_in: &StandIn, arguments: &[&str]) -> String {
    String::from_utf8(doctor(stand_in, arguments).stdout).unwrap()
}

/// The JSON output.
struct Diagnosis(Value);

impl Diagnosis {
    fn of(stand_in: &StandIn) -> Self {
        Self::with(stand_in, &[])
    }

    /// Also checks that the exit code is 1 if a check failed, and 0 if none did.
    fn with(stand_in: &StandIn, arguments: &[&str]) -> Self {
        let output = doctor(stand_in, &[&["--json"], arguments].concat());
        let json = serde_json::from_slice(&output.stdout);
        let diagnosis = Self(json.unwrap_or_else(|error| panic!("{error}: {output:?}")));
        let failed = !diagnosis.named("fail").is_empty();
        assert_eq!(output.status.code(), Some(failed.into()), "{output:?}");
        diagnosis
    }

    fn checks(&self) -> &[Value] {
        self.0["checks"].as_array().unwrap()
    }

    fn check(&self, name: &str) -> &Value {
        self.checks().iter().find(|check| check["name"] == name).unwrap()
    }

    /// The names of the checks with this status.
    fn named(&self, status: &str) -> Vec<&str> {
        let checks = self.checks().iter().filter(|check| check["status"] == status);
        checks.map(|check| check["name"].as_str().unwrap()).collect()
    }

    fn median_ns(&self, name: &str) -> Option<u64> {
        let timings = self.0["timings"].as_array().unwrap();
        timings.iter().find(|timing| timing["name"] == name)?["median_ns"].as_u64()
    }
}

/// Declares a test for each way to break the driver, with exactly the checks that it must fail.
macro_rules! breakages {
    ($($test:ident: $settings:literal => [$($check:literal),+],)*) => {
        $(#[test]
        fn $test() {
            let diagnosis = Diagnosis::of(&StandIn::new($settings));
            assert_eq!(diagnosis.named("fail"), [$($check),+], "{:#}", diagnosis.0);
        })*

        const BROKEN_CHECKS: &[&str] = &[$($($check),+),*];
    };
}

breakages! {
    a_driver_that_cannot_start_fails: "fail.cuInit=803" => ["driver-starts"],
    a_driver_that_crashes_at_the_start_fails: "crash.cuInit" => ["driver-starts"],
    a_driver_that_initialises_itself_fails: "quirk=inits-itself" => ["uninitialised"],
    a_query_that_creates_a_context_fails: "quirk=state-creates-context" => ["context-state"],
    a_pop_that_keeps_the_context_fails: "quirk=pop-keeps-context" => ["context-visit"],
    a_sync_that_does_not_wait_fails: "quirk=sync-returns-early" => ["sync-waits"],
    a_card_that_misses_allocations_fails: "quirk=card-misses-allocations" => ["whole-card"],
    a_pool_that_miscounts_fails: "quirk=used-is-reserved" => [
        "pool-used", "high-mark", "reset-to-current", "busy-stream", "teardown-used",
        "teardown-mark", "scope-figures"
    ],
    a_mark_that_forgets_fails: "quirk=mark-forgets" => [
        "high-mark", "reset-to-current", "busy-stream", "teardown-mark", "scope-figures"
    ],
    a_reset_to_zero_fails: "quirk=reset-to-zero" => ["reset-to-current"],
    use_that_lags_behind_a_busy_stream_fails: "quirk=used-lags" => ["busy-stream"],
    a_sync_that_keeps_the_reserve_fails: "quirk=sync-keeps-reserve" => ["sync-releases"],
    a_teardown_that_frees_the_pool_fails: "quirk=teardown-frees-pool" => ["teardown-used"],
    a_teardown_that_clears_the_marks_fails: "quirk=teardown-clears-marks" => ["teardown-mark"],
    reads_refused_on_the_capturing_thread_fail: "quirk=relaxed-refused-here" => [
        "capture-reads", "scope-in-capture"
    ],
    reads_refused_on_other_threads_fail: "quirk=relaxed-refused-elsewhere" => [
        "capture-reads-other"
    ],
    a_legacy_stream_that_sees_no_capture_fails: "quirk=legacy-blind" => [
        "capture-blocking", "capture-per-thread", "scope-in-capture"
    ],
    a_legacy_stream_that_misses_a_per_thread_capture_fails: "quirk=legacy-blind-to-per-thread" => [
        "capture-per-thread"
    ],
    a_probe_that_ruins_the_capture_fails: "quirk=legacy-ruins-capture" => [
        "capture-blocking", "capture-per-thread", "scope-in-capture"
    ],
    a_sync_that_ruins_a_capture_silently_fails: "quirk=sync-ruins-silently" => ["capture-sync"],
}

#[test]
fn a_missing_required_symbol_fails_by_name() {
    let diagnosis = Diagnosis::of(&StandIn::without("cuStreamIsCapturing"));
    assert_eq!(diagnosis.check("required-symbols")["seen"], "no cuStreamIsCapturing");
}

#[test]
fn every_check_passes_on_a_sound_driver_and_has_a_test_that_fails_it() {
    let diagnosis = Diagnosis::of(&StandIn::new(""));
    assert_eq!(diagnosis.named("pass").len(), diagnosis.checks().len(), "{:#}", diagnosis.0);
    let broken: BTreeSet<_> = BROKEN_CHECKS.iter().copied().chain(["required-symbols"]).collect();
    assert_eq!(BTreeSet::from_iter(diagnosis.named("pass")), broken);
}

#[test]
fn the_machine_is_described_and_a_simulated_driver_is_called_one() {
    let stand_in = StandIn::new("devices=2,total.1=2GiB,integrated.1").env("MEMTRACE_RANK", "3");
    let Diagnosis(json) = Diagnosis::of(&stand_in);
    assert_eq!([&json["simulated"], &json["rank"]], [&json!(true), &json!(3)]);
    assert!(json["memory_limit_bytes"].as_u64().unwrap() > 0);
    let second = json!({
        "ordinal": 1, "name": "simulated GPU 1", "total_bytes": 2_u64 << 30,
        "pools": true, "integrated": true,
    });
    assert_eq!(json["devices"][1], second);

    let text = text(&stand_in, &[]);
    for part in [
        "driver        simulated, CUDA 13.0, /",
        "[1] simulated GPU 1 [2.00 GiB], shares system RAM",
        "rank          3",
        "21 passed, 0 failed, 0 skipped\nThe driver is simulated",
    ] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn a_failure_prints_what_was_expected_and_what_was_seen() {
    let text = text(&StandIn::new("quirk=reset-to-zero"), &[]);
    let failure = text.lines().map(str::trim).skip_while(|line| !line.starts_with("FAIL"));
    assert_eq!(
        failure.take(3).collect::<Vec<_>>(),
        [
            "FAIL     reset-to-current     A reset moves the high mark to what is in use",
            "expected: the mark after a reset is 4.00 MiB (4194304 bytes)",
            "seen:     0 B (0 bytes)",
        ]
    );
}

#[test]
fn without_a_gpu_every_check_is_skipped_with_the_reason() {
    for (stand_in, reason) in [
        (StandIn::absent(), "no CUDA driver was found"),
        (StandIn::new("stub"), "the driver is a toolkit's stub"),
        (StandIn::new("devices=0"), "the driver sees no GPU"),
    ] {
        let diagnosis = Diagnosis::of(&stand_in);
        assert_eq!(diagnosis.named("skipped").len(), 21);
        assert!(
            diagnosis.checks().iter().all(|check| check["reason"] == reason),
            "{}",
            diagnosis.0
        );
        assert_eq!(diagnosis.0["timings"], json!([]));
    }
}

#[test]
fn what_a_device_or_driver_cannot_do_is_skipped_and_the_rest_is_checked() {
    for (stand_in, check, reason) in [
        (StandIn::new("pools=0"), "high-mark", "the device has no memory pools"),
        (StandIn::without("cuLaunchHostFunc"), "busy-stream", "the driver has no cuLaunchHostFunc"),
        (StandIn::new("tenant=16GiB"), "pool-used", "the device is full or taken"),
    ] {
        let diagnosis = Diagnosis::of(&stand_in);
        assert!(diagnosis.check(check)["reason"].as_str().unwrap().starts_with(reason));
        assert_eq!(diagnosis.named("fail"), [""; 0], "{:#}", diagnosis.0);
        assert_eq!(diagnosis.check("capture-reads")["status"], "pass");
    }
}

#[test]
fn a_crash_costs_only_the_check_that_met_it() {
    let diagnosis = Diagnosis::of(&StandIn::new("crash.cuMemAlloc_v2"));
    assert_eq!((diagnosis.named("fail"), diagnosis.named("pass").len()), (vec!["whole-card"], 20));
    assert!(diagnosis.check("whole-card")["seen"].as_str().unwrap().contains("SIGABRT"));
}

#[test]
fn a_hang_is_cut_short() {
    let hangs = StandIn::new("delay_ms.cuMemAlloc_v2=600000");
    let diagnosis = Diagnosis::with(&hangs, &["--timeout", "3"]);
    assert_eq!(diagnosis.check("whole-card")["expected"], "an answer within 3 s");
}

#[test]
fn errors_are_given_by_name_and_unknown_ones_by_number() {
    let seen =
        |settings| Diagnosis::of(&StandIn::new(settings)).check("whole-card")["seen"].clone();
    assert_eq!(seen("dead=700"), "CUDA_ERROR_ILLEGAL_ADDRESS (700)");
    assert_eq!(seen("dead=31337"), "error 31337");
}

#[test]
fn the_device_asked_for_is_the_one_checked() {
    let diagnosis = Diagnosis::with(&StandIn::new("devices=2,dead.0=700"), &["--device", "1"]);
    assert_eq!(diagnosis.named("pass").len(), 21, "{:#}", diagnosis.0);
}

#[test]
fn a_device_that_does_not_exist_is_an_error_that_lists_those_that_do() {
    let output = doctor(&StandIn::new("devices=2"), &["--device", "2"]);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(
        message.contains("no device 2") && message.contains("1 (simulated GPU 1)"),
        "{message}"
    );
}

#[test]
fn variables_that_turn_memtrace_down_do_not_fail_the_checks() {
    let stand_in = StandIn::new("").env("MEMTRACE", "off").env("MEMTRACE_SYNC", "none");
    assert_eq!(Diagnosis::of(&stand_in).named("pass").len(), 21);
}

#[test]
fn a_slow_call_shows_in_its_own_time_and_in_the_scopes() {
    let diagnosis =
        Diagnosis::of(&StandIn::new("delay_ms.cuCtxSynchronize=8,delay_ms.cuCtxRecordEvent=8"));
    for name in ["cuCtxSynchronize", "a scope's figures from raw calls", "a whole scope"] {
        assert!(diagnosis.median_ns(name).unwrap() >= 8_000_000, "{name}");
    }
    assert!(diagnosis.median_ns("cuCtxGetCurrent") < diagnosis.median_ns("cuCtxSynchronize"));
}

#[test]
fn a_failure_still_shows_in_the_exit_code_when_nobody_reads() {
    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_memtrace"));
    let stand_in = StandIn::new("quirk=reset-to-zero");
    let output = stand_in.apply(command.arg("doctor")).stdout(closed_pipe).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &[][..]));
}
