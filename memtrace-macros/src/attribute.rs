//! `#[track_resources]`: picks the expansion that suits the function.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Result;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};

use crate::function::Function;
use crate::options::{Macro, Options};
use crate::prepare::{Name, Scope};
use crate::{async_fn, body, returned_future};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    instrument(options, item.clone()).unwrap_or_else(|error| {
        // The item stays, so that its users raise no errors of their own.
        [error.into_compile_error(), item].into_iter().collect()
    })
}

fn instrument(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let parser = |input: ParseStream| Options::parse(input, Macro::Attribute);
    let mut options = parser.parse2(options)?;
    let mut function = Function::parse(item)?;
    if body::is_unfinished(&function.body) {
        return Ok(function.into_tokens());
    }
    let scope = Scope {
        runtime: options.runtime.take().unwrap_or_else(|| quote!(::memtrace)),
        name: (options.name.take())
            .map_or_else(|| Name::OfTheFunction(function.name.unraw().to_string()), Name::Fixed),
        instrumented_at: function.instrumented_at(),
        options,
    };

    if let Name::Fixed(name) | Name::OfTheFunction(name) = &scope.name
        && (function.name == "main" || calls_init(&function.body.to_token_stream()))
    {
        let runtime = &scope.runtime;
        function.body =
            body::prepend(&function.body, &quote!(#runtime::__private::note_entry(#name);));
    }
    if function.is_async() {
        async_fn::instrument(&scope, &mut function)?;
    } else {
        function.body = returned_future::instrument(&scope, &function.body)
            .unwrap_or_else(|| body::prepend(&function.body, &scope.guard_statement()));
    }
    Ok(function.into_tokens())
}

fn calls_init(body: &TokenStream) -> bool {
    let text = body.to_string().replace(char::is_whitespace, "");
    text.contains("memtrace::init(") || text.contains("memtrace::builder(")
}
