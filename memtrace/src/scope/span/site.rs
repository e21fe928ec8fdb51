//! A site for each place in the source that makes spans.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::ptr;

use tracing::Metadata;

use crate::publish::event_fields;
use crate::scope::site::Site;
use crate::spec::{Spec, Waiting};
use memtrace_core::base::guard::Unmetered;
use memtrace_core::base::sync::Lock;

const CACHE_SLOTS: usize = 31;

/// The address of a span's metadata, and how its calls are measured.
type Key = (usize, Option<Waiting>);

/// What the macros would have written there. It is never freed, just as the metadata is not.
#[derive(Debug)]
pub(super) struct SpanSite {
    pub(super) site: Site,
    pub(super) spec: Spec,
}

impl SpanSite {
    pub(super) fn of(
        _: &Unmetered,
        metadata: &'static Metadata<'static>,
        sync: Option<Waiting>,
    ) -> &'static Self {
        static SITES: Lock<HashMap<Key, &SpanSite, BuildHasherDefault<DefaultHasher>>> =
            Lock::new(HashMap::with_hasher(BuildHasherDefault::new()));
        thread_local! {
            /// So that threads that make a span for each call do not meet at the lock.
            static CACHE: [Cell<Option<(Key, &'static SpanSite)>>; CACHE_SLOTS] =
                const { [const { Cell::new(None) }; CACHE_SLOTS] };
        }

        let key = (ptr::from_ref(metadata).addr(), sync);
        CACHE.with(|cache| {
            let slot = &cache[key.0 % CACHE_SLOTS];
            let cached = slot.get().filter(|(known, _)| *known == key).map(|(_, site)| site);
            let site = cached.unwrap_or_else(|| {
                let new = || &*Box::leak(Box::new(Self::new(metadata, sync)));
                *SITES.lock().entry(key).or_insert_with(new)
            });
            slot.set(Some((key, site)));
            site
        })
    }

    fn new(metadata: &'static Metadata<'static>, sync: Option<Waiting>) -> Self {
        let spec = Spec {
            name: metadata.name(),
            level: *metadata.level(),
            module: metadata.module_path().unwrap_or(metadata.target()),
            file: metadata.file().unwrap_or(metadata.target()),
            line: metadata.line().unwrap_or(0),
            fields: metadata
                .fields()
                .iter()
                .map(|it| free_name(it.name()))
                .collect::<Vec<_>>()
                .leak(),
            sync: sync.unwrap_or(Waiting::Never),
            fast: sync.is_none(),
            ..Spec::BLANK
        };
        Self { site: Site::new(), spec }
    }
}

/// The macros refuse a name that the event has, but a span is somebody else's to name.
fn free_name(name: &'static str) -> &'static str {
    if event_fields::is_reserved(name) { format!("span.{name}").leak() } else { name }
}
