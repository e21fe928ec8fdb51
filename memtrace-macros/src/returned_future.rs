//! A plain `fn` that ends in an async block, as `#[async_trait]` writes them. The work is in the
//! future that it returns, so that is what is measured.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Block, Expr, Local, Stmt};

use crate::body;
use crate::nesting::{async_block_len, own_positions};
use crate::parameters::Borrowed;
use crate::prepare::Scope;
use crate::tokens::{as_group, is_punct, is_word, join, private, refill, unwrap_fragment};

/// The function's new body, or `None` if it does not end in an async block.
pub(crate) fn instrument(scope: &Scope, body: &Group) -> Option<Group> {
    let prepared = private("prepared");
    let wrap = |future: &[TokenTree]| scope.wrap(&prepared, &join(future));

    let mut trees: Vec<_> = body.stream().into_iter().collect();
    let last = trees.pop()?;
    trees.extend(unwrap_fragment(vec![last]));
    let (tail, async_block) = boxed_tail(&trees, &wrap).or_else(|| bare_tail(&trees, &wrap))?;
    trees.splice(tail.range, tail.tokens);
    wrap_returns(&mut trees, &wrap);

    let bindings = async_trait_patterns(&async_block, &scope.options.expressions());
    let prepare = scope.prepare_for_future(&bindings);
    Some(body::prepend(&refill(body, join(&trees)), &quote!(let #prepared = #prepare;)))
}

type Wrap<'a> = &'a dyn Fn(&[TokenTree]) -> TokenStream;

struct Replacement {
    range: Range<usize>,
    tokens: TokenStream,
}

/// Finds a last expression `Box::pin(async {})`, and the braces of its block.
fn boxed_tail(trees: &[TokenTree], wrap: Wrap) -> Option<(Replacement, Group)> {
    let last = trees.len().checked_sub(1)?;
    let path_len = trees[..last].iter().rev().take_while(|tree| is_in_path(tree)).count();
    let (before, call) = trees.split_at(last - path_len);
    let (_, arguments) = box_pin(call).filter(|_| ends_statement(before))?;
    let future = sole_argument(&arguments);
    let block = as_group(future.last()?, Delimiter::Brace)?;
    (async_block_len(&future) == Some(future.len())).then(|| {
        let tokens = refill(&arguments, wrap(&future)).into_token_stream();
        (Replacement { range: last..last + 1, tokens }, block)
    })
}

/// Finds a last expression `async {}` or `async {}.boxed()`, and the braces of its block.
fn bare_tail(trees: &[TokenTree], wrap: Wrap) -> Option<(Replacement, Group)> {
    let end = match trees {
        [future @ .., dot, method, TokenTree::Group(_)]
            if is_punct(dot, '.')
                && (is_word(method, "boxed") || is_word(method, "boxed_local")) =>
        {
            future.len()
        }
        _ => trees.len(),
    };
    let start = trees[..end].iter().rposition(|tree| is_word(tree, "async"))?;
    let future = &trees[start..end];
    let block = as_group(future.last()?, Delimiter::Brace)?;
    (async_block_len(future) == Some(future.len()) && ends_statement(&trees[..start]))
        .then(|| (Replacement { range: start..end, tokens: wrap(future) }, block))
}

/// Whether what follows `trees` is a whole expression, and not the end of a closure or assignment.
fn ends_statement(trees: &[TokenTree]) -> bool {
    match trees.last() {
        Some(TokenTree::Group(group)) => group.delimiter() != Delimiter::Parenthesis,
        Some(tree) => is_punct(tree, ';'),
        None => true,
    }
}

/// Wraps the future in each of the function's own `return Box::pin(future)`. Says if it found one.
fn wrap_returns(trees: &mut [TokenTree], wrap: Wrap) -> bool {
    let mut found = false;
    for at in own_positions(trees) {
        if is_word(&trees[at], "return")
            && let Some((offset, arguments)) = box_pin(&trees[at + 1..])
        {
            trees[at + 1 + offset] = refill(&arguments, wrap(&sole_argument(&arguments))).into();
            found = true;
        } else if let TokenTree::Group(group) = &trees[at] {
            let mut inner: Vec<_> = group.stream().into_iter().collect();
            if wrap_returns(&mut inner, wrap) {
                trees[at] = refill(group, join(&inner)).into();
                found = true;
            }
        }
    }
    found
}

/// The arguments of the call of `Box::pin`, by any path, that `trees` starts with, and their place.
fn box_pin(trees: &[TokenTree]) -> Option<(usize, Group)> {
    let path_len = trees.iter().take_while(|tree| is_in_path(tree)).count();
    match &trees[..path_len] {
        [.., boxed, _, _, pin] if is_word(boxed, "Box") && is_word(pin, "pin") => {
            Some((path_len, as_group(trees.get(path_len)?, Delimiter::Parenthesis)?))
        }
        _ => None,
    }
}

fn is_in_path(tree: &TokenTree) -> bool {
    matches!(tree, TokenTree::Ident(_)) || is_punct(tree, ':')
}

fn sole_argument(arguments: &Group) -> Vec<TokenTree> {
    let mut trees: Vec<_> = arguments.stream().into_iter().collect();
    trees.pop_if(|last| is_punct(last, ','));
    unwrap_fragment(trees)
}

/// Statements that let `expressions` see the names in the parameters' patterns, which
/// `#[async_trait]` has moved into the block as `let (a, b) = { ...; __arg1 };`.
fn async_trait_patterns(block: &Group, expressions: &TokenStream) -> TokenStream {
    if expressions.is_empty() {
        return TokenStream::new();
    }
    let borrow = |statement: &Stmt| {
        let Stmt::Local(Local { attrs, pat, init: Some(init), .. }) = statement else {
            return None;
        };
        let Expr::Block(value) = &*init.expr else { return None };
        let Stmt::Expr(Expr::Path(last), None) = value.block.stmts.last()? else { return None };
        let argument =
            last.path.get_ident().filter(|name| name.to_string().starts_with("__arg"))?;
        Borrowed::new(pat, argument, expressions).statements(&quote!(#(#attrs)*))
    };
    let statements = Block::parse_within.parse2(block.stream()).unwrap_or_default();
    statements.iter().filter_map(borrow).collect()
}
