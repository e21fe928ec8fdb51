//! NVIDIA devices, read as a guest: memtrace never initialises the driver, creates a context or
//! changes a pool, and it leaves the thread as it found it. `docs/cuda.md` has the driver's rules.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::gauge::Gauge;
use super::{CardReading, Probe, ProbeError, Reading};
use crate::base::clock;
use crate::base::fork;
use crate::base::sync::cached;
use crate::base::warning::warn_once;
use crate::cuda::driver::{CaptureMode, Code, Context, Counter, Driver, Handle};
use crate::cuda::library;
use crate::model::report::VramSource;

/// A whole-card reading takes microseconds on most hosts, and 8 ms on some. Where it is this slow
/// and only adds to the pool's figures, it is left out of all but an occasional report.
const SLOW_CARD_READING_NS: u64 = 1_000_000;

static DEVICES: OnceLock<(Driver, Vec<Device>)> = OnceLock::new();
/// The fork generation in which the driver was seen to be initialised.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// Set once a sync has ruined a graph capture that could not be seen.
static RUINED_A_CAPTURE: AtomicBool = AtomicBool::new(false);

struct Device {
    handle: Handle,
    gauge: &'static Gauge,
    has_pools: bool,
    /// Remembered, because resetting the marks of an emptied pool makes it look new again.
    pool_was_used: AtomicBool,
    total_bytes: AtomicU64,
    next_card_reading_ns: AtomicU64,
}

/// The devices, once the program has initialised the driver.
fn devices() -> Option<&'static (Driver, Vec<Device>)> {
    if let Some(found) = DEVICES.get() {
        // An initialised driver does not work in a forked child.
        return (GENERATION.load(Relaxed) == fork::generation()).then_some(found);
    }
    let driver = library::loaded()?;
    let handles = driver.devices().inspect_err(|&error| explain(driver, error)).ok()?;
    GENERATION.store(fork::generation(), Relaxed);
    Some(cached(&DEVICES, || {
        let devices = handles.into_iter().enumerate().map(|(ordinal, handle)| Device {
            handle,
            gauge: Gauge::named(&format!("cuda:{ordinal}")),
            has_pools: driver.has_pools(handle),
            pool_was_used: AtomicBool::new(false),
            total_bytes: AtomicU64::new(0),
            next_card_reading_ns: AtomicU64::new(0),
        });
        (driver, devices.collect())
    }))
}

fn explain(driver: Driver, error: Code) {
    match error {
        Code::NOT_INITIALIZED | Code::NO_DEVICE => {}
        Code::STUB_LIBRARY => warn_once!(
            "no GPU figures: the CUDA library that was loaded is a toolkit's stub \
             (CUDA_ERROR_STUB_LIBRARY); take its directory out of LD_LIBRARY_PATH"
        ),
        _ => warn_once!("no GPU figures: {}", driver.describe(error)),
    }
}

/// Warns if a scope asks for a device that the driver does not have.
pub(super) fn check_ordinal(ordinal: usize) {
    if let Some((_, devices)) = DEVICES.get().filter(|(_, devices)| ordinal >= devices.len()) {
        let count = devices.len();
        warn_once!("a scope has `device = {ordinal}`, but CUDA's device count is {count}");
    }
}

/// Each device's ordinal, name and capacity. It initialises the driver, and creates no context.
pub(crate) fn list() -> Vec<(usize, String, Option<u64>)> {
    let Some(driver) = library::load() else { return Vec::new() };
    let handles = driver.initialise().and_then(|()| driver.devices());
    let handles = handles.inspect_err(|&error| explain(driver, error)).unwrap_or_default();
    let describe = |(ordinal, handle)| {
        let name = driver.name(handle).unwrap_or_else(|| format!("cuda:{ordinal}"));
        (ordinal, name, driver.total_bytes(handle))
    };
    handles.into_iter().enumerate().map(describe).collect()
}

/// A hold on the primary contexts that are in use, for the length of one look at them.
pub(super) struct Visit {
    driver: Driver,
    card: CardReading,
    retained: Vec<(&'static Device, Context)>,
    /// The thread's own context, which may be null or dead.
    current: Option<Context>,
    pushed: Cell<Option<Context>>,
    /// The thread's own mode. Outside relaxed mode, a capture anywhere refuses our readings.
    capture_mode: CaptureMode,
}

impl Visit {
    /// `None` if none of the `wanted` devices is in use.
    pub(super) fn begin(card: CardReading, wanted: impl Fn(&Gauge) -> bool) -> Option<Self> {
        let &(driver, ref devices) = devices()?;
        let warn = |device: &Device, error| device.gauge.warn("reach", &driver.describe(error));
        let mut visit = None;
        for device in devices.iter().filter(|device| wanted(device.gauge)) {
            // Retaining a context that is not active would create it.
            let retained = driver.is_active(device.handle).and_then(|active| {
                if active {
                    let visit = match &mut visit {
                        Some(visit) => visit,
                        none => none.insert(Self::relaxed(driver, card)?),
                    };
                    visit.retained.push((device, driver.retain(device.handle)?));
                }
                Ok(())
            });
            match retained {
                Err(error @ Code::DEINITIALIZED) => explain(driver, error),
                Err(error) => warn(device, error),
                Ok(()) => {}
            }
        }
        visit
    }

    fn relaxed(driver: Driver, card: CardReading) -> Result<Self, Code> {
        Ok(Self {
            driver,
            card,
            retained: Vec::new(),
            current: driver.current_context()?,
            pushed: Cell::new(None),
            capture_mode: driver.exchange_capture_mode(CaptureMode::RELAXED)?,
        })
    }

    /// Each device as a probe, and whether it is the thread's current one or else the only one.
    pub(super) fn each(&self, mut visit: impl FnMut(&'static Gauge, &dyn Probe, bool)) {
        for &(device, context) in &self.retained {
            let is_the_threads = self.current == Some(context) || self.retained.len() == 1;
            visit(device.gauge, &Visited { visit: self, device, context }, is_the_threads);
        }
    }

    fn make_current(&self, context: Context) -> Result<(), Code> {
        if self.pushed.get().or(self.current) != Some(context) {
            self.restore_context();
            self.driver.push(context)?;
            self.pushed.set(Some(context));
        }
        Ok(())
    }

    fn restore_context(&self) {
        if self.pushed.take().is_some() {
            self.driver.pop();
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.restore_context();
        for (device, _) in &self.retained {
            self.driver.release(device.handle);
        }
        // It has worked once, and there is nothing else to try.
        let _ = self.driver.exchange_capture_mode(self.capture_mode);
    }
}

struct Visited<'a> {
    visit: &'a Visit,
    device: &'static Device,
    context: Context,
}

impl Visited<'_> {
    /// Runs driver calls in the device's context, and gives an error the driver's name for it.
    fn call<T>(&self, calls: impl FnOnce(Driver) -> Result<T, Code>) -> Result<T, ProbeError> {
        let driver = self.visit.driver;
        let result = self.visit.make_current(self.context).and_then(|()| calls(driver));
        result.map_err(|error| driver.describe(error).into())
    }

    /// `None` until the pool has been used: until then it says nothing of the program.
    fn read_pool(&self, driver: Driver) -> Result<Option<Reading>, Code> {
        if !self.device.has_pools {
            return Ok(None);
        }
        let pool = driver.pool(self.device.handle)?;
        let in_use = driver.counter(pool, Counter::Used)?;
        let peak = driver.counter(pool, Counter::UsedHigh)?;
        let reserved = driver.counter(pool, Counter::Reserved)?;
        if in_use.max(peak).max(reserved) > 0 {
            self.device.pool_was_used.store(true, Relaxed);
        }
        Ok(self.device.pool_was_used.load(Relaxed).then(|| Reading {
            reserved: Some(reserved),
            peak: driver.can_reset_peaks().then_some(peak),
            source: VramSource::Pool,
            pool: pool.identity(),
            ..Reading::new(in_use)
        }))
    }

    /// The bytes used on the whole card.
    fn read_card(&self, driver: Driver) -> Result<u64, Code> {
        let started = clock::now_ns();
        let (free, total) = driver.free_and_total()?;
        let took = clock::since_ns(started);
        let next = if took > SLOW_CARD_READING_NS { started + 100 * took } else { 0 };
        // One slow reading may be no more than a thread that was descheduled.
        let was_slow = self.device.next_card_reading_ns.load(Relaxed) > 0;
        self.device.next_card_reading_ns.store(if was_slow { next } else { next.min(1) }, Relaxed);
        self.device.total_bytes.store(total, Relaxed);
        Ok(total.saturating_sub(free))
    }
}

impl Probe for Visited<'_> {
    fn name(&self) -> &str {
        self.device.gauge.name()
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let reading = self.call(|driver| {
            let Some(pool) = self.read_pool(driver)? else {
                let used = self.read_card(driver)?;
                let source = VramSource::Device;
                return Ok(Reading { card_used: Some(used), source, ..Reading::new(used) });
            };
            let reads_card = match self.visit.card {
                CardReading::OnlyIfNeeded => self.device.total_bytes.load(Relaxed) == 0,
                CardReading::UnlessSlow => {
                    clock::now_ns() >= self.device.next_card_reading_ns.load(Relaxed)
                }
                CardReading::Always => true,
            };
            if !reads_card {
                return Ok(pool);
            }
            let card_used = self.read_card(driver).inspect_err(|&error| {
                self.device.gauge.warn("read the whole card of", &driver.describe(error));
            });
            Ok(Reading { card_used: card_used.ok(), ..pool })
        })?;
        let total = Some(self.device.total_bytes.load(Relaxed)).filter(|&total| total > 0);
        Ok(Reading { total, ..reading })
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        if RUINED_A_CAPTURE.load(Relaxed) {
            return Ok(false);
        }
        self.call(|driver| {
            if driver.sees_capture()? {
                return Ok(false);
            }
            match driver.synchronize() {
                Err(error @ Code::STREAM_CAPTURE_UNSUPPORTED) => {
                    RUINED_A_CAPTURE.store(true, Relaxed);
                    warn_once!(
                        "a scope's sync ran into a CUDA graph capture and spoiled it: {}. Scopes \
                         no longer synchronize; set MEMTRACE_SYNC=none to keep the capture",
                        driver.describe(error)
                    );
                    Ok(false)
                }
                result => result.map(|()| true),
            }
        })
    }

    fn reset_peak(&self) -> Result<(), ProbeError> {
        self.call(|driver| driver.reset_used_high(driver.pool(self.device.handle)?))
    }

    fn allows_sampling(&self) -> bool {
        true
    }
}
