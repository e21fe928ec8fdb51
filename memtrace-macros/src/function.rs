//! Finds the parts of a function, and refuses an item that cannot be measured.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::{Error, Generics, Result};

use crate::nesting::starts_function;
use crate::tokens::{as_group, is_punct, is_word, leading, unwrap_fragment};

pub(crate) struct Function {
    /// Everything before the name: attributes, visibility, qualifiers and `fn`.
    prefix: Vec<TokenTree>,
    pub(crate) name: Ident,
    /// Everything between the name and the body.
    signature: Vec<TokenTree>,
    pub(crate) body: Group,
}

impl Function {
    pub(crate) fn parse(item: TokenStream) -> Result<Self> {
        // `macro_rules!` may have put the item after its attributes as one `$item`.
        let mut trees: Vec<_> = item.into_iter().collect();
        let last = trees.split_off(trees.len().saturating_sub(1));
        trees.extend(unwrap_fragment(last));

        let keyword = (0..trees.len()).find(|&at| starts_function(&trees[at..]));
        let Some((prefix, [TokenTree::Ident(name), signature @ .., last])) =
            keyword.map(|at| trees.split_at(at + 1))
        else {
            return Err(not_a_function(&trees));
        };
        if let Some(constness) = prefix.iter().find(|tree| is_word(tree, "const")) {
            let message = "a `const fn` cannot be measured, since it may run at compile time; \
                           remove `const`, or measure its caller";
            return Err(Error::new(constness.span(), message));
        }
        let Some(body) = as_group(last, Delimiter::Brace) else {
            let message = "this function has no body to measure; put `#[track_resources]` on its \
                           implementations";
            return Err(Error::new(last.span(), message));
        };
        Ok(Self {
            prefix: prefix.to_vec(),
            name: name.clone(),
            signature: signature.to_vec(),
            body,
        })
    }

    pub(crate) fn is_async(&self) -> bool {
        self.prefix.iter().any(|tree| is_word(tree, "async"))
    }

    /// Where tracing's `#[instrument]` is written. Below our attribute it has yet to be expanded,
    /// and above it, it has left its variable in the body.
    pub(crate) fn instrumented_at(&self) -> Option<Span> {
        let attributes = self.prefix.iter().filter_map(|tree| as_group(tree, Delimiter::Bracket));
        let mut paths = attributes.flat_map(|attribute| attribute.stream());
        let written = paths.find(|tree| is_word(tree, "instrument")).map(|tree| tree.span());
        written.or_else(|| span_variable_in(self.body.stream()))
    }

    /// Whether the return type is `!`.
    pub(crate) fn never_returns(&self) -> bool {
        match self.parameters_at().and_then(|at| self.signature.get(at + 1..)) {
            Some([dash, _, output, ..]) if is_punct(dash, '-') => {
                matches!(&unwrap_fragment(vec![output.clone()])[..], [only] if is_punct(only, '!'))
            }
            _ => false,
        }
    }

    pub(crate) fn parameters_mut(&mut self) -> Result<&mut Group> {
        match self.parameters_at().and_then(|at| self.signature.get_mut(at)) {
            Some(TokenTree::Group(parameters)) => Ok(parameters),
            _ => Err(Error::new(self.name.span(), "expected this function's parameters")),
        }
    }

    fn parameters_at(&self) -> Option<usize> {
        leading::<Generics>(&self.signature).map(|(_, len)| len)
    }

    pub(crate) fn into_tokens(self) -> TokenStream {
        let Self { prefix, name, signature, body } = self;
        prefix.into_iter().chain([name.into()]).chain(signature).chain([body.into()]).collect()
    }
}

fn span_variable_in(tokens: TokenStream) -> Option<Span> {
    tokens.into_iter().find_map(|tree| match &tree {
        TokenTree::Group(group) => span_variable_in(group.stream()),
        _ => is_word(&tree, "__tracing_attr_span").then(|| tree.span()),
    })
}

fn not_a_function(item: &[TokenTree]) -> Error {
    let keyword = item.iter().find(|tree| matches!(tree, TokenTree::Ident(word) if word != "pub"));
    let message = "`#[track_resources]` goes on a function or a method; move it to each one that \
                   you want measured";
    Error::new(keyword.map_or_else(Span::call_site, TokenTree::span), message)
}
