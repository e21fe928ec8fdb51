//! The sites that a recording's lines name by number.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use memtrace_format::units::shortened;
use memtrace_format::wire::Site;

/// Twice the longest path that the runtime makes. Every command keeps many.
const MAX_NAME_BYTES: usize = 16 << 10;
/// Four times what a recorder numbers.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Sites {
    by_number: HashMap<u32, Site>,
    bytes: usize,
}

impl Sites {
    /// False if there is no room for it.
    pub fn add(&mut self, mut site: Site) -> bool {
        let Site { scope, path, file, self_type, .. } = &mut site;
        for text in [scope, path, file].into_iter().chain(self_type) {
            bound(text);
            share(text);
        }
        let bytes = |site: &Site| size_of::<Site>() + site.path.len() + site.file.len();
        if !self.by_number.contains_key(&site.id) {
            if self.bytes > MAX_BYTES {
                return false;
            }
            self.bytes += bytes(&site);
        }
        self.by_number.insert(site.id, site);
        true
    }

    /// The site of a line that has its number, or has it written out.
    pub fn find(&self, number: u32, named: Option<Box<Site>>) -> Option<Cow<'_, Site>> {
        let Some(mut site) = named else { return self.by_number.get(&number).map(Cow::Borrowed) };
        [&mut site.scope, &mut site.path].into_iter().for_each(bound);
        Some(Cow::Owned(*site))
    }
}

pub fn bound(name: &mut Cow<'static, str>) {
    if name.len() > MAX_NAME_BYTES {
        *name = shortened(name, MAX_NAME_BYTES).into_owned().into();
    }
}

/// Makes text that lasts as long as the process, so that each record can borrow it. It is shared
/// among all files, since `watch` reads the same names again after every trim.
fn share(text: &mut Cow<'static, str>) {
    static SHARED: Mutex<(BTreeSet<&str>, usize)> = Mutex::new((BTreeSet::new(), 0));
    let (known, bytes) = &mut *SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains(&**text) && *bytes < MAX_BYTES {
        *bytes += size_of::<String>() + text.len();
        known.insert(text.to_string().leak());
    }
    if let Some(&shared) = known.get(&**text) {
        *text = Cow::Borrowed(shared);
    }
}
