//! A record as the lines of a recording, none of which is too long to be read.

use std::borrow::Cow;
use std::collections::HashMap;

use memtrace_format::holdings::{Holdings, Owner};
use memtrace_format::record::{DeviceTime, MAX_LINE_BYTES, Record, Sample};
use memtrace_format::wire::{self, Call, Site, write_line};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Numbers the sites that records name.
#[derive(Debug, Default)]
pub(super) struct Sites {
    /// The line of each, in order.
    pub(super) lines: Vec<u8>,
    /// What those may come to. Further sites are written out wherever they are named.
    max_bytes: usize,
    /// By the addresses of a path and a file, which are interned, and a line.
    by_address: FxHashMap<(usize, usize, u32), u32>,
    /// The first site of each path, and its line in the source.
    by_path: HashMap<&'static str, (u32, u32)>,
}

/// A site as a record has it.
struct Named<'a> {
    scope: &'a Cow<'static, str>,
    path: &'a Cow<'static, str>,
    file: Cow<'static, str>,
    line: u32,
    self_type: Option<Cow<'static, str>>,
}

impl Sites {
    pub(super) fn new(max_bytes: u64) -> Self {
        Self { max_bytes: max_bytes as usize, ..Self::default() }
    }

    /// Puts the record's line into `out`, after that of its site if that is new. Says where in `out`
    /// the record's own line starts.
    #[inline]
    pub(super) fn write(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> usize {
        out.clear();
        let (kind, mut call, named) = match record {
            Record::Open(it) => {
                let (file, self_type) = (it.file.into(), it.self_type.map(Cow::Borrowed));
                (
                    "open",
                    Call::of_opening(it),
                    Named { scope: &it.scope, path: &it.path, file, line: it.line, self_type },
                )
            }
            Record::Report(it) => {
                let (file, self_type) = (it.file.clone(), it.self_type.clone());
                (
                    "scope",
                    Call::of_report(it),
                    Named { scope: &it.scope, path: &it.path, file, line: it.line, self_type },
                )
            }
            _ => {
                self.write_other(record, out);
                return 0;
            }
        };
        (call.site, call.named) = self.number(named, out);
        let start = out.len();
        write_within_the_limit(out, kind, call, Call::shorten);
        start
    }

    #[inline]
    fn number(&mut self, named: Named<'_>, out: &mut Vec<u8>) -> (u32, Option<Box<Site>>) {
        let interned = match (named.path, &named.file) {
            (&Cow::Borrowed(path), Cow::Borrowed(file)) => {
                Some((path, (path.as_ptr().addr(), file.as_ptr().addr(), named.line)))
            }
            _ => None,
        };
        if let Some(&id) = interned.and_then(|(_, key)| self.by_address.get(&key)) {
            return (id, None);
        }
        let Named { scope, path, file, line, self_type } = named;
        let site = Site { id: 0, scope: scope.clone(), path: path.clone(), file, line, self_type };
        let has_room = self.lines.len() + 2 * site.path.len() + site.file.len() < self.max_bytes;
        let Some((path, key)) = interned.filter(|_| has_room) else {
            return (0, Some(Box::new(site)));
        };
        let id = self.by_address.len() as u32 + 1;
        write_line(out, "site", &Site { id, ..site });
        self.lines.extend_from_slice(out);
        self.by_address.insert(key, id);
        self.by_path.entry(path).or_insert((id, line));
        (id, None)
    }

    #[inline(never)]
    fn write_other(&self, record: Record<'_>, out: &mut Vec<u8>) {
        // An escape is up to six times as long as its character.
        let shorten = |fields: &mut memtrace_format::fields::Fields, holdings: &mut Holdings| {
            fields.shorten(MAX_LINE_BYTES / 12);
            holdings.stacks = None;
        };
        match record {
            Record::Open(_) | Record::Report(_) => {}
            Record::Header(it) => write_line(out, "header", it),
            Record::Close(it) => write_line(out, "close", it),
            Record::Dropped(it) => write_line(out, "dropped", it),
            Record::History(it) => write_line(out, "history", it),
            Record::DeviceTime(it) => write_line(out, "device_time", &self.device_time(it)),
            Record::Peak(it) => write_within_the_limit(out, "peak", Cow::Borrowed(it), |it| {
                let it = it.to_mut();
                shorten(&mut it.fields, &mut it.holdings);
            }),
            Record::Refusal(it) => {
                write_within_the_limit(out, "out_of_memory", Cow::Borrowed(it), |it| {
                    let it = it.to_mut();
                    shorten(&mut it.fields, &mut it.holdings);
                });
            }
            Record::Sample(it) => {
                let sample = Sample { memory_limit_bytes: None, ..it.clone() };
                if let Some(sample) = sample.with_owners(|owner| Some(self.owner(owner))) {
                    write_within_the_limit(out, "sample", sample, |it| {
                        it.holdings.iter_mut().for_each(|it| it.stacks = None);
                    });
                }
            }
            Record::End(it) => write_within_the_limit(out, "end", Cow::Borrowed(it), |it| {
                let end = it.to_mut();
                for live in [&mut end.heap_live_bytes, &mut end.heap_small_bytes] {
                    let mut sizes: Vec<_> = live.values().copied().collect();
                    sizes.sort_unstable();
                    live.retain(|_, bytes| *bytes > sizes[sizes.len() / 2]);
                }
            }),
        }
    }

    fn device_time<'a>(&self, time: &'a DeviceTime) -> wire::DeviceTime<'a> {
        let site = self.by_path.get(&*time.path).map_or(0, |it| it.0);
        let named = || {
            Box::new(Site { scope: time.scope.clone(), path: time.path.clone(), ..Site::default() })
        };
        let (at, ns) = (time.start_ns, time.device_elapsed_ns);
        wire::DeviceTime {
            id: time.id,
            site,
            named: (site == 0).then(named),
            device: Cow::Borrowed(&time.device),
            at,
            ns,
        }
    }

    fn owner(
        &self,
        Owner { path, bytes, estimated, file, line, thread, during, .. }: Owner,
    ) -> wire::Owner {
        let site = self.by_path.get(&*path).filter(|it| Some(it.1) == line).map_or(0, |it| it.0);
        let (file, line) = (file.unwrap_or_default().into(), line.unwrap_or(0));
        let named = (site == 0)
            .then(|| Box::new(Site { path: path.into(), file, line, ..Site::default() }));
        wire::Owner { site, named, bytes, estimated, thread, during }
    }
}

/// Writes a line, and has `shorten` cut down whatever has no limit of its own until that fits.
#[inline]
fn write_within_the_limit<T: Serialize>(
    out: &mut Vec<u8>,
    kind: &str,
    mut object: T,
    shorten: impl Fn(&mut T),
) {
    const MAX_ATTEMPTS: usize = 8;

    let start = out.len();
    for _ in 0..MAX_ATTEMPTS {
        out.truncate(start);
        write_line(out, kind, &object);
        if out.len() - start <= MAX_LINE_BYTES {
            return;
        }
        shorten(&mut object);
    }
}
