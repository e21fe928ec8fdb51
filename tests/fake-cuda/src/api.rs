//! The exported functions, and what every call passes through.

mod control;
mod device;
mod memory;
mod stream;

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{process, thread};

use crate::code::{self, Code, Result};
use crate::driver::{self, Driver};
use crate::settings::Quirk;

/// A C pointer that a result is written through.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// The process that initialised the driver, or 0. It is read without the lock, which a child may
/// have inherited locked.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn put<T>(out: Out<T>, value: T) -> Result {
    out.ok_or(code::INVALID_VALUE)?.write(value);
    Ok(())
}

fn to_code(result: Result) -> Code {
    result.err().unwrap_or(0)
}

/// Runs the body of an ordinary function.
fn call(name: &'static str, body: impl FnOnce(&mut Driver) -> Result) -> Code {
    to_code(when_initialised(name, body))
}

fn when_initialised<T>(
    name: &'static str,
    body: impl FnOnce(&mut Driver) -> Result<T>,
) -> Result<T> {
    at_any_time(name, |driver| {
        if driver.initialised || driver.settings.has(Quirk::InitsItself) {
            body(driver)
        } else {
            Err(code::NOT_INITIALIZED)
        }
    })
}

/// Counts the call and injects its fault, if it has one, before the body.
fn at_any_time<T>(name: &'static str, body: impl FnOnce(&mut Driver) -> Result<T>) -> Result<T> {
    // A child forked after `cuInit` can never use CUDA.
    if ![0, process::id()].contains(&OWNER.load(Ordering::Relaxed)) {
        return Err(code::NOT_INITIALIZED);
    }
    let mut driver = driver::lock();
    *driver.thread().calls.entry(name).or_default() += 1;
    let fault = driver.settings.fault(name);
    if fault.crash {
        process::abort();
    }
    if !fault.delay.is_zero() {
        drop(driver);
        thread::sleep(fault.delay);
        driver = driver::lock();
    }
    if fault.code == 0 { body(&mut driver) } else { Err(fault.code) }
}
