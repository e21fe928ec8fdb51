//! Finds paths among tokens that have no known grammar: a macro's arguments, or an attribute's.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, ItemUse, LitStr, Token};

use crate::modules::Segments;

#[derive(Default)]
pub(crate) struct Found {
    pub uses: Vec<ItemUse>,
    pub paths: Vec<Segments>,
}

/// What a string among the tokens may be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strings {
    Text,
    /// As in `#[serde(with = "crate::units")]`.
    Paths,
}

impl Found {
    pub fn among(tokens: TokenStream, strings: Strings) -> Self {
        let mut found = Self::default();
        found.search(tokens, strings);
        found
    }

    fn search(&mut self, tokens: TokenStream, strings: Strings) {
        let parser = |input: ParseStream| {
            while !input.is_empty() {
                self.take_next(input, strings)?;
            }
            Ok(())
        };
        parser.parse2(tokens).expect("only what was peeked at is parsed");
    }

    fn take_next(&mut self, input: ParseStream, strings: Strings) -> syn::Result<()> {
        if input.peek(Token![use]) && input.fork().parse::<ItemUse>().is_ok() {
            self.uses.push(input.parse()?);
        } else if input.peek(Ident::peek_any) {
            self.paths.push(path(input)?);
        } else if is_interpolation(input) {
            input.parse::<TokenTree>()?;
            path(input)?;
        } else if strings == Strings::Paths && input.peek(LitStr) {
            self.paths.extend(input.parse::<LitStr>()?.parse_with(path));
        } else if let TokenTree::Group(group) = input.parse()? {
            self.search(group.stream(), strings);
        }
        Ok(())
    }
}

/// Whether a path starts with a variable, as `#name::` does in `quote!` and `$name::` in a macro.
fn is_interpolation(input: ParseStream) -> bool {
    (input.peek(Token![#]) || input.peek(Token![$])) && input.peek2(Ident)
}

fn path(input: ParseStream) -> syn::Result<Segments> {
    let mut segments = vec![Ident::parse_any(input)?.unraw().to_string()];
    while input.peek(Token![::]) {
        input.parse::<Token![::]>()?;
        if !input.peek(Ident::peek_any) {
            break;
        }
        segments.push(Ident::parse_any(input)?.unraw().to_string());
    }
    Ok(segments)
}
