//! A model's forward pass with the allocator and `init()`.

mod forward;

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

fn main() -> candle_models::Result<()> {
    // Forgotten, or each of many processes would print a summary.
    std::mem::forget(memtrace::init());
    forward::serve()?;

    // `MEMTRACE=off`, or a mistyped target, would otherwise give a flattering figure.
    let probe = tracing::trace_span!(target: "candle_transformers", "probe");
    let ((), report) = probe.in_scope(|| memtrace::measure("inside", || ()));
    let is_chosen = std::env::var("MEMTRACE_SPANS")? == "candle_transformers";
    if is_chosen != (report.path == "probe/inside") {
        return Err("the model's spans were not scopes as MEMTRACE_SPANS asks".into());
    }
    Ok(())
}
