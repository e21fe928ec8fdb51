#![deny(unused_must_use)]

fn main() {
    memtrace::resource_scope!("ends at once");
}
