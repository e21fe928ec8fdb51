//! Changes the simulated driver and reads its counters, from inside a scenario.

#![expect(unsafe_code, reason = "calls the simulated driver's own exports")]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Whether anything has loaded the driver.
pub fn is_loaded() -> bool {
    !open(libc::RTLD_NOLOAD).is_null()
}

fn open(flags: i32) -> *mut c_void {
    // SAFETY: the name is a C string, and the simulated driver runs nothing when it is loaded.
    unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | flags) }
}

/// Loads the driver, without initialising it, and finds an export.
pub fn symbol(name: &CStr) -> Option<*mut c_void> {
    let library = open(0);
    assert!(!library.is_null(), "this process is not on the simulated driver");
    // SAFETY: the library is open and the name is a C string.
    Some(unsafe { libc::dlsym(library, name.as_ptr()) }).filter(|address| !address.is_null())
}

/// Changes settings, such as `dead.0=700`, while the scenario runs.
pub fn set(settings: &str) {
    let settings = CString::new(settings).expect("settings have no NUL");
    let set = symbol(c"fakeCudaSet").expect("the driver is the simulated one");
    // SAFETY: this is the export's signature.
    let set: extern "C" fn(*const c_char) = unsafe { std::mem::transmute(set) };
    set(settings.as_ptr());
}

/// The driver's counters, by name.
///
/// | Name | Counts |
/// |---|---|
/// | `here.FUNCTION`, `elsewhere.FUNCTION` | Calls from this thread, and from all others |
/// | `broken.RULE` | Calls that broke a rule |
/// | `contexts-created` | Contexts made, or made again |
/// | `pool-changes` | Trims, swaps and changes of a release threshold |
/// | `syncs.N` | Syncs of a context, a stream or an event begun on device N |
/// | `context-events.N` | Context events recorded on device N |
/// | `default-stream-events.N` | Events recorded there on the handle 1 or 2, which cudarc's legacy stream is not |
/// | `cache-releases` | Waits after which a pool handed memory back |
/// | `events` | Events now alive |
/// | `subscribers` | CUPTI's subscribers now |
/// | `FUNCTION` | Calls of a function of CUPTI's or NVML's, other than `cuptiGetDeviceId` |
/// | `references.N` | References now held to device N's primary context |
/// | `context-stack`, `capture-mode` | This thread's depth of contexts and its mode, now |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    /// The counters as they stand.
    pub fn now() -> Self {
        type Visit = extern "C" fn(&mut Counters, *const c_char, u64);
        extern "C" fn visit(counters: &mut Counters, name: *const c_char, value: u64) {
            // SAFETY: the driver passes a C string that lasts for this call.
            let name = unsafe { CStr::from_ptr(name) };
            counters.0.insert(name.to_string_lossy().into_owned(), value);
        }
        let list = symbol(c"fakeCudaCounters").expect("the driver is the simulated one");
        // SAFETY: this is the export's signature; it hands its second argument to its first.
        let list: extern "C" fn(Visit, &mut Counters) = unsafe { std::mem::transmute(list) };
        let mut counters = Self::default();
        list(visit, &mut counters);
        counters
    }

    /// The counters that rose while `work` ran, and by how much.
    pub fn during(work: impl FnOnce()) -> Self {
        let before = Self::now();
        work();
        Self::now().since(&before)
    }

    fn since(mut self, earlier: &Self) -> Self {
        self.0.retain(|name, value| {
            *value = value.saturating_sub(earlier.get(name));
            *value > 0
        });
        self
    }

    /// One counter.
    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Calls of one function, from any thread.
    pub fn calls(&self, function: &str) -> u64 {
        ["here.", "elsewhere.", ""]
            .map(|place| self.get(&format!("{place}{function}")))
            .iter()
            .sum()
    }

    /// Calls of any of the driver's functions from this thread.
    pub fn calls_here(&self) -> u64 {
        self.under("here.").map(|(_, calls)| calls).sum()
    }

    /// Calls of any of the driver's functions from other threads.
    pub fn calls_elsewhere(&self) -> u64 {
        self.under("elsewhere.").map(|(_, calls)| calls).sum()
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().filter_map(move |(name, &value)| Some((name.strip_prefix(prefix)?, value)))
    }
}

/// The rules that were broken since the last call of this function.
pub fn take_broken_rules() -> Vec<String> {
    static TAKEN: Mutex<Counters> = Mutex::new(Counters(BTreeMap::new()));
    let now = Counters::now();
    let earlier = std::mem::replace(&mut *TAKEN.lock().expect("nothing panicked"), now.clone());
    now.since(&earlier).under("broken.").map(|(rule, _)| rule.to_owned()).collect()
}

/// Waits until a counter has reached `value`, and fails if it never does.
#[track_caller]
pub fn wait_for(name: &str, value: u64) {
    wait_until(|counters| counters.get(name) >= value);
}

/// Waits until the counters are as wanted, and fails if they never are.
#[track_caller]
pub fn wait_until(wanted: impl Fn(&Counters) -> bool) {
    let start = Instant::now();
    while !wanted(&Counters::now()) {
        assert!(start.elapsed() < Duration::from_secs(30), "stuck at {:#?}", Counters::now());
        std::thread::sleep(Duration::from_millis(1));
    }
}
