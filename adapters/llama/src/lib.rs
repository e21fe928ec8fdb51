//! Just enough of llama.cpp's C API to decode, for the release that `adapters/install llama` fetches.
//! It knows nothing of memtrace.

#![allow(unsafe_code)]

pub mod gguf;

use std::error::Error;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;

type Handle = *mut c_void;

/// Larger than any struct of settings, and like them passed in memory. A context's starts with its
/// number of tokens.
#[repr(C)]
struct Settings([u32; 64]);

#[repr(C)]
struct Batch([u64; 7]);

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Calls a function of the library's, whose signature is as the casts say.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let library = LIBRARY.get().expect("the library is loaded");
        let function = library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name).as_bytes());
        function.expect("llama.cpp has the function")($($argument),*)
    }};
}

/// Weights, which are mapped from their file.
#[derive(Debug)]
pub struct Model(Handle);

// SAFETY: llama.cpp only reads a model once it is loaded.
unsafe impl Sync for Model {}

/// A KV cache, and the buffers to compute in.
#[derive(Debug)]
pub struct Context<'a>(Handle, std::marker::PhantomData<&'a Model>);

impl Model {
    /// Loads llama.cpp from `$LLAMA_CPP`, and then the model.
    ///
    /// # Errors
    ///
    /// When either cannot be loaded.
    pub fn load(file: &Path) -> Result<Self, Box<dyn Error>> {
        extern "C" fn say_nothing(_: i32, _: *const c_char, _: Handle) {}

        let prefix = std::env::var("LLAMA_CPP")
            .map_err(|_| "run `eval \"$(adapters/install llama)\"` first")?;
        let file = CString::new(file.as_os_str().as_encoded_bytes())?;
        // SAFETY: the library is llama.cpp, these are its signatures, and the name outlives the call.
        let model = unsafe {
            let library = Library::new(format!("{prefix}/lib/libllama.so"))?;
            LIBRARY.get_or_init(|| library);
            call!(llama_log_set(say_nothing => extern "C" fn(i32, *const c_char, Handle), 0 => usize) -> ());
            call!(llama_backend_init() -> ());
            let settings = call!(llama_model_default_params() -> Settings);
            call!(llama_model_load_from_file(file.as_ptr() => *const c_char, settings => Settings) -> Handle)
        };
        Ok((!model.is_null()).then_some(Self(model)).ok_or("llama.cpp cannot load the model")?)
    }

    /// A context with room for this many tokens, which computes on the calling thread.
    ///
    /// # Panics
    ///
    /// When llama.cpp cannot make one.
    pub fn context(&self, tokens: u32) -> Context<'_> {
        // SAFETY: these are the library's signatures, and the handles are live.
        unsafe {
            let mut settings = call!(llama_context_default_params() -> Settings);
            settings.0[0] = tokens;
            let context =
                call!(llama_init_from_model(self.0 => Handle, settings => Settings) -> Handle);
            assert!(!context.is_null(), "llama.cpp cannot make a context");
            call!(llama_set_n_threads(context => Handle, 1 => i32, 1 => i32) -> ());
            Context(context, std::marker::PhantomData)
        }
    }
}

impl Context<'_> {
    /// Runs the model on the next tokens.
    ///
    /// # Panics
    ///
    /// When the context is full.
    pub fn decode(&mut self, tokens: &mut [i32]) {
        let (start, count) = (tokens.as_mut_ptr(), tokens.len() as i32);
        // SAFETY: these are the library's signatures, and the tokens outlive the calls.
        let status = unsafe {
            let batch = call!(llama_batch_get_one(start => *mut i32, count => i32) -> Batch);
            call!(llama_decode(self.0 => Handle, batch => Batch) -> i32)
        };
        assert_eq!(status, 0, "llama.cpp cannot decode");
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { call!(llama_free(self.0 => Handle) -> ()) }
    }
}
