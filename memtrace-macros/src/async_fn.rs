//! An `async fn` stays one; its body moves into an async block that the runtime wraps.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Result;

use crate::body;
use crate::function::Function;
use crate::parameters::Rebinding;
use crate::prepare::Scope;
use crate::tokens::{private, refill};

/// Rewrites the function's parameters and body.
pub(crate) fn instrument(scope: &Scope, function: &mut Function) -> Result<()> {
    let never_returns = function.never_returns();
    let parameters = function.parameters_mut()?;
    let Rebinding { declarations, for_options, for_body } =
        Rebinding::new(parameters.stream(), &scope.options.expressions())?;
    *parameters = refill(parameters, declarations);

    let (inner_attributes, block) = body::take_inner_attributes(&function.body);
    let (outer_hint, inner_hint) = output_hints(scope, never_returns);
    let block = body::prepend(&block, &inner_hint);
    // These braces are of edition 2024, so they drop the temporaries of the user's last expression
    // before the arguments, as an `async fn` does in every edition.
    let future = quote!(async move { #for_body #block });

    let prepared = private("prepared");
    let prepare = scope.prepare_for_future(&for_options);
    let measured = scope.wrap(&prepared, &future);
    let contents = quote!(#inner_attributes #outer_hint let #prepared = #prepare; #measured.await);
    function.body = refill(&function.body, contents);
    Ok(())
}

/// Statements, for the function and for the async block, that give the two one output type.
///
/// An async block declares no output, so nothing in it would coerce to the function's or be
/// inferred from it. Returning a call of the same zero-sized function from both ties them together
/// without spelling the type, which `impl Trait` would not allow.
///
/// The inner one ends in `;`, which also keeps `unused_braces` off a body of one line.
fn output_hints(scope: &Scope, never_returns: bool) -> (TokenStream, TokenStream) {
    if never_returns {
        // Returning a `!` would be flagged as unreachable code.
        return (quote!(), quote!(let () = ();));
    }
    let (runtime, output) = (&scope.runtime, private("output"));
    let hint = quote!(if false { return #output(); };);
    (quote!(let #output = #runtime::__private::never; #hint), hint)
}
