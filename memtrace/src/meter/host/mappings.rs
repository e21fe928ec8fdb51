//! What only `/proc/self/smaps` tells: stacks, files, and how much of glibc's arenas is resident.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use memtrace_core::base::kernel_files;
use memtrace_core::heap::native::mapped;
use memtrace_format::host::MappedFile;
use memtrace_format::units::shortened;

use super::threads;

const MAX_FILES: usize = 5;
const MIN_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 512;
/// glibc gives each arena but the first a region of this size and alignment, or several.
const ARENA_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Mappings {
    pub(super) stacks: u64,
    /// Pages of files that the process has its own copy of, such as libraries' relocations.
    pub(super) written_in_files: u64,
    /// The resident pages of all files.
    pub(super) in_files: u64,
    /// The part of the arenas that is not resident.
    pub(super) absent_from_arenas: u64,
    /// The largest first.
    pub(super) files: Vec<MappedFile>,
}

/// One entry of the file.
#[derive(Debug, Default)]
struct Mapping {
    addresses: Range<u64>,
    is_guard: bool,
    is_shared: bool,
    inode: u64,
    name: String,
    resident: u64,
    anonymous: u64,
}

impl Mapping {
    /// From a line such as `7f00-7f80 rw-p 00000000 08:01 42   /lib/libc.so.6`.
    fn of(line: &str) -> Option<Self> {
        let mut columns = line.splitn(6, ' ');
        let ((start, end), access) = (columns.next()?.split_once('-')?, columns.next()?);
        Some(Self {
            addresses: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            is_guard: access == "---p",
            is_shared: access.ends_with('s'),
            inode: columns.nth(2)?.parse().ok()?,
            name: shortened(columns.next().unwrap_or_default().trim(), MAX_NAME_BYTES).into_owned(),
            ..Self::default()
        })
    }
}

/// The sums so far.
#[derive(Default)]
struct Sums {
    mappings: Mappings,
    in_arenas: u64,
    /// By inode.
    files: HashMap<u64, MappedFile>,
    /// Where each thread's stack ends, in order.
    stack_tops: Vec<u64>,
    guard_end: u64,
}

impl Sums {
    fn add(&mut self, mapping: Mapping) {
        let Mapping { addresses: Range { start, end }, inode, resident, anonymous, .. } = mapping;
        let top = self.stack_tops.get(self.stack_tops.partition_point(|&top| top < start));
        if mapping.is_guard {
            self.guard_end = end;
        } else if inode != 0 {
            self.mappings.written_in_files += anonymous;
            self.mappings.in_files += resident;
            // Shared memory is a file that has no name, or has lost it.
            if resident > 0 && !(mapping.is_shared && mapping.name.ends_with("(deleted)")) {
                let new = || MappedFile { file: mapping.name, bytes: 0, mapped_in: None };
                self.files.entry(inode).or_insert_with(new).bytes += resident;
            }
        } else if mapping.name == "[stack]" {
            self.mappings.stacks += resident;
        } else if let Some(&top) = top.filter(|&&top| top < end && self.guard_end == start) {
            // The kernel may have merged the stack with the mapping above it.
            let is_alone = end - top < 16 << 10;
            self.mappings.stacks +=
                if is_alone { resident } else { threads::resident_bytes(start..top) };
        } else if mapping.name == "[heap]" || start.is_multiple_of(ARENA_BYTES) {
            self.in_arenas += resident;
        }
    }
}

impl Mappings {
    /// `in_arenas` gives the size of the arenas.
    pub(super) fn read(in_arenas: impl FnOnce() -> u64) -> Option<Self> {
        kernel_files::stream("/proc/self/smaps", |file| Self::parse(file, in_arenas))
    }

    fn parse(file: &mut dyn Read, in_arenas: impl FnOnce() -> u64) -> Option<Self> {
        let mut file = BufReader::with_capacity(64 << 10, file);
        let mut sums = Sums { stack_tops: threads::stack_tops(), ..Sums::default() };
        let (mut line, mut mapping) = (Vec::new(), Mapping::default());
        while file.read_until(b'\n', &mut line).ok()? > 0 {
            let bytes = |key: &[u8]| {
                let kib = line.strip_prefix(key)?.strip_suffix(b"kB\n")?.trim_ascii();
                Some(str::from_utf8(kib).ok()?.parse::<u64>().ok()? << 10)
            };
            // A key starts with a capital, and an address does not.
            if !line[0].is_ascii_uppercase() {
                sums.add(std::mem::replace(
                    &mut mapping,
                    Mapping::of(&String::from_utf8_lossy(&line))?,
                ));
            }
            mapping.resident += bytes(b"Rss:").unwrap_or(0);
            mapping.anonymous += bytes(b"Anonymous:").unwrap_or(0);
            line.clear();
        }
        sums.add(mapping);

        let mut files: Vec<_> =
            sums.files.into_iter().filter(|(_, it)| it.bytes >= MIN_FILE_BYTES).collect();
        files.sort_by_key(|(_, file)| Reverse(file.bytes));
        let with_scope = |(inode, file)| MappedFile {
            mapped_in: mapped::scope_of(inode).map(str::to_owned),
            ..file
        };
        Some(Self {
            absent_from_arenas: in_arenas().saturating_sub(sums.in_arenas),
            files: files.into_iter().take(MAX_FILES).map(with_scope).collect(),
            ..sums.mappings
        })
    }
}
