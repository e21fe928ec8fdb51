//! Moves an `async fn`'s arguments into its measured future.
//!
//! An async block captures only what it uses, and drops it in an order of its own. So each argument
//! is bound again inside, whole and in order, just as rustc does when it lowers an `async fn`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, FnArg, Pat, PatIdent, PatType, Result};

use crate::syntax::comma_separated;
use crate::tokens::{is_word, mentions, private, spelled};

#[derive(Default)]
pub(crate) struct Rebinding {
    /// The parameters for the signature.
    pub(crate) declarations: TokenStream,
    /// Statements that let the options' expressions see names from inside patterns.
    pub(crate) for_options: TokenStream,
    /// Statements that give the body its arguments.
    pub(crate) for_body: TokenStream,
}

impl Rebinding {
    /// `expressions` are those of the options, which run before the arguments move.
    pub(crate) fn new(parameters: TokenStream, expressions: &TokenStream) -> Result<Self> {
        let mut rebinding = Self::default();
        let mut names = Vec::new();
        let parser = |input: ParseStream| {
            comma_separated(input, |input| {
                match spelled(input)? {
                    (FnArg::Receiver(receiver), trees) => {
                        // `self` cannot be bound again, but as the only capture it drops last.
                        let (cfgs, this) = (cfgs(&receiver.attrs), receiver.self_token);
                        rebinding.declarations.extend(quote!(#(#trees)*,));
                        rebinding.for_body.extend(quote!(#cfgs let _ = &#this;));
                    }
                    (FnArg::Typed(parameter), trees) => {
                        let name = outer_name(&parameter.pat, expressions, &names);
                        rebinding.add(&parameter, &trees, &name, expressions);
                        names.push(name);
                    }
                }
                Ok(())
            })
        };
        parser.parse2(parameters)?;
        Ok(rebinding)
    }

    fn add(
        &mut self,
        parameter: &PatType,
        trees: &[TokenTree],
        name: &Ident,
        expressions: &TokenStream,
    ) {
        let PatType { attrs, pat, colon_token, ty } = parameter;
        let cfgs = cfgs(attrs);
        let type_len = ty.to_token_stream().into_iter().count();
        let ty = &trees[trees.len().saturating_sub(type_len)..];
        self.declarations.extend(quote!(#cfgs #name #colon_token #(#ty)*,));

        let borrowed = Borrowed::new(pat, name, expressions);
        let value = match plain_name(pat) {
            // Without the call, clippy would flag `let _unused = ...` as having no effect.
            Some(plain) if plain.to_string().starts_with('_') => {
                quote!(::core::convert::identity(#name))
            }
            Some(_) => name.to_token_stream(),
            None => {
                // What the pattern leaves behind is dropped after what it binds.
                let mutability = has_ref_mut(pat.to_token_stream()).then(|| quote!(mut));
                self.for_body.extend(quote!(#cfgs let #mutability #name = #name;));
                self.for_options.extend(borrowed.statements(&cfgs));
                name.to_token_stream()
            }
        };
        self.for_body.extend(quote!(#(#attrs)* let #pat = #value;));
        // An argument that only an option reads is not unused.
        self.for_body.extend(borrowed.uses(&cfgs));
    }
}

/// The name of a parameter in the signature, where rustdoc and editors show it.
fn outer_name(pattern: &Pat, expressions: &TokenStream, earlier: &[Ident]) -> Ident {
    match plain_name(pattern) {
        Some(name) if mentions(expressions.clone(), name) => name.clone(),
        // Under our own hygiene, so that lints see only the binding that the body uses.
        Some(name) if !earlier.contains(name) => {
            let mut name = name.clone();
            name.set_span(Span::mixed_site().located_at(name.span()));
            name
        }
        _ => private(&format!("arg{}", earlier.len())),
    }
}

fn plain_name(pattern: &Pat) -> Option<&Ident> {
    match pattern {
        Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(ident),
        _ => None,
    }
}

fn cfgs(attributes: &[Attribute]) -> TokenStream {
    let cfgs = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    quote!(#(#cfgs)*)
}

fn has_ref_mut(pattern: TokenStream) -> bool {
    let trees: Vec<_> = pattern.into_iter().collect();
    trees.windows(2).any(|pair| is_word(&pair[0], "ref") && is_word(&pair[1], "mut"))
        || trees.iter().any(|tree| matches!(tree, TokenTree::Group(g) if has_ref_mut(g.stream())))
}

/// References to those parts of an argument that the options name. The argument stays whole.
pub(crate) struct Borrowed<'a> {
    argument: &'a Ident,
    pattern: TokenStream,
    names: Vec<Ident>,
}

impl<'a> Borrowed<'a> {
    pub(crate) fn new(pattern: &Pat, argument: &'a Ident, expressions: &TokenStream) -> Self {
        let mut borrowed = Self { argument, pattern: TokenStream::new(), names: Vec::new() };
        borrowed.pattern = borrowed.narrow(pattern, expressions);
        borrowed
    }

    pub(crate) fn statements(&self, cfgs: &TokenStream) -> Option<TokenStream> {
        let Self { argument, pattern, names } = self;
        let uses = self.uses(cfgs);
        (!names.is_empty()).then(|| quote!(#cfgs let #pattern = &#argument; #uses))
    }

    fn uses(&self, cfgs: &TokenStream) -> TokenStream {
        self.names.iter().map(|name| quote!(#cfgs let _ = &#name;)).collect()
    }

    /// `pattern` with only the names that `expressions` mention, and no binding modes.
    fn narrow(&mut self, pattern: &Pat, expressions: &TokenStream) -> TokenStream {
        let mut each = |patterns: &mut dyn Iterator<Item = &Pat>| -> Vec<_> {
            patterns.map(|pattern| self.narrow(pattern, expressions)).collect()
        };
        match pattern {
            Pat::Ident(PatIdent { ident, subpat, .. }) => {
                let inner = each(&mut subpat.iter().map(|(_, pattern)| &**pattern));
                if mentions(expressions.clone(), ident) {
                    self.names.push(ident.clone());
                    quote!(#ident #(@ #inner)*)
                } else {
                    inner.into_iter().next().unwrap_or_else(|| quote!(_))
                }
            }
            Pat::Paren(paren) => self.narrow(&paren.pat, expressions),
            Pat::Reference(reference) => self.narrow(&reference.pat, expressions),
            Pat::Or(or) => {
                let cases = each(&mut or.cases.iter());
                quote!((#(#cases)|*))
            }
            Pat::Slice(slice) => {
                let elements = each(&mut slice.elems.iter());
                quote!([#(#elements),*])
            }
            Pat::Tuple(tuple) => {
                let elements = each(&mut tuple.elems.iter());
                quote!((#(#elements,)*))
            }
            Pat::TupleStruct(tuple) => {
                let (path, elements) = (&tuple.path, each(&mut tuple.elems.iter()));
                quote!(#path(#(#elements),*))
            }
            Pat::Struct(record) => {
                let patterns = each(&mut record.fields.iter().map(|field| &*field.pat));
                let fields = record.fields.iter().zip(patterns).map(|(field, pattern)| {
                    let member = field.member.to_token_stream();
                    let is_shorthand = member.to_string() == pattern.to_string();
                    if is_shorthand { pattern } else { quote!(#member: #pattern) }
                });
                let path = &record.path;
                quote!(#path { #(#fields,)* .. })
            }
            Pat::Rest(_) => quote!(..),
            _ => quote!(_),
        }
    }
}
