//! A thread with a table of descriptors to itself, which opens files for memtrace's thread.
//!
//! A program may take itself for the only user of descriptors, as daemons and shells do. It closes
//! all of them, counts on being given the lowest, or puts a file at a number of its choice. A file
//! that memtrace's thread had open just then would be in its way, and its own file would be read and
//! closed in place of that one. memtrace's thread cannot leave the table, since the recording is in it.
//!
//! The opener never allocates, or glibc would set aside 64 MiB of address space for it. So it is
//! started through the C library, and not the standard one.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The program's thread-locals come out of it too.
const STACK_BYTES: usize = 512 << 10;

thread_local!(static OPENER: Cell<Option<Opener>> = const { Cell::new(None) });

#[derive(Clone, Copy)]
struct Opener {
    thread: libc::pthread_t,
    /// It lives until the thread has been joined.
    desk: *const Desk,
}

/// Only two threads know of it, and neither survives a fork, so a plain mutex will do.
#[derive(Default)]
struct Desk {
    order: Mutex<Option<Order>>,
    changed: Condvar,
}

enum Order {
    Run(&'static mut (dyn FnMut() + Send)),
    Stop,
}

/// Gives the calling thread an opener while `body` runs, if the system can: from Linux 5.9 on.
pub fn serving(body: impl FnOnce()) {
    struct Dismissal;

    impl Drop for Dismissal {
        fn drop(&mut self) {
            dismiss();
        }
    }

    let desk = Desk::default();
    let _dismissal = Dismissal;
    OPENER.set(start(&desk));
    if is_serving() && !run(leave_the_programs_table) {
        dismiss();
    }
    have_the_heap_trimmed();
    body();
}

/// glibc opens a file of its own the first time that it trims a thread's heap. That is best done at
/// the start, which the program waits for.
fn have_the_heap_trimmed() {
    // Each is too small to be mapped apart, and together they are more than glibc keeps.
    drop(std::hint::black_box([100 << 10; 2].map(Vec::<u8>::with_capacity)));
}

/// Runs `work`, which should not allocate, on this thread's opener, or here if there is none. A file
/// that it opens may be used and dropped only in this thread's later calls of this function.
pub(super) fn run<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let Some(Opener { desk, .. }) = OPENER.get() else { return work() };
    let (mut work, mut result) = (Some(work), None);
    let mut job = || result = work.take().map(|it| panic::catch_unwind(AssertUnwindSafe(it)));
    // SAFETY: the desk is there while `OPENER` is set. The job is borrowed no longer than this
    // call, which returns only when the opener has dropped the order.
    unsafe {
        let job: &mut (dyn FnMut() + Send) = &mut job;
        (*desk).have_done(Order::Run(std::mem::transmute::<
            &mut (dyn FnMut() + Send),
            &'static mut (dyn FnMut() + Send),
        >(job)));
    }
    result.expect("the job has run").unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// Whether the calling thread has an opener.
pub fn is_serving() -> bool {
    OPENER.get().is_some()
}

/// The clock of the time that this thread's opener has spent.
pub fn cpu_clock() -> Option<libc::clockid_t> {
    let (thread, mut clock) = (OPENER.get()?.thread, 0);
    // SAFETY: the thread has not been joined, and `clock` is valid for the write.
    (unsafe { libc::pthread_getcpuclockid(thread, &raw mut clock) } == 0).then_some(clock)
}

/// The new thread blocks the signals that the caller does.
fn start(desk: &Desk) -> Option<Opener> {
    extern "C" fn main(desk: *mut c_void) -> *mut c_void {
        // SAFETY: `serving` joins this thread before its desk goes.
        unsafe { &*desk.cast::<Desk>() }.serve();
        std::ptr::null_mut()
    }

    let (desk, mut thread, mut options) =
        (std::ptr::from_ref(desk), MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the options are initialized before their use, and the thread is read only if it was created.
    unsafe {
        let options = options.as_mut_ptr();
        (libc::pthread_attr_init(options) == 0).then_some(())?;
        libc::pthread_attr_setstacksize(options, STACK_BYTES);
        let error =
            libc::pthread_create(thread.as_mut_ptr(), options, main, desk.cast_mut().cast());
        libc::pthread_attr_destroy(options);
        (error == 0).then(|| Opener { thread: thread.assume_init(), desk })
    }
}

fn dismiss() {
    if let Some(Opener { thread, desk }) = OPENER.take() {
        // SAFETY: the desk is there while `OPENER` is set, and the thread is joined once.
        unsafe {
            (*desk).have_done(Order::Stop);
            libc::pthread_join(thread, std::ptr::null_mut());
        }
    }
}

/// Gives the calling thread an empty table. A copy of the program's would keep its pipes open.
fn leave_the_programs_table() -> bool {
    // SAFETY: the name ends in a nul and fits. With that flag, no other thread's descriptor is closed.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"memtrace-files".as_ptr());
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0
    }
}

impl Desk {
    fn have_done(&self, order: Order) {
        *self.wait_until(Option::is_none) = Some(order);
        self.changed.notify_one();
        drop(self.wait_until(Option::is_none));
    }

    fn serve(&self) {
        let mut is_stopped = false;
        while !is_stopped {
            // The lock is held meanwhile, so an empty desk means that the order is done.
            let mut order = self.wait_until(Option::is_some);
            match order.take() {
                Some(Order::Run(job)) => job(),
                _ => is_stopped = true,
            }
            drop(order);
            self.changed.notify_one();
        }
    }

    fn wait_until(&self, is_so: fn(&Option<Order>) -> bool) -> MutexGuard<'_, Option<Order>> {
        let order = self.order.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed.wait_while(order, |it| !is_so(it)).unwrap_or_else(PoisonError::into_inner)
    }
}
