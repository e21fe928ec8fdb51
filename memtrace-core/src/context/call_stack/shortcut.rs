//! Walks a stack by the sizes that the unwinder has found its frames to have.
//!
//! The unwinder interprets tables for each frame, and so has time for only a part of a training
//! step's tensors. But on x86-64 a return address lies just below its function's frame, and nearly
//! every function's frame has one size at each of its calls. So each address leads to the next.
//!
//! A size that has changed leads to a word that is no known address, or to another end than the
//! thread's own. The unwinder is then asked, and from then on for every stack with that address.
//! Only the thread's own stack is ever read.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::Calls;
use super::unwinder::Frame;

const WORD_BYTES: usize = size_of::<usize>();
/// Stands for the function that starts a walk, which has no return address into it yet.
const START: usize = 1;
/// The size of a thread's outermost frame.
const OUTERMOST: usize = 0;

const SLOTS: usize = 1 << 14;
/// How many slots an address may be in.
const PROBES: usize = 4;
/// An address takes the other 47.
const SIZE_BITS: u32 = 17;
/// In place of the size of a frame that has had two, as one that is aligned at run time may.
const VARIES: u64 = (1 << SIZE_BITS) - 1;

/// Each is 0, or an address above its frame's size in words.
static SIZES: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

thread_local! {
    /// The stack pointer of the thread's outermost frame, when the unwinder last came to it.
    static END: Cell<usize> = const { Cell::new(0) };
}

/// The thread's own stack, from the frame of the function that made this outward.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pointer: usize,
    top: usize,
}

impl Shortcut {
    /// `None` on another processor, or on a coroutine's or a signal handler's stack. Only one
    /// function may call it, since sizes are kept for one start.
    #[inline(always)]
    pub(super) fn here() -> Option<Self> {
        let (pointer, own) = (machine::stack_pointer()?, own_stack());
        own.contains(&pointer).then_some(Self { pointer, top: own.end })
    }

    /// Fills `calls`, and says whether they are the whole truth.
    pub(super) fn walk(self, calls: &mut Calls) -> bool {
        let mut frame = Frame { address: START, pointer: self.pointer };
        loop {
            let pointer = match size_at(frame.address) {
                None => return false,
                Some(OUTERMOST) => return frame.pointer == END.get(),
                Some(bytes) => frame.pointer + bytes,
            };
            let Some(address) = self.word_below(pointer) else { return false };
            if !calls.push(address) {
                return size_at(address).is_some();
            }
            frame = Frame { address, pointer };
        }
    }

    /// Whether `frame` is that of a caller of the function that made this.
    pub(super) fn is_called_by(self, frame: Frame) -> bool {
        frame.pointer > self.pointer
    }

    /// Notes that the unwinder went from `inner`, or from the start, to `outer`.
    pub(super) fn learn(self, inner: Option<Frame>, outer: Frame) {
        let inner = inner.unwrap_or(Frame { address: START, pointer: self.pointer });
        // Not so for a function that a signal interrupted.
        if outer.pointer > inner.pointer && self.word_below(outer.pointer) == Some(outer.address) {
            set_size_at(inner.address, outer.pointer - inner.pointer);
        }
    }

    /// Notes that the unwinder found no caller of `frame`.
    pub(super) fn learn_end(frame: Frame) {
        set_size_at(frame.address, OUTERMOST);
        END.set(frame.pointer);
    }

    fn word_below(self, pointer: usize) -> Option<usize> {
        // SAFETY: a thread's stack is mapped from any of its live frames up to its top.
        let read = || unsafe { machine::word_at(pointer - WORD_BYTES) };
        (self.pointer + WORD_BYTES..=self.top).contains(&pointer).then(read)
    }
}

fn slots_of(address: usize) -> &'static [AtomicU64] {
    let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let first = (hash >> (u64::BITS - SLOTS.ilog2())) as usize & !(PROBES - 1);
    &SIZES[first..first + PROBES]
}

fn size_at(address: usize) -> Option<usize> {
    let mut entries = slots_of(address).iter().map(|slot| slot.load(Relaxed));
    let entry = entries.find(|&entry| entry != 0 && entry >> SIZE_BITS == address as u64)?;
    Some(entry & VARIES).filter(|&words| words != VARIES).map(|words| words as usize * WORD_BYTES)
}

fn set_size_at(address: usize, bytes: usize) {
    let (slots, key) = (slots_of(address), address as u64);
    if key >> (u64::BITS - SIZE_BITS) != 0 {
        return;
    }
    let entry = key << SIZE_BITS | ((bytes / WORD_BYTES) as u64).min(VARIES);
    let with_key = |key| slots.iter().find(|slot| slot.load(Relaxed) >> SIZE_BITS == key);
    match with_key(key) {
        Some(slot) if slot.load(Relaxed) == entry => {}
        Some(slot) => slot.store(entry | VARIES, Relaxed),
        None => with_key(0).unwrap_or(&slots[address % PROBES]).store(entry, Relaxed),
    }
}

/// Empty if the C library cannot say.
fn own_stack() -> Range<usize> {
    thread_local!(static ENDS: Cell<Option<[usize; 2]>> = const { Cell::new(None) });

    let [bottom, top] = ENDS.get().or_else(machine::ends_of_stack).unwrap_or_default();
    ENDS.set(Some([bottom, top]));
    bottom..top
}

#[cfg(all(target_os = "linux", target_arch = "x86_64", target_pointer_width = "64"))]
mod machine {
    use std::arch::asm;
    use std::mem::MaybeUninit;

    #[inline(always)]
    #[expect(clippy::unnecessary_wraps, reason = "other processors have none to give")]
    pub(super) fn stack_pointer() -> Option<usize> {
        let pointer;
        // SAFETY: it only copies a register. Without `nostack`, the frame is set up by then.
        unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags)) };
        Some(pointer)
    }

    /// In assembly, because the word belongs to no Rust value and may never have been written.
    ///
    /// # Safety
    ///
    /// The word at `address` is mapped.
    #[inline]
    pub(super) unsafe fn word_at(address: usize) -> usize {
        let word;
        // SAFETY: by the contract, the load cannot fault.
        unsafe {
            asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack));
        }
        word
    }

    #[cold]
    pub(super) fn ends_of_stack() -> Option<[usize; 2]> {
        let mut attributes = MaybeUninit::uninit();
        let (mut bottom, mut bytes) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are read and destroyed only once the first call has filled them.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
                return None;
            }
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut bottom, &raw mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
        Some([bottom.addr(), bottom.addr() + bytes])
    }
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_pointer_width = "64")))]
mod machine {
    pub(super) fn stack_pointer() -> Option<usize> {
        None
    }

    /// # Safety
    ///
    /// It reads nothing.
    pub(super) unsafe fn word_at(_: usize) -> usize {
        0
    }

    pub(super) fn ends_of_stack() -> Option<[usize; 2]> {
        None
    }
}
