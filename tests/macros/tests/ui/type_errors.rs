use memtrace::{resource_scope, track_resources};

// Each error is at the user's own token.

#[track_resources]
fn function() -> u8 {
    "text"
}

#[track_resources]
async fn future() -> u8 {
    "text"
}

#[track_resources(fields(missing))]
fn unknown_variable() {}

fn main() {
    let _count: u8 = resource_scope!("block", { "text" });
}
