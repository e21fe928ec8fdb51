//! The pieces of syntax that options, budgets, fields and parameters have in common.

use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Result, Token};

use crate::nesting::first_await;
use crate::tokens::{join, spelled};

/// An expression that runs while the scope is being opened.
pub(crate) fn entry_expression(input: ParseStream) -> Result<(Expr, TokenStream)> {
    let (expression, trees) = spelled(input)?;
    let tokens = join(&trees);
    if let Some(span) = first_await(tokens.clone()) {
        let message = "a scope cannot wait while it opens; await this into a variable first";
        return Err(Error::new(span, message));
    }
    Ok((expression, tokens))
}

/// Parses the `= value` after `key`. Whatever is wrong with it, the error is `usage`.
pub(crate) fn value<T: Parse>(input: ParseStream, key: &Ident, usage: &str) -> Result<T> {
    equals_sign(input, key, usage)?;
    let span = input.span();
    match input.parse() {
        Ok(value) if at_end_of_option(input) || input.peek(Ident::peek_any) => Ok(value),
        _ => Err(Error::new(span, usage)),
    }
}

/// Parses the `=` after `key`, which a value must follow.
pub(crate) fn equals_sign(input: ParseStream, key: &Ident, usage: &str) -> Result<()> {
    match input.parse::<Token![=]>() {
        Ok(_) if !at_end_of_option(input) => Ok(()),
        _ => Err(Error::new(key.span(), usage)),
    }
}

pub(crate) fn at_end_of_option(input: ParseStream) -> bool {
    input.is_empty() || input.peek(Token![,])
}

/// Calls `each` for every element of a list that may end with a comma.
pub(crate) fn comma_separated(
    input: ParseStream,
    mut each: impl FnMut(ParseStream) -> Result<()>,
) -> Result<()> {
    while !input.is_empty() {
        each(input)?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}
