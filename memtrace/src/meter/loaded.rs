//! Asks the loader what it has loaded.

#![allow(unsafe_code)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

use std::ffi::{CStr, c_int, c_void};
use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{fs, ptr, slice};

use memtrace_core::base::sync::cached;
use memtrace_format::call_stacks::Module;

const BUILD_ID_NOTE: u32 = 3;
const OUR_NAME: &[u8; 9] = b"memtrace\0";

/// An ELF note with no value, which tells `memtrace run` that a program has memtrace in it.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".note.memtrace")]
static OUR_NOTE: Note = Note { lengths: [OUR_NAME.len() as u32, 0], kind: 1, name: *OUR_NAME };

#[repr(C)]
struct Note {
    lengths: [u32; 2],
    kind: u32,
    name: [u8; 9],
}

/// How many of the program and its libraries have memtrace in them.
pub fn copies_of_memtrace() -> usize {
    list().iter().filter(|loaded| loaded.has_memtrace).count()
}

/// A module, and where it is.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Loaded {
    pub(super) module: Module,
    /// What the loader added to the addresses in its file.
    pub(super) bias: usize,
    pub(super) addresses: Range<usize>,
    has_memtrace: bool,
}

#[cfg(not(target_os = "linux"))]
pub(super) fn list() -> Vec<Loaded> {
    Vec::new()
}

#[cfg(target_os = "linux")]
pub(super) fn list() -> Vec<Loaded> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader describes a module that it keeps loaded meanwhile, and passes on
        // the pointer that `list` gave it.
        unsafe { (*list.cast::<Vec<Loaded>>()).extend(describe(&*info)) };
        0
    }

    let mut list = Vec::<Loaded>::new();
    // SAFETY: `list` outlives the call, and is of the type that `add` takes it for.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    for Loaded { module, .. } in &mut list {
        module.path = full_path(&module.path).to_string_lossy().into_owned();
    }
    list
}

/// The loader has no name for the program, and has a library's as it was asked for.
fn full_path(name: &str) -> PathBuf {
    // Once, since the answer changes when the program is rebuilt while it runs.
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    match name {
        "" => cached(&PROGRAM, || std::env::current_exe().unwrap_or_default()).clone(),
        _ if name.starts_with('/') => name.into(),
        _ => fs::canonicalize(name).unwrap_or_else(|_| name.into()),
    }
}

/// # Safety
///
/// `info` is the loader's description of a module that stays loaded meanwhile.
#[cfg(target_os = "linux")]
unsafe fn describe(info: &libc::dl_phdr_info) -> Option<Loaded> {
    if info.dlpi_name.is_null() || info.dlpi_phdr.is_null() {
        return None;
    }
    // SAFETY: by the contract, these are a C string and an array of that many headers.
    let (name, headers) = unsafe {
        let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (CStr::from_ptr(info.dlpi_name), headers)
    };
    let bias = info.dlpi_addr as usize;
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let span = |start, bytes| {
        let start = bias.wrapping_add(start as usize);
        start..start.saturating_add(bytes as usize)
    };
    let mapped = || of_type(libc::PT_LOAD).map(|header| span(header.p_vaddr, header.p_memsz));

    let note = |name, kind| {
        of_type(libc::PT_NOTE).find_map(|header| {
            let notes = span(header.p_vaddr, header.p_memsz);
            mapped().find(|segment| segment.start <= notes.start && notes.end <= segment.end)?;
            let start = ptr::with_exposed_provenance(notes.start);
            // SAFETY: the notes lie within a segment that is mapped, and nothing writes to them.
            let notes = unsafe { slice::from_raw_parts(start, notes.len()) };
            note_in(notes, if header.p_align == 8 { 8 } else { 4 }, name, kind)
        })
    };
    let (build_id, has_memtrace) =
        (note(b"GNU\0", BUILD_ID_NOTE), note(OUR_NAME, OUR_NOTE.kind).is_some());
    let addresses = mapped().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    let module = Module { path: name.to_string_lossy().into_owned(), build_id };
    Some(Loaded { module, bias, addresses, has_memtrace })
}

/// A note's value, in hexadecimal. A note is the lengths of its name and its value, its type, and then those two, each padded.
fn note_in(mut notes: &[u8], alignment: usize, wanted: &[u8], kind: u32) -> Option<String> {
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?));
        let name = 12..12 + word(0)? as usize;
        let start = name.end.next_multiple_of(alignment);
        let value = start..start + word(4)? as usize;
        if word(8)? == kind && notes.get(name)? == wanted {
            let mut text = String::new();
            notes.get(value)?.iter().try_for_each(|byte| write!(text, "{byte:02x}")).ok()?;
            return Some(text);
        }
        notes = notes.get(value.end.next_multiple_of(alignment)..)?;
    }
}
