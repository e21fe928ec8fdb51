//! The `fields(...)` option: the user's own fields on the event.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Error, Result, Token};

use crate::syntax::{comma_separated, entry_expression};

const BUILT_IN: &[&str] =
    &["calls", "device", "elapsed_ns", "message", "outcome", "path", "rank", "scope", "synced"];
const RESERVED_PREFIXES: &[&str] = &["heap_", "memtrace_", "process_", "rss_", "vram_"];

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) format: Format,
    pub(crate) value: TokenStream,
}

/// How a value is recorded: as itself, with `%`, or with `?`.
pub(crate) enum Format {
    Value,
    Display,
    Debug,
}

/// Parses what is between the parentheses.
pub(crate) fn parse(input: ParseStream) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    comma_separated(input, |input| {
        let mut format = sigil(input)?;
        let span = input.span();
        let path =
            Punctuated::<_, Token![.]>::parse_separated_nonempty_with(input, Ident::parse_any)
                .map_err(|error| Error::new(error.span(), USAGE))?;
        let parts: Vec<_> = path.iter().map(|part| part.unraw().to_string()).collect();
        let name = parts.join(".");
        check_name(&name, span, &fields)?;

        let value = if input.is_empty() || input.peek(Token![,]) {
            path.to_token_stream()
        } else if matches!(format, Format::Value) && input.peek(Token![=]) {
            input.parse::<Token![=]>()?;
            format = sigil(input)?;
            entry_expression(input)?.1
        } else {
            return Err(input.error(USAGE));
        };
        fields.push(Field { name, format, value });
        Ok(())
    })?;
    Ok(fields)
}

const USAGE: &str = "write a field as `name`, `%name`, `?name`, `name = value`, `name = %value` or \
                     `name = ?value`";

fn sigil(input: ParseStream) -> Result<Format> {
    Ok(if input.parse::<Option<Token![%]>>()?.is_some() {
        Format::Display
    } else if input.parse::<Option<Token![?]>>()?.is_some() {
        Format::Debug
    } else {
        Format::Value
    })
}

fn check_name(name: &str, span: Span, earlier: &[Field]) -> Result<()> {
    let problem = if BUILT_IN.contains(&name) {
        format!("the event has its own `{name}`")
    } else if let Some(prefix) = RESERVED_PREFIXES.iter().find(|prefix| name.starts_with(**prefix))
    {
        format!("names that start with `{prefix}` are kept for the event's own fields")
    } else if earlier.iter().any(|field| field.name == name) {
        format!("there is already a field `{name}`")
    } else {
        return Ok(());
    };
    Err(Error::new(span, format!("{problem}; give this one another name: `my_{name} = ...`")))
}
