//! `resource_scope!`: a guard, a block or a future.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Lit, Result, Token};

use crate::body;
use crate::nesting::{async_block_len, first_await};
use crate::options::{Macro, Options, scope_name};
use crate::prepare::{Name, Scope};
use crate::syntax::entry_expression;
use crate::tokens::{as_group, is_punct, unwrap_fragment};

const NAME_FIRST: &str = "a scope starts with its name: `resource_scope!(\"forward\", { ... })`";

/// What the scope covers.
enum Extent {
    Guard,
    Block(Group),
    Future(TokenStream),
}

pub(crate) fn expand(input: TokenStream) -> TokenStream {
    let mut trees = input.into_iter();
    let runtime = trees.by_ref().take_while(|tree| !is_punct(tree, ';')).collect();
    let trees: Vec<_> = trees.collect();
    let (arguments, extent) = split_off_extent(&trees);
    let parser = |input: ParseStream| parse_arguments(input, runtime);
    let scope = parser.parse2(arguments.iter().cloned().collect());
    scope.and_then(|scope| instrument(&scope, &extent)).unwrap_or_else(|error| {
        // The user's code stays, so that editors keep working in it.
        let error = error.into_compile_error();
        match extent {
            Extent::Guard => quote!({ #error }),
            Extent::Block(block) => body::prepend(&block, &quote!(#error;)).into_token_stream(),
            Extent::Future(future) => quote!({ #error; #future }),
        }
    })
}

fn instrument(scope: &Scope, extent: &Extent) -> Result<TokenStream> {
    Ok(match extent {
        Extent::Guard => scope.guard(),
        Extent::Block(block) if body::is_unfinished(block) => block.to_token_stream(),
        Extent::Block(block) => {
            if let Some(span) = first_await(block.stream()) {
                let message = "a plain block would also count whatever runs during this `.await`; \
                               write `resource_scope!(\"name\", async { ... }).await`";
                return Err(Error::new(span, message));
            }
            body::prepend(block, &scope.guard_statement()).into_token_stream()
        }
        Extent::Future(future) => scope.wrap(&scope.prepare_for_future(&quote!()), future),
    })
}

/// Looks at the last argument without parsing it, since it may be half written.
fn split_off_extent(trees: &[TokenTree]) -> (&[TokenTree], Extent) {
    let trees = match trees {
        [rest @ .., last] if is_punct(last, ',') => rest,
        _ => trees,
    };
    let start = trees.iter().rposition(|tree| is_punct(tree, ',')).map_or(0, |comma| comma + 1);
    let last = unwrap_fragment(trees[start..].to_vec());
    if let [tree] = last.as_slice()
        && let Some(block) = as_group(tree, Delimiter::Brace)
    {
        (&trees[..start], Extent::Block(block))
    } else if async_block_len(&last) == Some(last.len()) {
        (&trees[..start], Extent::Future(last.into_iter().collect()))
    } else {
        (trees, Extent::Guard)
    }
}

fn parse_arguments(input: ParseStream, runtime: TokenStream) -> Result<Scope> {
    if input.is_empty() {
        return Err(Error::new(Span::call_site(), NAME_FIRST));
    }
    let span = input.span();
    let (expression, tokens) = entry_expression(input)?;
    let name = match ungroup(expression) {
        Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => Name::Fixed(scope_name(&name)?),
        Expr::Lit(_) | Expr::Assign(_) => return Err(Error::new(span, NAME_FIRST)),
        _ => Name::AtRunTime(tokens),
    };
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(Scope {
        runtime,
        name,
        options: Options::parse(input, Macro::Scope)?,
        instrumented_at: None,
    })
}

/// Sees through `macro_rules!` fragments, so that a literal passed as `$name` is still a literal.
fn ungroup(expression: Expr) -> Expr {
    match expression {
        Expr::Group(group) => ungroup(*group.expr),
        other => other,
    }
}
