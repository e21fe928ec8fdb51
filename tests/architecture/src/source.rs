//! Walks a crate's files from its root, and notes the modules and every path.

use std::fs;
use std::path::{Path, PathBuf};

use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Meta, Token, UseTree};

use crate::modules::{Module, Modules, Segments};
use crate::tokens::{Found, Strings};

/// A path, and where it is written.
pub(crate) struct Mention {
    pub file: String,
    pub module: Segments,
    pub path: Segments,
}

pub(crate) struct Source {
    pub modules: Modules,
    pub mentions: Vec<Mention>,
}

impl Source {
    pub fn read(root: &Path) -> Self {
        let mut source = Self { modules: Modules::default(), mentions: Vec::new() };
        let src = root.parent().expect("a file is in a directory");
        let (file, children) = (root.to_owned(), src.to_owned());
        Walker { source: &mut source, src, file, children, module: Segments::new() }.walk_file();
        source
    }
}

/// Walks one module.
struct Walker<'a> {
    source: &'a mut Source,
    /// The directory that files are named from.
    src: &'a Path,
    file: PathBuf,
    /// The directory of the module's children.
    children: PathBuf,
    module: Segments,
}

impl Walker<'_> {
    fn walk_file(&mut self) {
        let file = self.file.display();
        let text = fs::read_to_string(&self.file).unwrap_or_else(|error| panic!("{file}: {error}"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.walk(&syntax.items);
    }

    fn walk(&mut self, items: &[syn::Item]) {
        let file = self.file_name();
        self.this_module().files.insert(file);
        for item in items {
            self.visit_item(item);
        }
    }

    fn file_name(&self) -> String {
        let name = self.file.strip_prefix(self.src).unwrap_or(&self.file);
        name.to_string_lossy().replace('\\', "/")
    }

    fn this_module(&mut self) -> &mut Module {
        self.source.modules.0.entry(self.module.clone()).or_default()
    }

    fn mention(&mut self, path: Segments) {
        let (file, module) = (self.file_name(), self.module.clone());
        self.source.mentions.push(Mention { file, module, path });
    }

    /// Outside a `use`, a lone name is a value or a type, even where a module has the same name.
    fn mention_in_code(&mut self, path: Segments) {
        if path.len() > 1 {
            self.mention(path);
        }
    }

    fn walk_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &Ident| [prefix, &[name(last)]].concat();
        match tree {
            UseTree::Path(path) => self.walk_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.walk_use(prefix, it)),
            UseTree::Rename(renamed) => self.bring_in(name(&renamed.rename), with(&renamed.ident)),
            UseTree::Name(last) => {
                let own_name = prefix.last().filter(|_| last.ident == "self").cloned();
                self.bring_in(own_name.unwrap_or_else(|| name(&last.ident)), with(&last.ident));
            }
            UseTree::Glob(_) => {
                self.this_module().globs.push(prefix.to_vec());
                self.mention(prefix.to_vec());
            }
        }
    }

    fn bring_in(&mut self, name: String, path: Segments) {
        self.this_module().used.insert(name, path.clone());
        self.mention(path);
    }

    fn take(&mut self, Found { uses, paths }: Found) {
        for item in &uses {
            self.visit_item_use(item);
        }
        for path in paths {
            self.mention_in_code(path);
        }
    }
}

impl Visit<'_> for Walker<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        if !attributes(item).iter().any(leaves_out) {
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let mut child = Walker {
            source: self.source,
            src: self.src,
            file: self.file.clone(),
            children: self.children.join(name(&item.ident)),
            module: [self.module.as_slice(), &[name(&item.ident)]].concat(),
        };
        if let Some((_, items)) = &item.content {
            return child.walk(items);
        }
        if let Some(path) = item.attrs.iter().find_map(stated_path) {
            child.file.set_file_name(path);
            child.children = child.file.parent().expect("a file is in a directory").to_owned();
        } else {
            let nested = child.children.join("mod.rs");
            child.file = if nested.exists() { nested } else { child.children.with_extension("rs") };
        }
        child.walk_file();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.walk_use(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.mention_in_code(path.segments.iter().map(|it| name(&it.ident)).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.take(Found::among(call.tokens.clone(), Strings::Text));
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.take(Found::among(list.tokens.clone(), Strings::Paths));
    }

    // `pub(in crate::parent)` takes nothing from the parent.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// The attributes of the kinds of item that may be left out.
fn attributes(item: &syn::Item) -> &[Attribute] {
    match item {
        syn::Item::Fn(item) => &item.attrs,
        syn::Item::Impl(item) => &item.attrs,
        syn::Item::Macro(item) => &item.attrs,
        syn::Item::Mod(item) => &item.attrs,
        syn::Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

/// Whether the item is for tests alone, or is a macro that expands in users' crates.
fn leaves_out(attribute: &Attribute) -> bool {
    let is = |word| attribute.path().is_ident(word);
    is("macro_export") || (is("cfg") && attribute.parse_args().is_ok_and(|it| needs_test(&it)))
}

fn needs_test(condition: &Meta) -> bool {
    match condition {
        Meta::List(list) if list.path.is_ident("all") => list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|all| all.iter().any(needs_test)),
        other => other.path().is_ident("test"),
    }
}

/// The file in `#[path = "file"]`.
fn stated_path(attribute: &Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok().filter(|it| it.path.is_ident("path"))?;
    match &pair.value {
        Expr::Lit(ExprLit { lit: Lit::Str(file), .. }) => Some(file.value()),
        _ => None,
    }
}
