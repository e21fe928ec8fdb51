//! Levels and targets, as `RUST_LOG` and `MEMTRACE_SPANS` have them.

use tracing_subscriber::filter::Targets;

use memtrace_core::base::warning::Warning;

/// The directives in `value` that can be read, if there are any. The rest get a warning that calls
/// them by `name`.
///
/// `Targets` rather than `EnvFilter`, whose regular expressions would double the time to build.
pub(crate) fn parse(name: &str, value: &str) -> Option<Targets> {
    // `Targets` takes a span or a field for part of a target's name, which then matches nothing.
    let (good, bad): (Vec<_>, Vec<_>) =
        split(value).partition(|it| !it.contains('[') && it.parse::<Targets>().is_ok());
    if !bad.is_empty() {
        let whole = if good.is_empty() {
            format!("{name}=")
        } else {
            format!("the part of {name} that is ")
        };
        Warning::new().give(format_args!(
            "ignoring {whole}{:?}: expected levels and targets, as in `warn,my_crate=debug`",
            bad.join(",")
        ));
    }
    (!good.is_empty()).then(|| good.join(",").parse().ok()).flatten()
}

/// Splits at the commas that are not in a list of fields, as one is in `[span{a,b}]=debug`.
fn split(value: &str) -> impl Iterator<Item = &str> {
    let mut in_fields = false;
    let is_separator = move |character| {
        in_fields = character == '{' || (in_fields && character != '}');
        character == ',' && !in_fields
    };
    value.split(is_separator).map(str::trim).filter(|directive| !directive.is_empty())
}
