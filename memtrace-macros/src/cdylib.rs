//! Embeds a dependency's shared library.
//!
//! Stable cargo cannot give a crate the path of that file. But it builds the `cdylib` beside the
//! `rlib`, whose path is among the compiler's arguments, and a macro runs in the compiler. To call
//! cargo from a build script instead would compile everything twice, and fail offline.

use std::path::Path;

use proc_macro2::TokenStream;
use quote::quote;

pub(crate) fn expand(dependency: &str) -> TokenStream {
    let prefix = format!("{dependency}=");
    let rlib =
        std::env::args().find_map(|argument| Some(argument.strip_prefix(&prefix)?.to_owned()));
    let rlib = rlib.filter(|path| Path::new(path).extension().is_some_and(|it| it == "rlib"));
    if let Some(path) =
        rlib.and_then(|path| std::path::absolute(Path::new(&path).with_extension("so")).ok())
    {
        let path = path.to_string_lossy();
        quote!(include_bytes!(#path))
    } else {
        // `cargo check` and editors build no library, and link no program.
        quote!(&[])
    }
}
