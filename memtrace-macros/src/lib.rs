//! The macros of `memtrace`, which re-exports and documents them. Depend on that crate instead.
//!
//! An expansion is one guard or one future wrapper; the logic is in the runtime. The user's code is
//! passed on as the tokens that came in, never printed back from a syntax tree, so its spans, its
//! edition and any syntax newer than this crate survive.

mod async_fn;
mod attribute;
mod body;
mod budget;
mod cdylib;
mod fields;
mod function;
mod nesting;
mod options;
mod parameters;
mod prepare;
mod returned_future;
mod scope;
mod syntax;
mod tokens;

use proc_macro::TokenStream;

// No doc comment here: rustdoc would append it to the one on the re-export.
#[allow(missing_docs)]
#[proc_macro_attribute]
pub fn track_resources(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(options.into(), item.into()).into()
}

/// Expands `memtrace::resource_scope!`, which puts its own `$crate` and a `;` before the arguments.
#[proc_macro]
pub fn resource_scope(input: TokenStream) -> TokenStream {
    scope::expand(input.into()).into()
}

/// The bytes of a dependency's shared library, for the `memtrace` command.
#[doc(hidden)]
#[proc_macro]
pub fn include_cdylib(dependency: TokenStream) -> TokenStream {
    cdylib::expand(&dependency.to_string()).into()
}
