use memtrace::track_resources;

#[track_resources(evry = 5)]
fn unknown() {}

#[track_resources(every = 5, every = 6)]
fn repeated() {}

#[track_resources("forward")]
fn bare_name() {}

#[track_resources(name = forward)]
fn name_is_no_string() {}

#[track_resources(name = "")]
fn name_is_empty() {}

#[track_resources(level = "verbose")]
fn unknown_level() {}

#[track_resources(level = Level::DEBUG)]
fn level_is_a_path() {}

#[track_resources(every = 0)]
fn every_is_zero() {}

#[track_resources(every = -1)]
fn every_is_negative() {}

#[track_resources(every = 5 * 10)]
fn every_is_a_sum() {}

#[track_resources(every)]
fn every_has_no_value() {}

#[track_resources(device = "cuda:0")]
fn device_is_a_string() {}

#[track_resources(sync = "false")]
fn sync_is_a_string() {}

#[track_resources(fast = true)]
fn fast_has_a_value() {}

#[track_resources(fast, device = 0)]
fn fast_with_a_device() {}

#[track_resources(sync = true, fast)]
fn fast_with_a_sync() {}

#[track_resources(crate = "memtrace")]
fn crate_is_a_string() {}

#[track_resources(every = 5 fast)]
fn missing_comma() {}

// The function is still there to be called.
fn main() {
    unknown();
}
