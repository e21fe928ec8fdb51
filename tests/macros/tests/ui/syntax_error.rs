use memtrace::{resource_scope, track_resources};

// Each body reaches the compiler, whose own error is the only one.

#[track_resources]
fn function(text: &str) -> &str {
    text.
}

#[track_resources]
async fn future(text: &str) -> &str {
    text.
}

#[track_resources]
fn in_the_middle(text: &str) -> &str {
    text.;
    text
}

fn main() {
    let _ = (function(""), future(""), in_the_middle(""));
    resource_scope!("block", { "text". });
}
