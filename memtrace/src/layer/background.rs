//! memtrace's thread. It does what must go on between scopes, and sums up a process that is
//! ending by `exit` or by a signal. It runs only while some layer has a task for it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::out_of_memory;
use crate::meter::host;
use crate::meter::refusals::Evidence;
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;
use memtrace_core::base::warning::warn_once;
use memtrace_core::base::{fork, shutdown, sys, system};
use memtrace_format::ending::Ending;

/// Short of a second, so that the last reading is no older than that even if a beat is late.
const INTERVAL: Duration = Duration::from_millis(900);
/// At first it beats faster, so that a short run has samples enough for a chart.
const FIRST_INTERVAL: Duration = Duration::from_millis(5);
const BEATS_SO_FAR: u32 = 16;
/// A quarter of the usual, since `ulimit -v` counts it.
const STACK_BYTES: usize = 512 << 10;
/// More than it takes of the heap to sum up a run.
const SUMMARY_MEMORY: usize = 4 << 20;

/// What a layer has the thread do.
pub(crate) trait Task: Send + Sync {
    /// Runs at least once a second, and more often early on. `is_slow` is true about once a second.
    fn beat(&self, _is_slow: bool) {}

    /// Runs whenever the thread has been [woken](wake).
    fn catch_up(&self) {}

    /// Whether it has an [`end`](Self::end), for which signals are worth catching.
    fn has_an_end(&self) -> bool {
        false
    }

    /// Runs when the process is about to end.
    fn end(&self, _: Ending) {}
}

#[derive(Default)]
struct State {
    /// Each with whether it has an end.
    tasks: Vec<(Weak<dyn Task>, bool)>,
    worker: Option<Worker>,
}

struct Worker {
    thread: JoinHandle<()>,
    is_stopped: Arc<AtomicBool>,
    fork_generation: u32,
}

static STATE: Lock<State> = Lock::new(State { tasks: Vec::new(), worker: None });
/// One more than the fork generation that [`note_call_end`] has nothing left to do in.
static SETTLED_IN: AtomicU32 = AtomicU32::new(0);

static WANTS_A_READING: AtomicBool = AtomicBool::new(false);

/// Keeps a task on the thread's list. Dropping the last one waits for a beat that is under way, so
/// hold no lock then that a task takes.
#[derive(Debug)]
pub(crate) struct Registration(Weak<dyn Task>);

impl State {
    fn has_an_end(&self) -> bool {
        self.tasks.iter().any(|&(_, has_an_end)| has_an_end)
    }

    fn running(&self) -> Option<&Worker> {
        self.worker.as_ref().filter(|worker| worker.is_in_this_process())
    }
}

/// Has the thread let each task catch up.
pub(super) fn wake() {
    STATE.lock().running().inspect(|worker| worker.thread.thread().unpark());
}

/// Has the thread read the host for a summary, and waits a moment for that.
pub(crate) fn read_the_host() {
    const PATIENCE: Duration = Duration::from_millis(200);

    let is_another = |worker: &Worker| worker.thread.thread().id() != thread::current().id();
    if STATE.lock().running().is_some_and(is_another) {
        WANTS_A_READING.store(true, Relaxed);
        wake();
        let start = Instant::now();
        while WANTS_A_READING.load(Acquire) && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_micros(50));
        }
    }
}

/// Gives the thread a task, and starts it if need be.
pub(crate) fn register(task: Weak<dyn Task>) -> Registration {
    let _unmetered = Unmetered::begin();
    let has_an_end = task.upgrade().is_some_and(|task| task.has_an_end());
    STATE.lock().tasks.push((task.clone(), has_an_end));
    SETTLED_IN.store(0, Relaxed);
    keep_running();
    Registration(task)
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _unmetered = Unmetered::begin();
        let mut state = STATE.lock();
        state.tasks.retain(|(task, _)| !task.ptr_eq(&self.0));
        if shutdown::cause().is_some() {
            return;
        }
        if !state.has_an_end() {
            shutdown::set_worker(None);
            shutdown::release_signals();
        }
        if state.tasks.is_empty() {
            let worker = state.worker.take();
            drop(state);
            if let Some(worker) = worker {
                worker.stop();
            }
        }
    }
}

/// Starts the thread if there are tasks and it is not running, as it is not after a fork.
pub(crate) fn keep_running() {
    let mut state = STATE.lock();
    if state.running().is_none() && !state.tasks.is_empty() {
        // A parent's handle names some other thread by now.
        std::mem::forget(state.worker.take());
        match Worker::start() {
            Ok(worker) => state.worker = Some(worker),
            Err(error) => {
                warn_once!("cannot start the thread that reads memory between scopes: {error}");
            }
        }
    }
    if let Some(worker) = state.running().filter(|_| state.has_an_end()) {
        shutdown::set_worker(Some(worker.thread.thread()));
        shutdown::catch_exit();
    }
}

/// Some crates refuse to set a signal's handler over another. So ours wait until the program has
/// had the chance to set its own: until a call has ended, or else until the first beat.
#[inline]
pub(super) fn note_call_end() {
    #[cold]
    fn settle() {
        SETTLED_IN.store(fork::generation() + 1, Relaxed);
        keep_running();
        catch_signals();
    }

    if SETTLED_IN.load(Relaxed) != fork::generation() + 1 {
        settle();
    }
}

fn catch_signals() {
    let state = STATE.lock();
    if state.worker.is_some() && state.has_an_end() {
        shutdown::catch_signals();
    }
}

impl Worker {
    fn start() -> std::io::Result<Self> {
        thread_local!(static STARTED: std::cell::Cell<Option<mpsc::Sender<()>>> = const { std::cell::Cell::new(None) });

        let (is_stopped, (started, has_started)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let stop = Arc::clone(&is_stopped);
        let run = move || {
            let _unmetered = Unmetered::begin();
            // A thread-local with a destructor keeps `dlclose` from unmapping the code that runs here.
            STARTED.set(Some(started.clone()));
            let begin = || {
                let _ = started.send(());
                work(&stop);
            };
            #[cfg(target_os = "linux")]
            memtrace_core::base::opener::serving(begin);
            #[cfg(not(target_os = "linux"))]
            begin();
        };
        // Its one reading opens files, which the new thread must not do among the program's.
        system::memory_limit();
        let builder = thread::Builder::new().name("memtrace".into()).stack_size(STACK_BYTES);
        let thread = sys::with_signals_blocked(|| builder.spawn(run))?;
        // Not for ever: in a library's constructor, the thread cannot get that far until we return.
        let _ = has_started.recv_timeout(INTERVAL);
        Ok(Self { thread, is_stopped, fork_generation: fork::generation() })
    }

    fn is_in_this_process(&self) -> bool {
        self.fork_generation == fork::generation()
    }

    fn stop(self) {
        if !self.is_in_this_process() {
            // The handle names some other thread by now.
            return std::mem::forget(self);
        }
        self.is_stopped.store(true, Relaxed);
        self.thread.thread().unpark();
        // The thread itself may have held the last reference to a task.
        if self.thread.thread().id() != thread::current().id() {
            let _ = self.thread.join();
        }
    }
}

fn work(is_stopped: &AtomicBool) {
    let start = Instant::now();
    let (mut due, mut slow_due) = (start + FIRST_INTERVAL, start + INTERVAL);
    let mut host = host::Reader::default();
    host.read(false);
    while !is_stopped.load(Relaxed) {
        if let Some(cause) = shutdown::cause() {
            shutdown::hear_deadline();
            // Without the memory, the last words have to do.
            if sys::has_spare_bytes(SUMMARY_MEMORY) {
                host.read(true);
                // The newest first: a guard ends its own recorder, with the figures that it prints.
                tasks().iter().rev().for_each(|task| contained(|| task.end(cause)));
            }
            return shutdown::proceed();
        }
        if WANTS_A_READING.load(Relaxed) {
            host.read(true);
            WANTS_A_READING.store(false, Release);
        }
        tasks().iter().for_each(|task| task.catch_up());
        if let Some(left) = due.checked_duration_since(Instant::now()) {
            thread::park_timeout(left);
            continue;
        }
        let is_slow = due >= slow_due;
        if is_slow {
            // Again each time, since the program may have put a default action back.
            catch_signals();
            out_of_memory::weigh(Evidence::StillRunning);
            slow_due = Instant::now() + INTERVAL;
        }
        host.read(false);
        tasks().iter().for_each(|task| contained(|| task.beat(is_slow)));
        due = slow_due.min(Instant::now() + FIRST_INTERVAL.max(start.elapsed() / BEATS_SO_FAR));
    }
}

fn tasks() -> Vec<Arc<dyn Task>> {
    STATE.lock().tasks.iter().filter_map(|(task, _)| task.upgrade()).collect()
}

/// Keeps a fault in memtrace's judging from ending its thread, or the program. The panic hook tells of it.
pub(crate) fn contained(work: impl FnOnce()) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
}
