use memtrace::resource_scope;

fn forward() {}

fn main() {
    let _nameless = resource_scope!();
    resource_scope!({ forward() });
    resource_scope!(7, { forward() });
    resource_scope!(name = "forward", { forward() });
    resource_scope!("forward", name = "other", { forward() });
    resource_scope!("forward", crate = memtrace, { forward() });
    resource_scope!("forward", forward());
    resource_scope!("forward", || forward());
    resource_scope!("forward" { forward() });
    resource_scope!("forward", { forward() }, every = 5);
    let _future = resource_scope!("forward", every = 0, async { forward() });
}
