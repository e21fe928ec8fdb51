//! `memtrace doctor` on the simulated driver, which is made to break each assumption in turn.

#![cfg(all(target_os = "linux", feature = "cuda"))]

use std::collections::BTreeSet;
use std::process::{Command, Output};

use cuda_tests::StandIn;
use serde_json::{Value, json};

const CHECK_COUNT: usize = 43;

/// A driver with CUPTI and NVML.
fn complete(settings: &str) -> StandIn {
    StandIn::new(settings).with_cupti().with_nvml()
}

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
            let diagnosis = Diagnosis::of(&complete($settings));
            assert_eq!(diagnosis.named("fail"), [$($check),+], "{:#}", diagnosis.0);
        })*

        const BROKEN_CHECKS: &[&str] = &[$($($check),+),*];
    };
}

breakages! {
    a_driver_that_cannot_start_fails: "fail.cuInit=803" => ["driver-starts"],
    a_driver_that_crashes_at_the_start_fails: "crash.cuInit" => ["driver-starts"],
    a_driver_that_initialises_itself_fails: "quirk=inits-itself" => [
        "uninitialised", "listener-start"
    ],
    a_query_that_creates_a_context_fails: "quirk=state-creates-context" => ["context-state"],
    a_pop_that_keeps_the_context_fails: "quirk=pop-keeps-context" => ["context-visit"],
    a_sync_that_does_not_wait_fails: "quirk=sync-returns-early" => ["sync-waits"],
    a_card_that_misses_allocations_fails: "quirk=card-misses-allocations" => [
        "whole-card", "nvml-share"
    ],
    a_pool_that_miscounts_fails: "quirk=used-is-reserved" => [
        "pool-used", "high-mark", "reset-to-current", "busy-stream", "teardown-used",
        "teardown-mark", "scope-figures", "listener-pool"
    ],
    a_mark_that_forgets_fails: "quirk=mark-forgets" => [
        "high-mark", "reset-to-current", "busy-stream", "teardown-mark", "scope-figures",
        "listener-pool"
    ],
    a_reset_to_zero_fails: "quirk=reset-to-zero" => ["reset-to-current"],
    use_that_lags_behind_a_busy_stream_fails: "quirk=used-lags" => ["busy-stream"],
    a_sync_that_keeps_the_reserve_fails: "quirk=sync-keeps-reserve" => ["sync-releases"],
    a_teardown_that_frees_the_pool_fails: "quirk=teardown-frees-pool" => ["teardown-used"],
    a_teardown_that_clears_the_marks_fails: "quirk=teardown-clears-marks" => ["teardown-mark"],
    reads_refused_on_the_capturing_thread_fail: "quirk=relaxed-refused-here" => [
        "capture-reads", "scope-in-capture", "capture-legacy", "capture-queries",
        "listener-capture"
    ],
    reads_refused_on_other_threads_fail: "quirk=relaxed-refused-elsewhere" => [
        "capture-reads-other", "capture-legacy", "listener-capture"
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
    a_sync_that_ruins_a_capture_silently_fails: "quirk=sync-ruins-silently" => [
        "capture-sync", "capture-event"
    ],
    a_context_id_that_repeats_fails: "quirk=context-id-repeats" => ["context-id"],
    an_event_that_does_not_wait_fails: "quirk=context-event-returns-early" => [
        "event-waits", "event-time"
    ],
    an_event_that_misses_non_blocking_streams_fails: "quirk=context-event-misses-non-blocking" => [
        "event-waits", "event-time"
    ],
    an_event_that_releases_the_cache_fails: "quirk=context-event-releases-cache" => [
        "event-keeps-cache"
    ],
    a_legacy_stream_that_waits_for_no_other_fails: "quirk=legacy-waits-for-itself" => [
        "legacy-waits"
    ],
    a_legacy_wait_that_ruins_a_hidden_capture_fails: "quirk=legacy-wait-ruins-capture" => [
        "capture-legacy"
    ],
    a_wrong_elapsed_time_fails: "quirk=elapsed-time-wrong" => ["event-time"],
    a_capture_that_outlives_its_stream_fails: "quirk=destroy-keeps-capture" => ["capture-destroy"],
    a_plain_block_that_outlives_its_context_fails: "quirk=teardown-keeps-plain" => [
        "teardown-plain"
    ],
    a_release_that_frees_mapped_memory_fails: "quirk=release-frees-mapped" => ["virtual-lifetime"],
    hidden_graph_memory_fails: "quirk=graph-memory-hidden" => ["graph-memory", "listener-graph"],
    a_capture_that_allocates_at_once_fails: "quirk=capture-allocates-at-once" => ["graph-memory"],
    an_nvml_that_misses_allocations_fails: "quirk=nvml-misses-allocations" => ["nvml-share"],
    a_cupti_that_initialises_the_driver_fails: "quirk=subscribe-initialises" => ["listener-start"],
    unheard_plain_memory_fails: "quirk=callbacks-miss-plain" => [
        "listener-plain", "listener-thread"
    ],
    unheard_pool_memory_fails: "quirk=callbacks-miss-pool" => ["listener-pool"],
    unheard_virtual_memory_fails: "quirk=callbacks-miss-virtual" => ["listener-virtual"],
    unheard_managed_memory_fails: "quirk=callbacks-miss-managed" => ["listener-managed"],
    an_unheard_capture_fails: "quirk=callbacks-miss-captures" => [
        "listener-graph", "listener-capture"
    ],
    an_unheard_end_of_a_context_fails: "quirk=callbacks-miss-context-end" => ["listener-teardown"],
    callbacks_on_another_thread_fail: "quirk=callbacks-elsewhere" => [
        "listener-thread", "listener-capture"
    ],
}

#[test]
fn a_missing_required_symbol_fails_by_name() {
    let diagnosis = Diagnosis::of(&StandIn::without("cuStreamIsCapturing"));
    assert_eq!(diagnosis.check("required-symbols")["seen"], "no cuStreamIsCapturing");
}

#[test]
fn every_check_passes_on_a_sound_driver_and_has_a_test_that_fails_it() {
    let diagnosis = Diagnosis::of(&complete(""));
    assert_eq!(diagnosis.named("pass").len(), diagnosis.checks().len(), "{:#}", diagnosis.0);
    let broken: BTreeSet<_> = BROKEN_CHECKS.iter().copied().chain(["required-symbols"]).collect();
    assert_eq!(BTreeSet::from_iter(diagnosis.named("pass")), broken);
}

#[test]
fn the_machine_is_described_and_a_simulated_driver_is_called_one() {
    let stand_in = complete("devices=2,total.1=2GiB,integrated.1").env("MEMTRACE_RANK", "3");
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
        "43 passed, 0 failed, 0 skipped\nThe driver is simulated",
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
        assert_eq!(diagnosis.named("skipped").len(), CHECK_COUNT);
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
    let diagnosis = Diagnosis::of(&complete("crash.cuMemAllocManaged"));
    assert_eq!(diagnosis.named("fail"), ["listener-managed"]);
    assert_eq!(diagnosis.named("pass").len(), CHECK_COUNT - 1);
    assert!(diagnosis.check("listener-managed")["seen"].as_str().unwrap().contains("SIGABRT"));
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
    let diagnosis = Diagnosis::with(&complete("devices=2,dead.0=700"), &["--device", "1"]);
    assert_eq!(diagnosis.named("pass").len(), CHECK_COUNT, "{:#}", diagnosis.0);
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
    let stand_in = complete("").env("MEMTRACE", "off").env("MEMTRACE_SYNC", "none");
    assert_eq!(Diagnosis::of(&stand_in).named("pass").len(), CHECK_COUNT);
}

#[test]
fn a_slow_call_shows_in_its_own_time_and_in_the_scopes() {
    let diagnosis =
        Diagnosis::of(&complete("delay_ms.cuCtxSynchronize=8,delay_ms.cuCtxRecordEvent=8"));
    for name in [
        "cuCtxSynchronize",
        "cuCtxRecordEvent",
        "a scope's figures from raw calls",
        "a whole scope",
    ] {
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

#[test]
fn the_cupti_that_was_found_is_named() {
    let stand_in = complete("");
    let Diagnosis(json) = Diagnosis::of(&stand_in);
    let path = json["cupti_path"].as_str().unwrap();
    assert!(path.contains("/libcupti.so") && json["cupti_problem"].is_null(), "{json:#}");
    assert!(text(&stand_in, &[]).contains(&format!("\nCUPTI         {path}\n")));
}

#[test]
fn it_says_what_a_default_scope_will_wait_for() {
    for (stand_in, key, words) in [
        (complete(""), "context", "the whole context"),
        (StandIn::new(""), "default_streams", "the default streams alone"),
        (complete("cupti_lacks=846"), "default_streams", "the default streams alone"),
    ] {
        assert_eq!(Diagnosis::of(&stand_in).0["waits_for"], key);
        assert!(text(&stand_in, &[]).contains(&format!("\nscopes wait   for {words}")));
    }
    assert!(Diagnosis::of(&StandIn::absent()).0["waits_for"].is_null());
}

#[test]
fn a_card_that_other_processes_use_fails_no_check() {
    assert_eq!(Diagnosis::of(&StandIn::new("tenant=3GiB")).named("fail"), [""; 0]);
}

#[test]
fn without_cupti_the_listeners_checks_are_skipped_with_the_reason() {
    let driver = || StandIn::new("").with_nvml();
    for (stand_in, reason) in [
        (driver(), "MEMTRACE_CUPTI is off"),
        (complete("cupti_taken"), "another tool is using /"),
        (driver().env("MEMTRACE_CUPTI", "libcupti.so"), "the absolute path of libcupti.so"),
    ] {
        let diagnosis = Diagnosis::of(&stand_in);
        let problem = diagnosis.0["cupti_problem"].as_str().unwrap();
        assert!(problem.contains(reason) && diagnosis.0["cupti_path"].is_null(), "{problem}");
        for check in diagnosis.checks() {
            if check["name"].as_str().unwrap().starts_with("listener-") {
                assert_eq!(check["reason"], problem, "{check}");
            } else {
                assert_eq!(check["status"], "pass", "{check}");
            }
        }
    }
}

#[test]
fn a_machine_without_cupti_is_told_how_to_get_one() {
    let text = text(&StandIn::new("").env_remove("MEMTRACE_CUPTI"), &[]);
    let line = text.lines().find(|line| line.starts_with("CUPTI")).unwrap();
    // The search also looks where a toolkit would be, and this machine may have one.
    if !line.starts_with("CUPTI         none: no CUPTI") && line.contains("/libcupti.so") {
        return test_support::skip("this machine has a CUPTI");
    }
    assert!(line.contains("install the CUDA toolkit or the wheel nvidia-cuda-cupti"), "{line}");
}

#[test]
fn a_cupti_that_crashes_is_said_to_and_leaves_the_drivers_checks() {
    let diagnosis = Diagnosis::of(&complete("crash.cuptiSubscribe"));
    assert!(diagnosis.0["cupti_problem"].as_str().unwrap().contains("SIGABRT"));
    assert_eq!(diagnosis.check("listener-start")["status"], "fail");
    assert_eq!(diagnosis.check("high-mark")["status"], "pass");
}

#[test]
fn what_an_older_driver_or_a_container_lacks_is_skipped() {
    for (stand_in, check, reason) in [
        (
            StandIn::without("cuCtxRecordEvent").with_cupti(),
            "event-waits",
            "the driver has no cuCtxRecordEvent",
        ),
        (
            complete("fail.cuMemCreate=801"),
            "listener-virtual",
            "the device does not support cuMemCreate",
        ),
        (complete("pools=0"), "listener-pool", "the device has no memory pools"),
        (complete("cupti_lacks=846"), "listener-capture", "CUPTI is older than the driver"),
        (complete("container"), "nvml-share", "NVML does not list this process"),
        (StandIn::new(""), "nvml-share", "no NVML"),
    ] {
        let diagnosis = Diagnosis::of(&stand_in);
        assert!(diagnosis.check(check)["reason"].as_str().unwrap().starts_with(reason));
        assert_eq!(diagnosis.named("fail"), [""; 0], "{:#}", diagnosis.0);
    }
}
