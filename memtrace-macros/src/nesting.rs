//! Tells a block's own code from the functions, closures and async blocks written inside it, to
//! which a `return` or an `.await` in them belongs.
//!
//! This works on tokens, so that it sees into the arguments of macros.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use syn::ExprClosure;

use crate::tokens::{as_group, is_punct, is_word, leading};

/// The positions in `trees` that are outside every nested function, closure and async block.
pub(crate) fn own_positions(trees: &[TokenTree]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut at = 0;
    while at < trees.len() {
        let rest = &trees[at..];
        let nested = async_block_len(rest)
            .or_else(|| function_len(rest))
            .or_else(|| closure_len(trees[..at].last(), rest));
        if nested.is_none() {
            positions.push(at);
        }
        at += nested.unwrap_or(1);
    }
    positions
}

/// Where `code` itself first awaits.
pub(crate) fn first_await(code: TokenStream) -> Option<Span> {
    let trees: Vec<_> = code.into_iter().collect();
    own_positions(&trees).into_iter().find_map(|at| match &trees[at..] {
        [dot, word, ..] if is_punct(dot, '.') && is_word(word, "await") => Some(word.span()),
        [TokenTree::Group(group), ..] => first_await(group.stream()),
        _ => None,
    })
}

/// The length of the `async {}` or `async move {}` that `trees` starts with.
pub(crate) fn async_block_len(trees: &[TokenTree]) -> Option<usize> {
    let [keyword, next, ..] = trees else { return None };
    if !is_word(keyword, "async") {
        return None;
    }
    let block = if is_word(next, "move") { 2 } else { 1 };
    as_group(trees.get(block)?, Delimiter::Brace).map(|_| block + 1)
}

/// Whether `trees` starts with `fn name`, as a function does and a pointer type does not.
pub(crate) fn starts_function(trees: &[TokenTree]) -> bool {
    matches!(trees, [keyword, TokenTree::Ident(_), ..] if is_word(keyword, "fn"))
}

fn function_len(trees: &[TokenTree]) -> Option<usize> {
    let ends = |tree| is_punct(tree, ';') || as_group(tree, Delimiter::Brace).is_some();
    starts_function(trees).then(|| trees.iter().position(ends))?.map(|last| last + 1)
}

fn closure_len(previous: Option<&TokenTree>, trees: &[TokenTree]) -> Option<usize> {
    if !is_punct(trees.first()?, '|') {
        return None;
    }
    // After an operand, a bar is an operator.
    let expects_operand = match previous {
        None => true,
        Some(TokenTree::Punct(punct)) => !matches!(punct.as_char(), '?' | '|'),
        Some(tree) => ["async", "move", "mut", "return"].iter().any(|word| is_word(tree, word)),
    };
    expects_operand.then(|| leading::<ExprClosure>(trees))?.map(|(_, len)| len)
}
