//! An `async fn` stays one; its body moves into an async block that the runtime wraps.

use proc_macro2::Group;
use quote::quote;
use syn::Result;

use crate::body;
use crate::parameters::Rebinding;
use crate::prepare::Scope;
use crate::tokens::{private, refill};

/// The function's new parameters and body.
pub(crate) fn instrument(
    scope: &Scope,
    parameters: &Group,
    body: &Group,
) -> Result<(Group, Group)> {
    let Rebinding { declarations, for_options, for_body } =
        Rebinding::new(parameters.stream(), &scope.options.expressions())?;
    let (inner_attributes, block) = body::take_inner_attributes(body);
    let (prepared, output) = (private("prepared"), private("output"));

    // An async block has no declared output, so nothing in it would coerce to the function's or be
    // inferred from it. Returning a call of the same zero-sized function from both ties their types
    // together without spelling one, which `impl Trait` would not allow.
    let hint = quote!(if false { return #output(); });

    // A match arm drops the temporaries of the user's last expression before the arguments, as an
    // `async fn` does in every edition.
    let future = quote!(async move { #for_body #hint match () { () => #block } });

    let runtime = &scope.runtime;
    let prepare = scope.prepare_for_future(&for_options);
    let measured = scope.wrap(&prepared, &future);
    let contents = quote! {
        #inner_attributes
        let #output = #runtime::__private::never;
        #hint
        let #prepared = #prepare;
        #measured.await
    };
    Ok((refill(parameters, declarations), refill(body, contents)))
}
