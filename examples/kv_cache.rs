//! A paged KV cache as a `Space`. To the heap it is one block that never changes. memtrace is told
//! of each page, and so finds the requests that forget to give theirs back.
//!
//! ```text
//! RUST_LOG=warn cargo run --release --example kv_cache
//! RUST_LOG=warn cargo run --release --example kv_cache -- --fixed
//! ```

use memtrace::{Space, resource_scope, track_resources};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

const PAGES: usize = 512;
const PAGE_TOKENS: usize = 16;
const PAGE_BYTES: usize = 128 << 10;

struct KvCache {
    memory: Vec<u8>,
    free: Vec<usize>,
    space: Space,
}

impl KvCache {
    #[track_resources(name = "reserve_cache")]
    fn new() -> Self {
        let memory = vec![0; PAGES * PAGE_BYTES];
        let space = Space::new("kv-cache").with_total(memory.len() as u64).inside("heap");
        Self { memory, free: (0..PAGES).collect(), space }
    }

    /// Adds the pages for this many more tokens. `None` if the cache is full.
    fn append(&mut self, pages: &mut Vec<usize>, tokens: usize) -> Option<()> {
        for _ in 0..tokens.div_ceil(PAGE_TOKENS) {
            let Some(page) = self.free.pop() else {
                self.space.refused(PAGE_BYTES as u64);
                return None;
            };
            self.space.allocated(page as u64, PAGE_BYTES as u64);
            self.memory[page * PAGE_BYTES..][..PAGE_BYTES].fill(1);
            pages.push(page);
        }
        Some(())
    }

    fn release(&mut self, pages: Vec<usize>) {
        for page in pages {
            self.space.freed(page as u64);
            self.free.push(page);
        }
    }
}

#[track_resources(fields(tokens))]
fn request(cache: &mut KvCache, tokens: usize, is_cancelled: bool, is_fixed: bool) -> Option<()> {
    let mut pages = Vec::new();
    resource_scope!("prefill", { cache.append(&mut pages, tokens)? });
    if !is_cancelled {
        resource_scope!("decode", { cache.append(&mut pages, 64)? });
    }
    if !is_cancelled || is_fixed {
        cache.release(pages);
    }
    Some(())
}

fn main() {
    let _memtrace = memtrace::init();
    let is_fixed = std::env::args().any(|argument| argument == "--fixed");
    let mut cache = KvCache::new();
    let mut serve = |number: usize| {
        request(&mut cache, 32 * (1 + number % 7), number.is_multiple_of(5), is_fixed)
    };
    println!("served {} of 400 requests", (0..400).map_while(&mut serve).count());
}
