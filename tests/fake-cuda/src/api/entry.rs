//! What every call passes through.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{process, thread};

use crate::callbacks;
use crate::code::{self, Code, Result, to_code};
use crate::driver::{self, Driver};
use crate::quirk::Quirk;
use crate::settings::Fault;

/// The process that initialised the driver, or 0. It is read without the lock, which a child may
/// have inherited locked.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub fn initialise(driver: &mut Driver) {
    driver.initialised = true;
    OWNER.store(process::id(), Ordering::Relaxed);
}

/// A child forked after `cuInit` can never use CUDA.
fn is_forked() -> bool {
    ![0, process::id()].contains(&OWNER.load(Ordering::Relaxed))
}

/// Runs the body of an ordinary function.
pub fn call(name: &'static str, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    to_code(when_initialised(name, body))
}

pub fn when_initialised<T>(
    name: &'static str,
    body: impl FnOnce(&mut Driver) -> Result<T>,
) -> Result<T> {
    at_any_time(name, |driver| {
        if driver.initialised || Quirk::InitsItself.is_on() {
            body(driver)
        } else {
            Err(code::NOT_INITIALIZED)
        }
    })
}

/// Counts the call and injects its fault, if it has one, before the body.
pub fn at_any_time<T>(
    name: &'static str,
    body: impl FnOnce(&mut Driver) -> Result<T>,
) -> Result<T> {
    if is_forked() {
        return Err(code::NOT_INITIALIZED);
    }
    let mut driver = driver::lock();
    *driver.thread().calls.entry(name).or_default() += 1;
    if callbacks::is_in_callback() {
        driver.broke("call-in-callback");
        return Err(code::NOT_PERMITTED);
    }
    let fault = driver.settings.fault(name);
    body(&mut *suffer(fault, driver)?)
}

/// Runs the body of a function of CUPTI's or NVML's, which answers `forked` in a forked child. It
/// is counted apart from the driver's calls.
pub fn companion_call(name: &str, forked: Code, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    if is_forked() {
        return forked;
    }
    let mut driver = driver::lock();
    driver.count(name);
    let fault = driver.settings.fault_by_name(name);
    to_code(suffer(fault, driver).and_then(|mut driver| body(&mut driver)))
}

type Locked = MutexGuard<'static, Driver>;

fn suffer(fault: Fault, mut driver: Locked) -> Result<Locked> {
    if fault.crash {
        process::abort();
    }
    if !fault.delay.is_zero() {
        drop(driver);
        thread::sleep(fault.delay);
        driver = driver::lock();
    }
    if fault.code == 0 { Ok(driver) } else { Err(fault.code) }
}
