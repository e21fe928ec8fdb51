//! The peak of the resident set, which sees what native code takes and gives back within a call.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::hint::black_box;
use std::os::unix::process::CommandExt;

use memtrace::{Budget, Report, measure, resource_scope};
use test_support::{Events, Isolated, MIB, collect, isolated};

/// Takes memory past Rust's allocator, uses it and gives it back.
fn native_spike(mib: u64) {
    let bytes = (mib * MIB) as usize;
    // SAFETY: the block is written within its size, and freed once.
    unsafe {
        let scratch = libc::malloc(bytes);
        assert!(!scratch.is_null());
        libc::memset(black_box(scratch), 1, bytes);
        libc::free(black_box(scratch));
    }
}

fn kernels_mark() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<u64>().unwrap() * 1024
}

#[track_caller]
fn assert_is_the_kernels(report: &Report, spike_mib: u64) {
    let peak = report.rss_peak_bytes.unwrap();
    assert!(peak > spike_mib * MIB && peak.abs_diff(kernels_mark()) < MIB, "{report:?}");
    assert_eq!(report.rss_peak_exact, Some(true));
    assert!(report.rss_bytes < Some(32 * MIB));
}

#[test]
fn a_spike_is_exact_if_it_is_the_highest_yet_and_else_a_lower_bound() {
    isolated(|| {
        let ((), first) = measure("predict", || native_spike(100));
        assert_is_the_kernels(&first, 100);
        assert!(first.to_string().contains(", peak 1"), "{first}");

        let ((), lower) = measure("predict", || native_spike(50));
        assert_eq!(lower.rss_peak_exact, Some(false));
        assert!(lower.rss_bytes <= lower.rss_peak_bytes && lower.rss_peak_bytes < Some(32 * MIB));
        assert!(kernels_mark() > 100 * MIB, "the mark is never reset");

        assert_eq!(collect(|| resource_scope!("quick", fast, {}))[0].rss_peak_bytes, None);
    });
}

#[test]
fn the_mark_of_the_program_that_started_this_one_hides_nothing() {
    let Some(Isolated(mut child)) = Isolated::prepare(|| {
        assert_is_the_kernels(&measure("under", || native_spike(40)).1, 40);
        assert_eq!(measure("idle", || ()).1.rss_peak_exact, Some(false));
        assert_is_the_kernels(&measure("over", || native_spike(200)).1, 200);
        assert_is_the_kernels(&measure("after", || native_spike(220)).1, 220);
    }) else {
        return;
    };
    let raise_the_mark = || {
        native_spike(150);
        Ok(())
    };
    // SAFETY: glibc's and musl's allocators may be used in a forked child.
    let output = unsafe { child.pre_exec(raise_the_mark) }.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn with_every_the_peak_covers_all_the_calls() {
    isolated(|| {
        let step = |mib| resource_scope!("step", every = 3, { native_spike(mib) });
        assert_is_the_kernels(&collect(|| [1, 80, 1].into_iter().for_each(step))[0], 80);

        // Once the mark has risen between two calls, the later one may have gone higher unseen.
        let reports = collect(|| {
            step(100);
            native_spike(160);
            [130, 1].into_iter().for_each(step);
        });
        assert_eq!(reports[0].rss_peak_exact, Some(false));
        assert!((100 * MIB..130 * MIB).contains(&reports[0].rss_peak_bytes.unwrap()));
    });
}

#[test]
fn the_peaks_budget_catches_what_the_budget_at_exit_misses() {
    isolated(|| {
        let events = Events::during(|| {
            resource_scope!("predict", budget(rss = "64 MiB", rss_peak = "64 MiB"), {
                native_spike(100);
            });
        });
        let breaches = events.with_target("memtrace::budget");
        assert_eq!((breaches.len(), &*breaches[0].fields["budget"]), (1, r#""rss_peak""#));

        let ((), exact) = measure("predict", || native_spike(120));
        assert!(exact.check(&Budget::new().rss_peak(200 * MIB).rss(64 * MIB)).is_ok());
        assert!(exact.check(&Budget::new().rss_peak_pct(100.0)).is_ok());
        let error = exact.check(&Budget::new().rss_peak_pct(0.001)).unwrap_err().to_string();
        assert!(error.starts_with("predict: RSS peak ") && error.contains("is over"), "{error}");

        let (budget, ((), bound)) = (Budget::new().rss_peak(64 * MIB), measure("idle", || ()));
        assert!(bound.check(&budget).unwrap_err().to_string().contains("only a lower bound"));
        assert!(bound.check(&budget.accept_lower_bounds()).is_ok());
    });
}
