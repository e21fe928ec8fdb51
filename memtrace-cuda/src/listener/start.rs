//! Finds CUPTI and subscribes, once.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::callback::{self, CONTEXT_CREATED, CONTEXT_ENDING, FATAL_ERROR, SUBSCRIPTION};
use super::heard::Heard;
use super::{call, sites};
use crate::cupti::{self, Cupti, DRIVER_DOMAIN, RESOURCE_DOMAIN, STATE_DOMAIN, Subscription};
use crate::driver::{Context, Device};
use crate::library::{self, Library};
use crate::nvml::Tenants;
use crate::{loader, search};
use memtrace_core::base::env::{self, CuptiChoice};
use memtrace_core::base::fork;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::{Lock, cached};
use memtrace_core::base::warning::warn_once;
use memtrace_format::units::Printable;

static STATUS: OnceLock<Result<PathBuf, Silence>> = OnceLock::new();

/// Why the listener is not on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silence {
    /// `MEMTRACE_CUPTI=off`.
    TurnedOff,
    /// A profiler has been injected, whose place an earlier subscriber would take.
    Injected,
    /// The process runs Python, and nobody asked for the listener. CUPTI is shared only among tools
    /// that all ask for that. Torch's profiler does not, and beside the listener sees no GPU work.
    Python,
    /// There is no CUPTI in any of the places that are searched.
    NotFound,
    /// There is no driver that scopes can use.
    NoDriver,
    /// Another tool has subscribed, and does not share CUPTI.
    Taken(PathBuf),
    /// CUPTI would not subscribe, and gave this result, as it does where there is no GPU.
    Refused(PathBuf, i32),
    /// The file is no CUPTI that memtrace can use, for this reason.
    Unusable(PathBuf, String),
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TurnedOff => f.write_str("MEMTRACE_CUPTI is off"),
            Self::Injected => {
                f.write_str("CUDA_INJECTION64_PATH is set, so a profiler needs CUPTI")
            }
            Self::Python => f.write_str(
                "the process runs Python, where PyTorch's profiler may need CUPTI; set \
                 MEMTRACE_CUPTI=on to listen in its place",
            ),
            Self::NotFound => f.write_str(
                "no CUPTI was found; install the CUDA toolkit or the wheel nvidia-cuda-cupti, and \
                 set MEMTRACE_CUPTI to its libcupti.so",
            ),
            Self::NoDriver => f.write_str("there is no CUDA driver"),
            Self::Taken(file) => write!(f, "another tool is using {}", file.display()),
            Self::Refused(file, code) => {
                write!(f, "{} would not start (CUPTI error {code})", file.display())
            }
            Self::Unusable(file, reason) => write!(f, "cannot use {}: {reason}", file.display()),
        }
    }
}

/// Starts the listener, if this is the first call and there is a CUPTI.
#[inline]
pub fn start() {
    if !has_started() {
        status();
    }
}

/// Whether it is settled that the listener listens, or that it does not.
#[inline]
pub fn has_started() -> bool {
    STATUS.get().is_some()
}

/// Starts the listener if need be, and says which library it listens through or why it does not.
#[cold]
pub fn status() -> &'static Result<PathBuf, Silence> {
    /// Other threads wait, so that none creates a context just before it could have been heard.
    static STARTING: Lock<()> = Lock::new(());
    let _unmetered = Unmetered::begin();
    let _starting = STARTING.lock();
    cached(&STATUS, || {
        let choice = env::cupti();
        let status = listen(&choice);
        if let (CuptiChoice::At(_), Err(silence @ Silence::Unusable(..))) = (&choice, &status) {
            let reason = silence.to_string();
            warn_once!("ignoring MEMTRACE_CUPTI, and not listening: {}", Printable(&reason));
        }
        status
    })
}

fn listen(choice: &CuptiChoice) -> Result<PathBuf, Silence> {
    if !library::IS_AVAILABLE {
        return Err(Silence::NoDriver);
    }
    let (file, cupti) = match choice {
        CuptiChoice::Off => return Err(Silence::TurnedOff),
        _ if env::has_injected_profiler() => return Err(Silence::Injected),
        CuptiChoice::At(path) => open(chosen_file(path)?)?,
        CuptiChoice::Unset if search::has_python(&loaded_files()) => return Err(Silence::Python),
        CuptiChoice::Unset | CuptiChoice::Search => find()?,
    };
    let subscription = match cupti.subscribe(callback::hear) {
        Ok(subscription) => cached(&SUBSCRIPTION, || subscription),
        Err(cupti::TAKEN) => return Err(Silence::Taken(file)),
        Err(code) => return Err(Silence::Refused(file, code)),
    };
    if let Err(id) = enable(subscription) {
        subscription.cancel();
        return Err(Silence::Unusable(file, format!("it does not have callback {id}")));
    }
    let misses_captures = !enable_newer_captures(subscription);
    note_earlier_use(subscription);
    Heard::begin_listening(misses_captures);
    Ok(file)
}

fn chosen_file(path: &Path) -> Result<PathBuf, Silence> {
    let unusable = |reason: &str| Silence::Unusable(path.to_owned(), reason.to_owned());
    if !path.is_absolute() {
        Err(unusable("expected `off`, or the absolute path of libcupti.so"))
    } else if path.is_dir() {
        search::cupti_in(path.to_owned()).ok_or_else(|| unusable("it holds no libcupti.so"))
    } else {
        path.metadata().map(|_| path.to_owned()).map_err(|error| unusable(&error.to_string()))
    }
}

fn loaded_files() -> Vec<PathBuf> {
    loop {
        // A fork that is under way on another thread is soon over.
        match fork::postponed(library::loaded_files) {
            Some(loaded) => return loaded,
            None => std::thread::yield_now(),
        }
    }
}

/// The first CUPTI that can be used, or what is wrong with the first that there is.
fn find() -> Result<(PathBuf, Cupti), Silence> {
    let loaded = loaded_files();
    if let Some(file) = search::loaded_cupti(&loaded) {
        return open(file.clone());
    }
    let mut attempts = search::cupti(&loaded).map(open);
    let first = attempts.next().unwrap_or(Err(Silence::NotFound));
    first.or_else(|silence| attempts.find_map(Result::ok).ok_or(silence))
}

fn open(file: PathBuf) -> Result<(PathBuf, Cupti), Silence> {
    // CUPTI would load the driver in any case. Without one, it is not worth loading.
    loader::load();
    if !loader::is_usable() {
        return Err(Silence::NoDriver);
    }
    let bind = |library| Cupti::of(&library).map_err(|name| format!("it has no {name}"));
    match Library::open(&file).and_then(bind) {
        Ok(cupti) => Ok((file, cupti)),
        Err(reason) => Err(Silence::Unusable(file, reason)),
    }
}

/// Whether CUPTI tells of all the newer ways to begin a capture that the driver has.
fn enable_newer_captures(subscription: &Subscription) -> bool {
    let mut hears_all = true;
    for (function, ids) in call::NEWER_CAPTURES {
        let is_heard = ids.iter().all(|&id| subscription.enable(DRIVER_DOMAIN, id));
        hears_all &= is_heard || !loader::exports(function);
    }
    hears_all
}

/// The error is an id that cannot be done without.
fn enable(subscription: &Subscription) -> Result<(), u32> {
    subscription.enable(STATE_DOMAIN, FATAL_ERROR);
    for &id in call::OPTIONAL {
        subscription.enable(DRIVER_DOMAIN, id);
    }
    // Contexts come last, so that every call is heard in one whose creation was.
    let calls = call::ESSENTIAL.iter().map(|&id| (DRIVER_DOMAIN, id));
    let contexts = [CONTEXT_ENDING, CONTEXT_CREATED].map(|id| (RESOURCE_DOMAIN, id));
    let missing = calls.chain(contexts).find(|&(domain, id)| !subscription.enable(domain, id));
    missing.map_or(Ok(()), |(_, id)| Err(id))
}

/// Marks the devices that may hold memory already. Until the driver is initialised, none does.
fn note_earlier_use(subscription: &Subscription) {
    for (ordinal, device) in Device::all().unwrap_or_default().into_iter().enumerate() {
        let Some(heard) = Heard::get_or_add(ordinal) else { continue };
        // A pool's blocks outlive their context.
        heard.doubt_the_pool();
        // Only NVML can tell of a context that is not primary, on another thread.
        let is_a_tenant = || device.uuid().and_then(Tenants::of)?.our_bytes();
        if !matches!(device.has_primary_context(), Ok(false)) || is_a_tenant().is_some() {
            heard.note_earlier_use();
        }
    }
    if let Ok(Some(Context(current))) = Context::current() {
        sites::meet(subscription, current);
    }
}

/// Shows the listener a context, which may be older than it is.
pub fn meet(Context(context): Context) {
    SUBSCRIPTION
        .get()
        .filter(|_| Heard::is_attached())
        .inspect(|cupti| sites::meet(cupti, context));
}
