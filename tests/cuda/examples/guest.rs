//! Opens a GPU if it can, applies the simulated driver's settings in its argument, and measures a
//! scope. A test builds it with `panic = "abort"`.

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "cudarc's look for the driver is unsafe")]
fn main() {
    // SAFETY: the only library that this can load is the driver.
    let present = unsafe { cudarc::driver::sys::is_culib_present() };
    let context = present.then(|| cudarc::driver::CudaContext::new(0).ok()).flatten();
    if let (Some(_), Some(settings)) = (&context, std::env::args().nth(1)) {
        cuda_tests::driver::set(&settings);
    }
    let ((), report) = memtrace::measure("guest", || ());
    println!("aborts on panic: {}; devices: {}", cfg!(panic = "abort"), report.devices.len());
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the simulated driver needs Linux");
}
