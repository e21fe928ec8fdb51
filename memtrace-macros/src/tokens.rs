//! Takes token streams apart and puts them together again without changing what they mean.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Expr, Result};

/// A local variable of the expansion, which the user's code cannot name.
pub(crate) fn private(name: &str) -> Ident {
    Ident::new(&format!("__memtrace_{name}"), Span::mixed_site())
}

pub(crate) fn is_word(tree: &TokenTree, word: &str) -> bool {
    matches!(tree, TokenTree::Ident(ident) if ident == word)
}

pub(crate) fn is_punct(tree: &TokenTree, symbol: char) -> bool {
    matches!(tree, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

/// The group that `tree` is, or that a `macro_rules!` fragment such as `$body:block` stands for.
pub(crate) fn as_group(tree: &TokenTree, delimiter: Delimiter) -> Option<Group> {
    match unwrap_fragment(vec![tree.clone()]).as_slice() {
        [TokenTree::Group(group)] if group.delimiter() == delimiter => Some(group.clone()),
        _ => None,
    }
}

/// What is inside, if `trees` is a single `macro_rules!` fragment; else `trees`.
pub(crate) fn unwrap_fragment(trees: Vec<TokenTree>) -> Vec<TokenTree> {
    match trees.as_slice() {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => {
            unwrap_fragment(group.stream().into_iter().collect())
        }
        _ => trees,
    }
}

/// `group` with other contents. It keeps its span, and with it the user's edition.
pub(crate) fn refill(group: &Group, contents: TokenStream) -> Group {
    let mut refilled = Group::new(group.delimiter(), contents);
    refilled.set_span(group.span());
    refilled
}

/// Joins trees into a stream that means what they meant.
///
/// rustc ignores the invisible delimiters around a `macro_rules!` fragment once a procedural macro
/// has handled them, so `$sum * 2` would turn from `(1 + 1) * 2` into `1 + 1 * 2`.
pub(crate) fn join(trees: &[TokenTree]) -> TokenStream {
    let protect = |tree: &TokenTree| match tree {
        TokenTree::Group(group)
            if group.delimiter() == Delimiter::None && binds_loosely(group.stream()) =>
        {
            Group::new(Delimiter::Parenthesis, group.stream()).into()
        }
        _ => tree.clone(),
    };
    trees.iter().map(protect).collect()
}

fn binds_loosely(fragment: TokenStream) -> bool {
    let trees = unwrap_fragment(fragment.into_iter().collect());
    matches!(
        syn::parse2(trees.into_iter().collect()),
        Ok(Expr::Assign(_)
            | Expr::Binary(_)
            | Expr::Cast(_)
            | Expr::Closure(_)
            | Expr::Range(_)
            | Expr::RawAddr(_)
            | Expr::Reference(_)
            | Expr::Struct(_)
            | Expr::Unary(_))
    )
}

/// Parses a `T`, and returns it with the trees that spelled it.
pub(crate) fn spelled<T: Parse>(input: ParseStream) -> Result<(T, Vec<TokenTree>)> {
    let mut cursor = input.cursor();
    let parsed = input.parse()?;
    let mut trees = Vec::new();
    while cursor < input.cursor()
        && let Some((tree, rest)) = cursor.token_tree()
    {
        trees.push(tree);
        cursor = rest;
    }
    Ok((parsed, trees))
}

/// The `T` that `trees` starts with, and the number of trees that it takes.
pub(crate) fn leading<T: Parse>(trees: &[TokenTree]) -> Option<(T, usize)> {
    let parser = |input: ParseStream| {
        let (parsed, trees) = spelled(input)?;
        input.parse::<TokenStream>()?;
        Ok((parsed, trees.len()))
    };
    parser.parse2(trees.iter().cloned().collect()).ok()
}

/// Whether `tokens` may refer to the variable `name`, directly or in a format string.
pub(crate) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|tree| match tree {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Literal(text) => text.to_string().contains(&format!("{{{name}")),
        TokenTree::Punct(_) => false,
    })
}
