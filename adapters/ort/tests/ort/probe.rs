//! The arena's figures. Each test has a process, since probes are global.

use std::path::Path;

use memtrace::{DeviceReport, measure};
use memtrace_ort::{track_cpu_arena, track_cuda_arena};
use ort::environment::Environment;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::SessionBuilder;
use ort::value::{DynValue, Tensor};
use ort::{AsPointer, ep};
use test_support::{MIB, isolated};

/// Of the output for 2 texts of 256 tokens, with 384 floats a token.
const OUTPUT_BYTES: u64 = 2 * 256 * 384 * 4;

fn with_model(scenario: impl FnOnce(&Environment, &Path)) {
    let Some(model) = crate::model() else { return };
    isolated(|| scenario(&ort::init().build().unwrap(), &model));
}

fn builder(environment: &Environment) -> SessionBuilder {
    Session::builder(environment).unwrap().with_intra_threads(1).unwrap()
}

fn tracked(mut builder: SessionBuilder, model: &Path) -> Session {
    let session = builder.commit_from_file(model).unwrap();
    track_cpu_arena(&session).unwrap();
    session
}

fn run(session: &mut Session) -> DynValue {
    let input = |value: i64| Tensor::from_array(([2, 256], vec![value; 2 * 256])).unwrap();
    let inputs = ort::inputs![input(2000), input(1), input(0)];
    session.run(inputs).unwrap().remove("last_hidden_state").unwrap()
}

fn arena_over<T>(work: impl FnOnce() -> T) -> (T, DeviceReport) {
    let (value, report) = measure("work", work);
    (value, report.devices.into_iter().find(|device| device.device == "cpu:ort").unwrap())
}

fn in_use() -> u64 {
    arena_over(|| ()).1.vram_current_bytes.unwrap()
}

#[test]
fn an_output_is_in_use_until_it_is_dropped_and_then_only_reserved() {
    with_model(|environment, model| {
        let mut session = tracked(builder(environment), model);
        let (output, ran) = arena_over(|| run(&mut session));
        let ((), dropped) = arena_over(|| drop(output));

        // The arena hands out a whole chunk that is less than twice what was asked for.
        let kept = ran.vram_delta_bytes.unwrap();
        assert!((OUTPUT_BYTES..2 * OUTPUT_BYTES).contains(&(kept as u64)), "{ran:?}");
        assert_eq!(dropped.vram_delta_bytes, Some(-kept));
        assert_eq!(dropped.vram_reserved_bytes, ran.vram_reserved_bytes);
        assert!(dropped.vram_reserved_bytes > Some(in_use() + 8 * MIB), "{dropped:?}");
    });
}

#[test]
fn the_peak_is_exact_at_a_new_high_and_else_a_lower_bound_that_sees_inside_a_run() {
    with_model(|environment, model| {
        let mut session = tracked(builder(environment), model);
        let [first, _, arena] = [(); 3].map(|()| arena_over(|| drop(run(&mut session))).1);
        assert!(first.vram_peak_exact && !arena.vram_peak_exact, "{first:?} {arena:?}");
        let bounds = in_use() + 4 * OUTPUT_BYTES..=arena.vram_reserved_bytes.unwrap();
        assert!(bounds.contains(&arena.vram_peak_bytes), "{arena:?}");
    });
}

#[test]
fn sessions_add_up_once_each_and_are_not_kept_alive() {
    with_model(|environment, model| {
        let first = tracked(builder(environment), model);
        let one = in_use();
        assert!(one > 0);
        track_cpu_arena(&first).unwrap();
        let (second, loaded) = arena_over(|| tracked(builder(environment), model));
        assert_eq!((loaded.vram_delta_bytes, in_use()), (Some(one as i64), 2 * one));

        drop(first);
        assert_eq!(in_use(), one);
        drop(second);
        assert_eq!(arena_over(|| ()).1.vram_reserved_bytes, Some(0));
    });
}

#[test]
fn a_dropped_session_leaves_the_figures_while_its_output_stays_valid() {
    with_model(|environment, model| {
        let output = run(&mut tracked(builder(environment), model));
        assert_eq!(in_use(), 0);
        let (_, states) = output.try_extract_tensor::<f32>().unwrap();
        assert!(states.iter().all(|state| state.is_finite()) && states[0] != 0.0);
    });
}

#[test]
#[expect(unsafe_code, reason = "ort does not wrap an environment's shared arena")]
fn an_arena_that_two_sessions_share_counts_once() {
    with_model(|environment, model| {
        let (kind, memory) = (AllocatorType::Arena, MemoryType::Default);
        let cpu = MemoryInfo::new(AllocationDevice::CPU, 0, kind, memory).unwrap();
        let share = ort::api().CreateAndRegisterAllocator;
        // SAFETY: both are live, null asks for the default settings, and the status is the call's.
        unsafe {
            let status = share(environment.ptr().cast_mut(), cpu.ptr(), std::ptr::null());
            ort::Error::result_from_status(status).unwrap();
        }
        let sharing = || tracked(builder(environment).with_env_allocators().unwrap(), model);
        let _first = sharing();
        let one = in_use();
        let _second = sharing();
        assert!(one > 0 && in_use() == 2 * one, "{one}, then {}", in_use());
    });
}

#[test]
fn a_session_without_the_arena_is_an_error_that_says_so() {
    with_model(|environment, model| {
        let no_arena = [ep::CPU::default().with_arena_allocator(false).build()];
        let mut builder = builder(environment).with_execution_providers(no_arena).unwrap();
        let session = builder.commit_from_file(model).unwrap();

        let error = track_cpu_arena(&session).unwrap_err().to_string();
        assert!(error.contains("with_arena_allocator(true)"), "{error}");
        for ordinal in [0, 1 << 32] {
            let error = track_cuda_arena(&session, ordinal).unwrap_err().to_string();
            assert!(error.contains(&format!("cuda:{ordinal}")), "{error}");
        }
        let ((), report) = measure("work", || ());
        assert!(report.devices.is_empty(), "{report:?}");
    });
}
