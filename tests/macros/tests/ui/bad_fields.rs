use memtrace::track_resources;

#[track_resources(fields(path = "a.bin"))]
fn built_in() {}

#[track_resources(fields(message = 1))]
fn message() {}

#[track_resources(fields(heap_size = 1))]
fn reserved_prefix() {}

#[track_resources(fields(x = 1, x = 2))]
fn repeated() {}

#[track_resources(fields(batch.len()))]
fn no_name() {}

#[track_resources(fields("x" = 1))]
fn quoted_name() {}

#[track_resources(fields(%x = 1))]
fn sigil_before_the_name() {}

#[track_resources(fields = x)]
fn not_a_list() {}

// The function is still there to be called.
fn main() {
    built_in();
}
