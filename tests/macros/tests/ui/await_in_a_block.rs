use memtrace::{resource_scope, track_resources};

async fn fetch() -> bool {
    true
}

async fn in_the_block() -> bool {
    resource_scope!("fetch", { fetch().await })
}

async fn in_a_macro() {
    resource_scope!("fetch", { println!("{}", fetch().await) });
}

async fn on_a_nested_block() {
    resource_scope!("fetch", { async { fetch().await }.await });
}

async fn after_an_operator(cached: bool) {
    resource_scope!("fetch", { cached || fetch().await });
}

#[track_resources(fields(cached = fetch().await))]
async fn in_a_field() {}

fn main() {}
