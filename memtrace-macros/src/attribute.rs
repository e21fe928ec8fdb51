//! `#[track_resources]`: finds the parts of the function, and picks the expansion that suits it.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Generics, Result};

use crate::nesting::starts_function;
use crate::options::{Macro, Options};
use crate::prepare::{Name, Scope};
use crate::tokens::{as_group, is_punct, is_word, leading, unwrap_fragment};
use crate::{async_fn, body, returned_future};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    instrument(options, &item).unwrap_or_else(|error| {
        // The item stays, so that its users raise no errors of their own.
        let mut tokens = error.into_compile_error();
        tokens.extend([item]);
        tokens
    })
}

fn instrument(options: TokenStream, item: &TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream| Options::parse(input, Macro::Attribute);
    let mut options = parser.parse2(options)?;
    let mut function = Function::parse(item.clone())?;
    let scope = Scope {
        runtime: options.runtime.take().unwrap_or_else(|| quote!(::memtrace)),
        name: Name::Fixed(options.name.take().unwrap_or_else(|| function.name.unraw().to_string())),
        options,
    };

    let body = if function.is_async {
        let (at, parameters) = function.parameters()?;
        let (parameters, body) = async_fn::instrument(&scope, &parameters, &function.body)?;
        function.head[at] = parameters.into();
        body
    } else {
        returned_future::instrument(&scope, &function.body)
            .unwrap_or_else(|| body::prepend(&function.body, &scope.guard_statement()))
    };
    Ok(function.head.into_iter().chain([body.into()]).collect())
}

struct Function {
    /// Everything before the body: attributes, visibility and signature.
    head: Vec<TokenTree>,
    name: Ident,
    /// The position in `head` after the name.
    generics_at: usize,
    is_async: bool,
    body: Group,
}

impl Function {
    fn parse(item: TokenStream) -> Result<Self> {
        let mut head = flatten_item(item);
        let found = (0..head.len()).find(|&at| starts_function(&head[at..]));
        let Some((keyword, TokenTree::Ident(name))) = found.map(|at| (at, head[at + 1].clone()))
        else {
            let first_word =
                head.iter().find(|t| matches!(t, TokenTree::Ident(word) if word != "pub"));
            let message = "`#[track_resources]` goes on a function or a method; move it to each \
                           one that you want measured";
            return Err(Error::new(
                first_word.map_or_else(Span::call_site, TokenTree::span),
                message,
            ));
        };

        let qualifier = |word| head[..keyword].iter().find(|tree| is_word(tree, word));
        if let Some(constness) = qualifier("const") {
            let message = "a `const fn` cannot be measured, since it may run at compile time; \
                           remove `const`, or measure its caller";
            return Err(Error::new(constness.span(), message));
        }
        let is_async = qualifier("async").is_some();

        let last = head.pop().unwrap_or_else(|| name.clone().into());
        let Some(body) = as_group(&last, Delimiter::Brace) else {
            let message = "this function has no body to measure; put `#[track_resources]` on its \
                           implementations";
            return Err(Error::new(
                if is_punct(&last, ';') { last.span() } else { name.span() },
                message,
            ));
        };
        Ok(Self { head, name, generics_at: keyword + 2, is_async, body })
    }

    /// The parenthesized parameters, and their position in `head`.
    fn parameters(&self) -> Result<(usize, Group)> {
        let rest = self.head.get(self.generics_at..).unwrap_or_default();
        leading::<Generics>(rest)
            .and_then(|(_, len)| {
                Some((self.generics_at + len, as_group(rest.get(len)?, Delimiter::Parenthesis)?))
            })
            .ok_or_else(|| Error::new(self.name.span(), "expected this function's parameters"))
    }
}

/// The item's trees, also when `macro_rules!` put it after its attributes as one `$item`.
fn flatten_item(item: TokenStream) -> Vec<TokenTree> {
    let mut trees: Vec<_> = item.into_iter().collect();
    let last = trees.split_off(trees.len().saturating_sub(1));
    trees.extend(unwrap_fragment(last));
    trees
}
