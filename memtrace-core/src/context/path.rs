//! Paths such as `train_step/forward`, interned so that a call allocates no text.

mod clock;
mod holder;
mod interner;

use std::borrow::Cow;

use triomphe::Arc;

pub use self::holder::{BEFORE_LISTENING, GRAPHS, Holder, OUTSIDE, Source};
pub use self::interner::{Name, large_bytes_by_path};
pub(super) use self::interner::{for_each, look_up_cached};
use self::interner::{join, look_up};

/// Scopes below this depth share one path, which ends in [`TOO_DEEP`].
const MAX_DEPTH: usize = 32;
const TOO_DEEP: &str = "…";

/// The names of a call and of the calls around it.
#[derive(Clone, Debug)]
pub struct Path {
    holder: &'static Holder,
    /// `Some` past the limit, where a path reads the same but shares its holder with others.
    uninterned: Option<Arc<Uninterned>>,
}

#[derive(Debug)]
struct Uninterned {
    text: String,
    depth: usize,
}

/// The empty path.
impl Default for Path {
    fn default() -> Self {
        Self::interned(&OUTSIDE)
    }
}

impl Path {
    #[inline]
    pub(super) fn interned(holder: &'static Holder) -> Self {
        Self { holder, uninterned: None }
    }

    /// Turns one interned path into another, which is cheaper than dropping it.
    #[inline]
    pub(super) fn set_holder(&mut self, holder: &'static Holder) {
        debug_assert!(self.uninterned.is_none());
        self.holder = holder;
    }

    /// The path of a scope named `name` inside `outer`.
    #[inline(always)]
    pub(super) fn of(outer: Option<&Self>, name: Name<'_>, source: Source) -> Self {
        let name = match outer {
            Some(outer) if outer.depth() == MAX_DEPTH => Name::Fixed(TOO_DEEP),
            _ => name,
        };
        let holder = match outer {
            Some(Self { uninterned: Some(_), .. }) => None,
            _ => look_up(outer.map(|outer| outer.holder), name, source),
        };
        holder.map_or_else(|| Self::uninterned(outer, name.text()), Self::interned)
    }

    #[cold]
    fn uninterned(outer: Option<&Self>, name: &str) -> Self {
        let holder = match outer {
            Some(Self { holder, uninterned: Some(_) }) => holder,
            _ => interner::other_names_in(outer.map(|outer| outer.holder)),
        };
        let text = join(outer.map(Self::bare_text), name);
        let depth = outer.map_or(0, Self::depth) + 1;
        Self { holder, uninterned: Some(Arc::new(Uninterned { text, depth })) }
    }

    fn bare_text(&self) -> &str {
        self.uninterned.as_ref().map_or(self.holder.bare_text, |path| &path.text)
    }

    #[inline]
    fn depth(&self) -> usize {
        self.uninterned.as_ref().map_or(self.holder.depth, |path| path.depth)
    }

    /// Whether its last name is `name`.
    #[inline(never)]
    pub(super) fn ends_with(&self, name: &str) -> bool {
        self.bare_text()
            .strip_suffix(name)
            .is_some_and(|outer| outer.is_empty() || outer.ends_with('/'))
    }

    /// Whether calls further in can only have this same path.
    #[inline]
    pub(super) fn is_too_deep(&self) -> bool {
        self.depth() > MAX_DEPTH
    }

    /// As records have it. It is borrowed if the path is interned.
    #[inline]
    pub fn to_text(&self) -> Cow<'static, str> {
        match &self.uninterned {
            None => Cow::Borrowed(self.holder.text),
            Some(path) => Cow::Owned(path.text.clone()),
        }
    }

    /// `name`, interned if it is this path's last, so that its copies allocate nothing.
    #[inline]
    pub fn interned_name(&self, name: Cow<'static, str>) -> Cow<'static, str> {
        match name {
            Cow::Owned(name) if name == self.holder.name => Cow::Borrowed(self.holder.name),
            name => name,
        }
    }

    /// Who holds the blocks that this path allocates.
    #[inline]
    pub fn holder(&self) -> &'static Holder {
        self.holder
    }

    /// Its holder, unless it shares that with other paths.
    #[inline]
    pub fn own_holder(&self) -> Option<&'static Holder> {
        self.uninterned.is_none().then_some(self.holder)
    }
}
