//! Parses and validates the options that the two macros share.

use proc_macro2::{Delimiter, Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Lit, LitBool, LitInt, LitStr, Path, Result};

use crate::budget::{self, Limit};
use crate::fields::{self, Field};
use crate::syntax::{at_end_of_option, comma_separated, entry_expression, equals_sign, value};
use crate::tokens::as_group;

const SHARED: &str = "`level`, `fields`, `every`, `device`, `sync`, `fast`, `retains`";

/// The macro that the options were given to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Macro {
    Attribute,
    Scope,
}

/// The values of `sync`, named as the runtime names them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Waiting {
    Never,
    AtEdges,
    Deferred,
}

impl Parse for Waiting {
    fn parse(input: ParseStream) -> Result<Self> {
        if input.peek(LitBool) {
            return Ok(if input.parse::<LitBool>()?.value { Self::AtEdges } else { Self::Never });
        }
        match input.parse::<Ident>()? {
            word if word == "deferred" => Ok(Self::Deferred),
            word => Err(Error::new(word.span(), "expected `deferred`")),
        }
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    /// The name of a constant of tracing's `Level`.
    pub(crate) level: Option<Ident>,
    pub(crate) fields: Vec<Field>,
    pub(crate) every: Option<u64>,
    pub(crate) device: Option<TokenStream>,
    pub(crate) sync: Option<Waiting>,
    pub(crate) fast: bool,
    pub(crate) retains: bool,
    pub(crate) budget: Vec<Limit>,
    pub(crate) runtime: Option<TokenStream>,
    keys: Vec<Ident>,
}

impl Options {
    pub(crate) fn parse(input: ParseStream, given_to: Macro) -> Result<Self> {
        let mut options = Self::default();
        comma_separated(input, |input| options.parse_one(input, given_to))?;
        options.check_fast()?;
        Ok(options)
    }

    /// The user's expressions that run on entry.
    pub(crate) fn expressions(&self) -> TokenStream {
        let (device, values) = (&self.device, self.fields.iter().map(|field| &field.value));
        quote!(#device #(#values)*)
    }

    fn parse_one(&mut self, input: ParseStream, given_to: Macro) -> Result<()> {
        if given_to == Macro::Attribute && input.peek(LitStr) {
            let name = input.parse::<LitStr>()?.token();
            return Err(Error::new(name.span(), format!("write `name = {name}`")));
        }
        let key = Ident::parse_any(input)
            .map_err(|error| Error::new(error.span(), expected_option(given_to)))?;
        if self.keys.contains(&key) {
            return Err(Error::new(key.span(), format!("`{key}` is given twice; remove one")));
        }
        let refuse = |message: &str| Err(Error::new(key.span(), message));
        match (key.to_string().as_str(), given_to) {
            ("name", Macro::Attribute) => {
                let usage = "a name is a string literal: `name = \"forward\"`";
                self.name = Some(scope_name(&value(input, &key, usage)?)?);
            }
            ("crate", Macro::Attribute) => {
                let usage = "give the path to memtrace, without quotes: `crate = ::my_memtrace`";
                self.runtime = Some(value::<Path>(input, &key, usage)?.into_token_stream());
            }
            ("name", Macro::Scope) => return refuse("the first argument is the name; remove this"),
            ("crate", Macro::Scope) => {
                return refuse("`resource_scope!` finds memtrace under any name; remove this");
            }
            ("level", _) => self.level = Some(level(input, &key)?),
            ("every", _) => self.every = Some(every(input, &key)?),
            ("device", _) => self.device = Some(device(input, &key)?),
            ("sync", _) => {
                let usage = "write `sync = true`, `sync = false` or `sync = deferred`";
                self.sync = Some(value(input, &key, usage)?);
            }
            ("fast", _) if at_end_of_option(input) => self.fast = true,
            ("retains", _) if at_end_of_option(input) => self.retains = true,
            ("fast" | "retains", _) => {
                return Err(input.error(format!("`{key}` takes no value; write it alone")));
            }
            ("fields", _) => self.fields = list(input, &key, "epoch, lr = cfg.lr", fields::parse)?,
            ("budget", _) => self.budget = list(input, &key, "heap = \"64 MiB\"", budget::parse)?,
            _ => return refuse(&format!("unknown option `{key}`; {}", expected_option(given_to))),
        }
        self.keys.push(key);
        Ok(())
    }

    /// Refuses what `fast` would silently ignore.
    fn check_fast(&self) -> Result<()> {
        let mut keys = self.keys.iter().chain(self.budget.iter().map(|limit| &limit.figure));
        let needs_more = |key: &&Ident| match key.to_string().as_str() {
            "device" | "vram" | "rss" | "rss_peak" => true,
            "sync" => self.sync != Some(Waiting::Never),
            _ => false,
        };
        match keys.find(needs_more) {
            Some(key) if self.fast => Err(Error::new(
                key.span(),
                format!(
                    "`fast` measures only time and the scope's own memory; remove `fast` or `{key}`"
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn expected_option(given_to: Macro) -> String {
    match given_to {
        Macro::Attribute => format!("expected `name`, {SHARED}, `budget` or `crate`"),
        Macro::Scope => format!("expected {SHARED} or `budget`, and last of all a `{{ block }}`"),
    }
}

pub(crate) fn scope_name(name: &LitStr) -> Result<String> {
    if name.value().trim().is_empty() {
        return Err(Error::new(name.span(), "a scope needs a name, such as \"forward\""));
    }
    Ok(name.value())
}

fn level(input: ParseStream, key: &Ident) -> Result<Ident> {
    let usage = r#"a level is "trace", "debug", "info", "warn" or "error": `level = "debug"`"#;
    let text: LitStr = value(input, key, usage)?;
    match text.value().trim().to_ascii_uppercase().as_str() {
        level @ ("TRACE" | "DEBUG" | "INFO" | "WARN" | "ERROR") => {
            Ok(Ident::new(level, Span::call_site()))
        }
        _ => Err(Error::new(text.span(), usage)),
    }
}

fn every(input: ParseStream, key: &Ident) -> Result<u64> {
    let usage = "`every` is an integer literal, 1 or more: `every = 50` reports one call in 50";
    let calls: LitInt = value(input, key, usage)?;
    match calls.base10_parse() {
        Ok(calls @ 1..) => Ok(calls),
        _ => Err(Error::new(calls.span(), usage)),
    }
}

fn device(input: ParseStream, key: &Ident) -> Result<TokenStream> {
    let usage = "a device is a CUDA ordinal, as a `usize`: `device = 0`";
    equals_sign(input, key, usage)?;
    match entry_expression(input)? {
        (Expr::Lit(ExprLit { lit, .. }), _) if !matches!(lit, Lit::Int(_)) => {
            Err(Error::new(lit.span(), usage))
        }
        (_, ordinal) => Ok(ordinal),
    }
}

/// Parses the `(...)` after `key`.
fn list<T>(
    input: ParseStream,
    key: &Ident,
    example: &str,
    parse: fn(ParseStream) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let usage = || Error::new(key.span(), format!("`{key}` takes a list: `{key}({example})`"));
    let group = input.parse().ok().and_then(|tree| as_group(&tree, Delimiter::Parenthesis));
    let items = parse.parse2(group.ok_or_else(usage)?.stream())?;
    // A list of fields may come out empty from a user's macro; a budget without a limit is a slip.
    if items.is_empty() && key == "budget" { Err(usage()) } else { Ok(items) }
}
