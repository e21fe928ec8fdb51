//! memtrace's bookkeeping when memory has run out.

#![cfg(target_os = "linux")]

use memtrace::{ScopeHandle, measure, resource_scope};
use runtime_tests::limit_address_space;
use test_support::{KIB, isolated};

const BLOCK: usize = 33_000;

/// Takes blocks of `bytes` until one is refused.
fn fill(blocks: &mut Vec<Vec<u8>>, bytes: usize) {
    while blocks.len() < blocks.capacity() {
        let mut block = Vec::new();
        if block.try_reserve_exact(bytes).is_err() {
            return;
        }
        blocks.push(block);
    }
    panic!("nothing was refused");
}

#[test]
fn a_program_that_backs_off_from_a_refusal_lives_under_any_limit() {
    for room_kib in (20_000..47_000).step_by(1_000) {
        isolated(|| {
            let _memtrace = memtrace::init();
            let mut blocks = Vec::with_capacity(1 << 14);
            limit_address_space(room_kib * KIB);
            resource_scope!("fill", {
                fill(&mut blocks, BLOCK);
                blocks.clear();
            });
        });
    }
}

#[test]
fn a_block_that_takes_the_last_byte_loses_its_owner_at_worst() {
    isolated(|| {
        let (mut large, mut crumbs) = (Vec::with_capacity(1 << 14), Vec::with_capacity(1 << 20));
        limit_address_space(20_000 * KIB);
        let ((), outer) = measure("outer", || {
            let _entered = ScopeHandle::current().enter();
            fill(&mut large, BLOCK);
            // No call in here has an owner yet, and only the hole of one block is left to make them.
            let ((), inner) = measure("inner", || {
                for bytes in [4096, 256, 24] {
                    fill(&mut crumbs, bytes);
                }
                large.swap_remove(large.len() / 2);
                fill(&mut large, BLOCK);
                crumbs.clear();
                large.clear();
            });
            assert!(inner.heap_allocs > Some(0));
        });
        assert!(outer.heap_peak_delta_bytes > Some(10_000 * KIB), "{outer:?}");
    });
}
