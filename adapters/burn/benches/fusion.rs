//! Measures what a probe's reading costs burn, on the default wgpu device.
//!
//! A reading takes time itself, and it runs the queued operations, which can then no longer be
//! fused with those that follow. So a chain of element-wise operations, which burn would make one
//! kernel, is timed whole and with readings inside it. The cases take turns, and medians are shown.

use std::hint::black_box;
use std::time::{Duration, Instant};

use burn::tensor::{Device, DeviceKind, Tensor};
use memtrace::{Probe, ProbeError};
use memtrace_burn::BurnProbe;

const OPERATIONS: usize = 16;
/// How many operations go between two readings.
const CASES: [(&str, Option<usize>); 4] = [
    ("no reading", None),
    ("one reading, after the chain", Some(OPERATIONS)),
    ("a reading after every 8", Some(8)),
    ("a reading after every operation", Some(1)),
];
/// Enough for every kernel to have been compiled.
const WARM_UP_ROUNDS: usize = 10;
const ROUNDS: usize = 200;

fn main() -> Result<(), ProbeError> {
    let device = Device::wgpu(DeviceKind::DefaultDevice);
    let probe = BurnProbe::new(&device);
    println!("{}", device.identity().ok_or("burn does not name the device")?.name);

    let idle = (0..10 * ROUNDS).map(|_| time(|| probe.read().map(drop)));
    println!("a reading with nothing queued: {:.1?}", median(idle.collect::<Result<_, _>>()?));

    for elements in [1 << 10, 1 << 20] {
        let input = Tensor::<1>::ones([elements], &device);
        let mut times = CASES.map(|_| Vec::new());
        for _ in 0..WARM_UP_ROUNDS + ROUNDS {
            for ((_, read_every), times) in CASES.iter().zip(&mut times) {
                times.push(time(|| chain(&input, &probe, *read_every))?);
            }
        }
        let medians = times.map(|mut times| median(times.split_off(WARM_UP_ROUNDS)));

        println!("{OPERATIONS} operations on {elements} floats, then a sync:");
        for ((case, _), median) in CASES.iter().zip(medians) {
            println!("  {case:<32} {median:>9.1?} {:>6.2}x", median.div_duration_f64(medians[0]));
        }
    }
    Ok(())
}

fn chain(
    input: &Tensor<1>,
    probe: &BurnProbe,
    read_every: Option<usize>,
) -> Result<(), ProbeError> {
    let mut tensor = input.clone();
    for done in 1..=OPERATIONS {
        tensor = if done % 2 == 0 { tensor + 1.0 } else { tensor * 0.5 };
        if read_every.is_some_and(|every| done % every == 0) {
            black_box(probe.read()?);
        }
    }
    probe.sync().map(drop)
}

fn time(work: impl FnOnce() -> Result<(), ProbeError>) -> Result<Duration, ProbeError> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
