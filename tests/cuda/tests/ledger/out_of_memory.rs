//! A device's refusal: whether it is an alarm, and what is said of its cause.

use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};

use cuda_tests::StandIn;
use cuda_tests::client::stream::Stream;
use cuda_tests::client::{context, memory};
use memtrace::resource_scope;
use test_support::{GIB, Isolated};

use crate::support::{OUT_OF_MEMORY, observed};

/// On a card of 16 GiB, `load` holds 10 and `step` is refused 8. `then` is given their address.
fn load_and_be_refused(then: impl FnOnce(u64)) {
    context::open_primary(0).unwrap();
    let weights = resource_scope!("load", { memory::alloc(10 * GIB).unwrap() });
    resource_scope!("step", fields(batch = 64), {
        assert_eq!(memory::alloc(8 * GIB), Err(OUT_OF_MEMORY));
        then(weights);
    });
}

/// How a program under `init` ended, and what it printed, with each run of spaces made one.
fn run(stand_in: &StandIn, program: impl FnOnce()) -> (ExitStatus, String) {
    let Isolated(mut child) = Isolated::prepare(|| {
        let _memtrace = memtrace::init();
        program();
    })
    .expect("a test runs one program");
    let output = stand_in.apply(&mut child).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    (output.status, printed.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn card(settings: &str) -> StandIn {
    StandIn::new(settings).with_cupti().with_nvml()
}

#[track_caller]
fn assert_one_alarm(printed: &str, parts: &[&str]) {
    assert_eq!(printed.matches("OUT OF MEMORY").count(), 1, "{printed}");
    let (_, alarm) = printed.split_once("OUT OF MEMORY on cuda:0").expect(printed);
    for part in parts {
        assert!(alarm.contains(part), "no {part:?} in {alarm}");
    }
}

const THE_STEPS_DEATH: &[&str] = &[
    "in step",
    "batch=64",
    "8.00 GiB was refused, with 10.0 GiB in use and a limit of 16.0 GiB",
    "load",
];

fn free_and_retry(cache: u64) {
    memory::free(cache).unwrap();
    memory::alloc(8 * GIB).unwrap();
}

#[test]
fn a_retry_that_succeeds_is_recorded_as_recovered() {
    observed("", |summary, _| {
        load_and_be_refused(free_and_retry);
        let refusals = summary.overview().out_of_memory;
        let [refusal] = &refusals[..] else { panic!("expected one in {refusals:#?}") };
        assert_eq!((refusal.requested_bytes, refusal.in_use_bytes), (8 * GIB, 10 * GIB));
        assert!(refusal.recovered);
    });
}

#[test]
fn a_retry_that_succeeds_is_no_alarm() {
    let (status, printed) = run(&card(""), || load_and_be_refused(free_and_retry));
    assert!(status.success() && !printed.contains("OUT OF MEMORY"), "{printed}");
    assert!(printed.contains("and the program recovered"), "{printed}");
}

#[test]
fn a_later_abort_is_not_blamed_on_a_refusal_that_was_survived() {
    let (status, printed) = run(&card(""), || {
        load_and_be_refused(free_and_retry);
        process::abort();
    });
    assert_eq!(status.signal(), Some(libc::SIGABRT), "{printed}");
    assert!(!printed.contains("OUT OF MEMORY"), "{printed}");
}

#[test]
fn a_refusal_that_ends_in_an_abort_is_printed_once() {
    let (status, printed) = run(&card(""), || load_and_be_refused(|_| process::abort()));
    assert_eq!(status.signal(), Some(libc::SIGABRT), "{printed}");
    assert_one_alarm(&printed, THE_STEPS_DEATH);
}

#[test]
fn a_refusal_that_ends_in_an_exit_is_printed_once() {
    let (status, printed) = run(&card(""), || load_and_be_refused(|_| process::exit(1)));
    assert_eq!(status.code(), Some(1), "{printed}");
    assert_one_alarm(&printed, THE_STEPS_DEATH);
}

#[test]
fn a_refusal_that_is_returned_from_main_is_printed_once() {
    let (_, printed) = run(&card(""), || load_and_be_refused(|_| ()));
    assert_one_alarm(&printed, THE_STEPS_DEATH);
    assert!(!printed.contains("cache:") && !printed.contains("shared"), "{printed}");
}

#[test]
fn a_death_in_the_scope_that_made_the_context_still_names_the_card() {
    let (_, printed) = run(&card(""), || {
        resource_scope!("load", {
            context::open_primary(0).unwrap();
            memory::alloc(10 * GIB).unwrap();
            assert_eq!(memory::alloc(8 * GIB), Err(OUT_OF_MEMORY));
        });
    });
    assert_one_alarm(&printed, &["with 10.0 GiB in use and a limit of 16.0 GiB"]);
}

fn fill_the_pools_cache() {
    let block = memory::alloc_async(10 * GIB, Stream::LEGACY).unwrap();
    memory::free_async(block, Stream::LEGACY).unwrap();
}

#[test]
fn much_memory_in_the_pools_cache_is_said() {
    let (_, printed) = run(&card(""), || {
        context::open_primary(0).unwrap();
        resource_scope!("step", {
            fill_the_pools_cache();
            assert_eq!(memory::alloc(8 * GIB), Err(OUT_OF_MEMORY));
        });
    });
    assert_one_alarm(&printed, &["10.0 GiB was free, but cached"]);
}

#[test]
fn much_memory_in_the_pools_cache_is_said_before_an_abort() {
    let (_, printed) = run(&card(""), || {
        context::open_primary(0).unwrap();
        resource_scope!("warm_up", { fill_the_pools_cache() });
        resource_scope!("step", { memory::alloc(8 * GIB).unwrap_or_else(|_| process::abort()) });
    });
    assert_one_alarm(&printed, &["10.0 GiB was free, but cached"]);
}

fn be_refused_at_once() {
    context::open_primary(0).unwrap();
    resource_scope!("step", { assert_eq!(memory::alloc(8 * GIB), Err(OUT_OF_MEMORY)) });
}

#[test]
fn another_tenant_is_said() {
    let (_, printed) = run(&card("tenant=12GiB"), be_refused_at_once);
    assert_one_alarm(&printed, &["the card is shared: other processes hold 12.0 GiB"]);
}

#[test]
fn another_tenant_is_suspected_where_nvml_cannot_tell() {
    let (_, printed) = run(&card("tenant=12GiB,container"), be_refused_at_once);
    assert_one_alarm(&printed, &["the card seems to be shared"]);
}
