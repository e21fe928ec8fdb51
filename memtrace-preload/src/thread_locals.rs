//! Finds this library's thread-locals without the loader.
//!
//! A shared library calls `__tls_get_addr` for each. glibc's is slow after any `dlopen`, and in some
//! releases calls `malloc`, which would call it again. Stable Rust cannot ask for another model. But a
//! preloaded library's thread-locals are at a fixed distance from the thread pointer, so it can
//! answer the call itself. The symbol is hidden, and no other library is affected.

std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    "memtrace_anchor: .zero 1",
    ".popsection",
    ".globl __tls_get_addr",
    ".hidden __tls_get_addr",
    ".type __tls_get_addr, @function",
    "__tls_get_addr:",
    // The anchor's address, less its place among the library's thread-locals, plus the wanted one's.
    "movq %fs:0, %rax",
    "addq memtrace_anchor@gottpoff(%rip), %rax",
    "xorl %ecx, %ecx",
    "leaq memtrace_anchor@dtpoff(%rcx), %rcx",
    "subq %rcx, %rax",
    "addq 8(%rdi), %rax",
    "ret",
    options(att_syntax)
);
