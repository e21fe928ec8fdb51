//! Phrases that every kind of output shares.

use unicode_width::UnicodeWidthStr;

use memtrace_format::call_stacks::CallSite;
use memtrace_format::fields::Fields;
use memtrace_format::holdings::{LimitKind, Owner};
use memtrace_format::source;
use memtrace_format::space::{Resource, is_host_pool};
use memtrace_format::units::{Printable, shortened};

/// The columns that text for a terminal stays within.
pub(super) const WIDTH: usize = 100;
/// What starts the lines of a block after its first.
pub const INDENT: &str = "     ";

/// A field may hold a whole prompt. The JSON has all of it.
const MAX_VALUE_BYTES: usize = 60;

/// Joins clauses with spaces, starting a new line with `indent` where the next would not fit.
pub(super) fn wrapped(clauses: impl IntoIterator<Item = String>, indent: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for clause in clauses {
        if column > 0 && column + 1 + clause.width() > WIDTH {
            text.extend(["\n", indent]);
            column = indent.len();
        } else if column > 0 {
            text.push(' ');
            column += 1;
        }
        text.push_str(&clause);
        column += clause.width();
    }
    text
}

/// Wraps text at its spaces.
pub(super) fn sentence(text: &str) -> String {
    let words = text.trim_start();
    let indent = &text[..text.len() - words.len()];
    let mut words = words.split(' ').map(str::to_owned);
    wrapped(words.next().map(|first| indent.to_owned() + &first).into_iter().chain(words), INDENT)
}

/// A paragraph of a block on one line, without its indent.
pub(super) fn unwrapped(paragraph: &str) -> String {
    paragraph.lines().map(str::trim_start).collect::<Vec<_>>().join(" ")
}

/// `heap`, `VRAM on cuda:0`.
pub fn space_name(resource: Resource, device: Option<&str>) -> String {
    let is_on_the_host = device.is_some_and(is_host_pool);
    let device = Printable(device.unwrap_or_default());
    match resource {
        Resource::Vram if is_on_the_host => device.to_string(),
        Resource::Vram => format!("VRAM on {device}"),
        Resource::WholeCard => format!("VRAM on {device} (whole card)"),
        Resource::Space => device.to_string(),
        _ => resource.name().to_owned(),
    }
}

/// What sets a limit, in a sentence.
pub(super) fn limit_name(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Card => "the card",
        LimitKind::Machine => "the machine",
        LimitKind::Cgroup => "the cgroup",
        LimitKind::AddressSpace => "ulimit -v",
        LimitKind::DataSize => "ulimit -d",
        _ => "the space",
    }
}

/// A path as an owner's name.
pub fn scope_name(path: &str) -> String {
    if path.is_empty() { "(outside scopes)".to_owned() } else { Printable(path).to_string() }
}

/// Where an owner's scope is: `src/main.rs:14`.
pub fn source_of(owner: &Owner) -> Option<String> {
    Some(Printable(&source::place(owner.file.as_deref()?, owner.line?)).to_string())
}

/// The clauses of `app::normalize (src/main.rs:29)`.
pub fn call_site(site: &CallSite) -> impl Iterator<Item = String> + use<> {
    /// The name of a template or a generic function has its types.
    const MAX_NAME_BYTES: usize = 64;
    let place = site.file.as_deref().zip(site.line).map(|(file, line)| source::place(file, line));
    // A C++ function's name ends in its parameters.
    let name = site.function.replace("(anonymous namespace)::", "");
    let name = name.split('(').next().filter(|it| !it.starts_with('<')).unwrap_or(&name);
    // One that was inlined has only its last name, and then its types.
    let is_last_name = |it: &&str| name.ends_with('>') && !it.is_empty() && !it.contains("::");
    let name = name.split('<').next().filter(is_last_name).unwrap_or(name);
    // A Rust function's path ends in its own name, and that of a template in its types.
    let start = if name.ends_with('>') {
        0
    } else {
        name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))
    };
    let mark = if start > 0 { "…" } else { "" };
    let name = format!("{mark}{}", Printable(&shortened(&name[start..], MAX_NAME_BYTES)));
    [name].into_iter().chain(place.map(|place| format!("({})", Printable(&place))))
}

/// `in train_step/backward, step=3`, as one clause for the scope and one for each field.
pub(super) fn place(path: &str, fields: &Fields) -> Vec<String> {
    let scope = if path.is_empty() {
        "outside scopes".to_owned()
    } else {
        format!("in {}", Printable(path))
    };
    let comma = if fields.is_empty() { "" } else { "," };
    let fields = fields.iter().map(|(name, value)| {
        let value = value.to_string();
        format!("{}={}", Printable(name), Printable(&shortened(&value, MAX_VALUE_BYTES)))
    });
    [scope + comma].into_iter().chain(fields).collect()
}
