//! Writes the calls into the runtime, which every form of scope shares.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use crate::budget::Limit;
use crate::fields::Format;
use crate::options::{Options, Waiting};
use crate::tokens::private;

pub(crate) enum Name {
    Fixed(String),
    /// The function's own, which the methods of other types may have too.
    OfTheFunction(String),
    /// An expression that gives a string.
    AtRunTime(TokenStream),
}

/// A scope as the user described it.
pub(crate) struct Scope {
    /// The path to the `memtrace` crate.
    pub(crate) runtime: TokenStream,
    pub(crate) name: Name,
    pub(crate) options: Options,
    /// Where an `#[instrument]` on the same function is written.
    pub(crate) instrumented_at: Option<Span>,
}

impl Scope {
    /// An expression that opens the scope and gives its guard.
    pub(crate) fn guard(&self) -> TokenStream {
        let runtime = &self.runtime;
        let off = quote!(#runtime::__private::no_scope());
        let guard = self.begin(!self.options.fast, &TokenStream::new(), &quote!(open), &off);
        // A bare block at the start of a statement would end it, before any `.method()` or `;`.
        quote!(::core::convert::identity(#guard))
    }

    /// A statement that keeps the scope open for the rest of its block.
    pub(crate) fn guard_statement(&self) -> TokenStream {
        let (variable, guard) = (private("guard"), self.guard());
        quote!(let #variable = #guard;)
    }

    /// An expression that readies the scope for [`Self::wrap`]. The options' expressions see the
    /// variables that the statements in `bindings` declare.
    pub(crate) fn prepare_for_future(&self, bindings: &TokenStream) -> TokenStream {
        // Waiting for the device would block the executor's thread.
        let runtime = &self.runtime;
        self.begin(false, bindings, &quote!(finish), &quote!(#runtime::__private::Prepared::off()))
    }

    /// An expression that gives `future`, measured poll by poll.
    pub(crate) fn wrap(&self, prepared: &impl ToTokens, future: &TokenStream) -> TokenStream {
        let runtime = &self.runtime;
        quote!(#runtime::__private::Prepared::wrap(#prepared, #future))
    }

    /// An expression that fills in the call's entry and ends it with `method`, or else is `off`.
    fn begin(
        &self,
        sync_by_default: bool,
        bindings: &TokenStream,
        method: &TokenStream,
        off: &TokenStream,
    ) -> TokenStream {
        let runtime = &self.runtime;
        let spec = self.spec(sync_by_default);
        let entry = private("entry");
        let inputs = self.inputs(&entry);
        let mutability = (!inputs.is_empty()).then(|| quote!(mut));
        let marker = matches!(self.name, Name::OfTheFunction(_)).then(|| {
            quote!(
                struct __MemtraceMarker;
            )
        });
        quote!({
            #marker
            const __MEMTRACE_SPEC: #runtime::__private::Spec = #spec;
            static __MEMTRACE_SITE: #runtime::__private::Site = #runtime::__private::Site::new();
            match #runtime::__private::Site::begin(&__MEMTRACE_SITE, &__MEMTRACE_SPEC) {
                ::core::option::Option::Some(#mutability #entry) => {
                    #bindings
                    #inputs
                    #entry.#method()
                }
                ::core::option::Option::None => #off,
            }
        })
    }

    /// What is known at compile time.
    fn spec(&self, sync_by_default: bool) -> TokenStream {
        let Self { runtime, name, options, instrumented_at } = self;
        let place = optional(
            matches!(name, Name::OfTheFunction(_))
                .then(|| quote!(::core::any::type_name::<__MemtraceMarker>)),
        );
        let instrumented_at =
            optional(instrumented_at.map(|span| quote_spanned!(span=> ::core::line!())));
        let name = match name {
            Name::Fixed(name) | Name::OfTheFunction(name) => name,
            Name::AtRunTime(_) => "",
        };
        let level = options.level.as_ref().map_or(quote!(INFO), ToTokens::to_token_stream);
        let fields = options.fields.iter().map(|field| &field.name);
        let every = options.every.unwrap_or(1);
        let sync = match options.sync {
            Some(Waiting::Deferred) => quote!(Deferred),
            Some(Waiting::AtEdges) => quote!(AtEdges),
            None if sync_by_default => quote!(AtEdges),
            Some(Waiting::Never) | None => quote!(Never),
        };
        let Options { fast, retains, .. } = options;
        let limits = options.budget.iter().map(Limit::builder_call);
        quote!(#runtime::__private::Spec {
            name: #name,
            level: #runtime::__private::Level::#level,
            module: ::core::module_path!(),
            file: ::core::file!(),
            line: ::core::line!(),
            place: #place,
            instrumented_at: #instrumented_at,
            fields: &[#(#fields),*],
            every: #every,
            sync: #runtime::__private::Waiting::#sync,
            fast: #fast,
            retains: #retains,
            budget: #runtime::Budget::new() #(#limits)*,
        })
    }

    /// The statements that hand over what is known only at run time.
    fn inputs(&self, entry: &Ident) -> TokenStream {
        let lend = |method: &str, value: &TokenStream| {
            // Ours to lints, but a missing trait is reported at the user's expression.
            let span = Span::call_site().located_at(value.span());
            let method = Ident::new(method, span);
            quote_spanned!(span=> #entry.#method(&(#value));)
        };
        let mut inputs = TokenStream::new();
        if let Name::AtRunTime(name) = &self.name {
            inputs.extend(lend("name", name));
        }
        if let Some(device) = &self.options.device {
            inputs.extend(quote!(#entry.device(#device);));
        }
        if !self.options.fields.is_empty() {
            let values = self.options.fields.iter().map(|field| match field.format {
                Format::Value => lend("value", &field.value),
                Format::Display => lend("display", &field.value),
                Format::Debug => lend("debug", &field.value),
            });
            inputs.extend(quote!(if #entry.reports() { #(#values)* }));
        }
        inputs
    }
}

fn optional(value: Option<TokenStream>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |it| quote!(::core::option::Option::Some(#it)),
    )
}
