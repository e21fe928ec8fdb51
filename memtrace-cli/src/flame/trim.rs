//! Takes out of a stack the calls that every stack has: the allocator's, memtrace's, and those that
//! start a thread. It also knows which of the rest are not the program's own.

use std::collections::BTreeSet;

use super::symbols::Call;

/// A group of functions. Inlined ones may be known only by their last name, so files count too.
struct Code {
    /// How their paths start.
    names: &'static [&'static str],
    /// Parts of the paths of their files.
    files: &'static [&'static str],
}

/// Nothing that these call is the program's.
const COUNTING: Code = Code {
    names: &[
        "memtrace_core::",
        "memtrace_cuda::",
        "memtrace::meter::",
        "memtrace::context::",
        "memtrace::cuda::",
        "__rust_alloc",
        "__rust_realloc",
    ],
    files: &[],
};
/// What lies between a collection and the global allocator.
const ALLOCATING: Code = Code {
    names: &["alloc::alloc::", "alloc::raw_vec::"],
    files: &["library/alloc/src/alloc.rs", "library/alloc/src/raw_vec"],
};
const MEMTRACE: Code = Code {
    names: &["memtrace::"],
    files: &["/memtrace/src/", "/memtrace-core/src/", "/memtrace-cuda/src/"],
};
/// What lies between [`THREAD_START`] and a thread's own function.
const CALLING: Code =
    Code { names: &["core::ops::function::"], files: &["library/core/src/ops/function.rs"] };
/// The standard library's mark for where a backtrace should end.
const THREAD_START: &str = "__rust_begin_short_backtrace";

/// How the name starts of the library that `memtrace run` loads.
pub const PRELOAD: &str = "libmemtrace_preload";
const MALLOC: [&str; 8] = [
    "malloc",
    "calloc",
    "realloc",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "valloc",
    "pvalloc",
];
/// The crates and namespaces of standard libraries, and those of runtimes that call the program.
const STANDARD: [&str; 5] = ["std", "core", "alloc", "hashbrown", "__gnu_cxx"];
const RUNTIMES: [&str; 9] = [
    "tokio",
    "futures_util",
    "futures_core",
    "hyper",
    "hyper_util",
    "tower",
    "axum",
    "rayon",
    "rayon_core",
];
/// The libraries and the functions that allocate for whoever calls them.
const ALLOCATING_FOR_OTHERS: Code = Code {
    names: &[
        "operator new",
        "PyMem_",
        "_PyMem_",
        "PyObject_Malloc",
        "PyObject_Calloc",
        "PyObject_Realloc",
        "_PyObject_Malloc",
        "_PyObject_Calloc",
        "_PyObject_Realloc",
        "c10::alloc_cpu",
        "ggml_aligned_malloc",
        "ggml_backend_cpu_buffer_type_alloc_buffer",
        "ggml_backend_buft_alloc_buffer",
        "c10::DefaultCPUAllocator::allocate",
        "PyDataMem_",
        "default_malloc",
        "default_calloc",
    ],
    files: &[],
};
const SYSTEM_LIBRARIES: [&str; 5] = ["libc.so", "libstdc++", "libc++", "ld-linux", "libcuda"];

impl Code {
    fn has(&self, call: &Call) -> bool {
        let name = call.name.trim_start_matches('<').trim_start_matches("__rustc::");
        let file = call.file.as_deref();
        self.names.iter().any(|start| name.starts_with(start))
            || file.is_some_and(|file| self.files.iter().any(|part| file.contains(part)))
    }
}

/// The program's part of a stack that is given innermost first, the outermost first.
pub fn trim<'a>(mut calls: &[&'a Call]) -> Vec<&'a Call> {
    if let Some(start) = calls.iter().position(|call| call.name.contains(THREAD_START)) {
        calls = &calls[..start];
        while let [rest @ .., outermost] = calls
            && CALLING.has(outermost)
        {
            calls = rest;
        }
    }
    while let [rest @ .., outermost] = calls
        && !rest.is_empty()
        && (outermost.name == "_start" || outermost.library.starts_with("libc.so"))
    {
        calls = rest;
    }
    if let Some(entry) =
        calls.iter().rposition(|call| COUNTING.has(call) || call.library.starts_with(PRELOAD))
    {
        calls = &calls[entry + 1..];
    }
    let is_plumbing = |call: &Call| {
        ALLOCATING.has(call)
            || MALLOC.contains(&&*call.name)
            || call.library.starts_with("libcupti")
    };
    let program = calls.iter().copied().filter(|call| !MEMTRACE.has(call));
    let mut program: Vec<_> = program.skip_while(|call| is_plumbing(call)).collect();
    program.reverse();
    program
}

/// `std` or the runtime's crate, if the function is one of theirs.
fn runtime_of(call: &Call) -> Option<&'static str> {
    if call
        .file
        .as_deref()
        .is_some_and(|file| file.starts_with("/rustc/") || file.contains("/include/c++/"))
    {
        return Some("std");
    }
    // That of the type, or where the type is a parameter, that of the trait. C++ has a result first.
    let head = call.name.split_once("::").map_or("", |(head, _)| head);
    let name = head.rsplit([' ', '<', '&', '*', '[']).next()?;
    let in_registry = |name: &&str| {
        let folder = format!("/{}-", name.replace('_', "-"));
        call.file
            .as_deref()
            .is_some_and(|file| file.contains("/registry/src/") && file.contains(&folder))
    };
    let standard = STANDARD.contains(&name).then_some("std");
    standard
        .or_else(|| RUNTIMES.into_iter().find(|it| *it == name))
        .or_else(|| RUNTIMES.into_iter().find(in_registry))
}

/// The innermost of the [trimmed](trim) calls that is the program's own, and has a name if any has.
pub fn call_site<'a>(calls: &[&'a Call]) -> Option<&'a Call> {
    let is_own = |call: &&Call| {
        let is_the_systems = SYSTEM_LIBRARIES.iter().any(|name| call.library.starts_with(name));
        runtime_of(call).is_none() && !is_the_systems && !ALLOCATING_FOR_OTHERS.has(call)
    };
    let own = || calls.iter().rev().copied().filter(is_own);
    own().find(|call| call.is_named).or_else(|| own().next()).or(calls.last().copied())
}

/// One level of a flame graph.
pub enum Step<'a> {
    Call(&'a Call),
    /// Several calls in a row, all in these crates.
    Runtimes(Vec<&'static str>),
}

/// Makes one step of each run of a runtime's calls. The innermost call stays: it says what was made.
pub fn fold<'a>(calls: &[&'a Call]) -> Vec<Step<'a>> {
    let Some((&innermost, outer)) = calls.split_last() else { return Vec::new() };
    let runs = outer.chunk_by(|a, b| runtime_of(a).is_some() && runtime_of(b).is_some());
    let step = |run: &[&'a Call]| match run {
        [call] => Step::Call(call),
        _ => Step::Runtimes(
            run.iter()
                .filter_map(|call| runtime_of(call))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
        ),
    };
    runs.map(step).chain([Step::Call(innermost)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trimmed(innermost_first: &[&str]) -> Vec<String> {
        let call = |name: &&str| {
            let library = name.split_once('+').map_or("app", |(library, _)| library);
            Call { name: (*name).into(), library: library.into(), ..Call::default() }
        };
        let calls: Vec<_> = innermost_first.iter().map(call).collect();
        trim(&calls.iter().collect::<Vec<_>>()).into_iter().map(|it| it.name.clone()).collect()
    }

    #[test]
    fn a_heap_stack_runs_from_main_to_the_collection() {
        let stack = [
            "memtrace::context::unwind::walk",
            "core::option::Option<T>::map",
            "<memtrace::meter::heap::allocator::Allocator<A> as core::alloc::GlobalAlloc>::alloc",
            "__rustc::__rust_alloc",
            "alloc::raw_vec::RawVecInner<A>::try_allocate_in",
            "alloc::vec::Vec<T>::with_capacity",
            "app::load",
            "memtrace::scope::guard::measure",
            "app::main",
            "core::ops::function::FnOnce::call_once",
            "std::sys::backtrace::__rust_begin_short_backtrace",
            "main",
            "_start",
        ];
        assert_eq!(
            trimmed(&stack),
            ["app::main", "app::load", "alloc::vec::Vec<T>::with_capacity"]
        );
    }

    #[test]
    fn a_caught_panic_cuts_nothing_off() {
        let stack = ["__rust_alloc", "app::job", "__rust_try", "rayon::run"];
        assert_eq!(trimmed(&stack), ["rayon::run", "__rust_try", "app::job"]);
    }

    #[test]
    fn a_device_stack_ends_in_the_driver() {
        let stack = ["memtrace::cuda::listener::hear", "libcupti.so.13+0x10", "cuMemAlloc_v2", "f"];
        assert_eq!(trimmed(&stack), ["f", "cuMemAlloc_v2"]);
    }
}
