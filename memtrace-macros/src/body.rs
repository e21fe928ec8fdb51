//! Adds a statement to the user's own block.
//!
//! Braces of our own would carry this crate's edition, which decides when the temporaries of a
//! block's last expression are dropped.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use syn::Item;

use crate::tokens::{as_group, is_punct, join, leading, refill};

/// `block` with `statement` as the first thing that it runs.
pub(crate) fn prepend(block: &Group, statement: &TokenStream) -> Group {
    let trees: Vec<_> = block.stream().into_iter().collect();
    let mut start = inner_attributes_len(&trees);
    // Above the block's own items, the statement would set off clippy's `items_after_statements`.
    while let Some(len) = item_len(&trees[start..]) {
        start += len;
    }
    let (before, after) = split(block, &trees, start);
    refill(block, quote!(#before #statement #after))
}

/// Whether `block` stops in mid-expression, as it does while the user types `model.`.
///
/// Such a block is best left alone: braces that were taken apart lose the span of the closing one,
/// where the compiler reports this error. A failure to parse would be no proof, since the syntax
/// may be newer than this crate, and the function would silently go unmeasured.
pub(crate) fn is_unfinished(block: &Group) -> bool {
    match &block.stream().into_iter().collect::<Vec<_>>()[..] {
        [.., first, second] if is_punct(first, '.') && is_punct(second, '.') => false,
        [.., TokenTree::Punct(last)] => !matches!(last.as_char(), ';' | '?' | '>'),
        _ => false,
    }
}

/// The inner attributes of `block`, and the block without them.
pub(crate) fn take_inner_attributes(block: &Group) -> (TokenStream, Group) {
    let trees: Vec<_> = block.stream().into_iter().collect();
    let (attributes, rest) = split(block, &trees, inner_attributes_len(&trees));
    (attributes, refill(block, rest))
}

fn split(block: &Group, trees: &[TokenTree], at: usize) -> (TokenStream, TokenStream) {
    if at == 0 {
        // A stream that was never taken apart keeps its `macro_rules!` fragments whole.
        return (TokenStream::new(), block.stream());
    }
    (join(&trees[..at]), join(&trees[at..]))
}

fn inner_attributes_len(trees: &[TokenTree]) -> usize {
    let is_attribute = |[hash, bang, brackets]: &&[TokenTree; 3]| {
        is_punct(hash, '#')
            && is_punct(bang, '!')
            && as_group(brackets, Delimiter::Bracket).is_some()
    };
    3 * trees.as_chunks().0.iter().take_while(is_attribute).count()
}

fn item_len(trees: &[TokenTree]) -> Option<usize> {
    match leading(trees)? {
        // Any other macro call may run code, which belongs inside the scope.
        (Item::Macro(call), len) => {
            let declares = call.ident.is_some() || call.mac.path.is_ident("thread_local");
            declares.then_some(len)
        }
        (_, len) => Some(len),
    }
}
