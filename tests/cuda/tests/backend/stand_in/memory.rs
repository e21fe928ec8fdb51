//! Each kind of memory, and what it takes from the card. Contexts take nothing here.

use cuda_tests::client::stream::Stream;
use cuda_tests::client::virtual_memory::{self, Location};
use cuda_tests::client::{Gpu, context, memory};
use cuda_tests::{driver, simulated};
use cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
use test_support::{GIB, MIB};

fn on_card(settings: &str, scenario: impl FnOnce()) {
    simulated(&format!("context=0,{settings}"), || {
        context::open_primary(0).unwrap();
        scenario();
    });
}

fn used() -> u64 {
    memory::used_on_card().unwrap()
}

#[test]
fn a_context_takes_300_mib_unless_it_is_set() {
    simulated("", || {
        context::open_primary(0).unwrap();
        assert_eq!(used(), 300 * MIB);
        driver::set("context=524MiB");
        context::create(0).unwrap();
        assert_eq!(used(), 2 * 524 * MIB);
    });
}

#[test]
fn pitched_rows_are_padded_and_managed_and_pinned_memory_take_nothing() {
    on_card("total=1GiB", || {
        let pitched = memory::alloc_pitched(1000, 10).unwrap();
        let managed = memory::alloc_managed(2 * GIB).unwrap();
        let pinned = memory::alloc_pinned(MIB).unwrap();
        // SAFETY: pinned memory is the host's, and this is its last byte.
        unsafe { ((pinned + MIB - 1) as *mut u8).write_volatile(1) };
        assert_eq!(used(), 10_240);
        assert_eq!(memory::free(pinned), Err(1));
        assert_eq!([pitched, managed, 0].map(memory::free), [Ok(()); 3]);
        assert_eq!([pinned; 2].map(memory::free_pinned), [Ok(()), Err(1)]);
        assert_eq!(used(), 0);
    });
}

#[test]
fn small_blocks_lie_512_bytes_apart_and_a_freed_address_is_used_again() {
    on_card("", || {
        let [first, second] = [512; 2].map(|bytes| memory::alloc(bytes).unwrap());
        assert_eq!(second - first, 512);
        memory::free(first).unwrap();
        assert_eq!(memory::alloc(513), Ok(second + 512));
        assert_eq!(memory::alloc_async(4, Stream::LEGACY), Ok(first));
    });
}

#[test]
fn a_plain_free_of_a_pools_block_leaves_the_pools_use_as_it_was() {
    simulated("", || {
        let gpu = Gpu::open(0);
        let block = memory::alloc_async(1000, Stream::LEGACY).unwrap();
        memory::free(block).unwrap();
        context::synchronize().unwrap();
        assert_eq!(gpu.pool_attribute(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 1000);
        assert_eq!(memory::free_async(block, Stream::LEGACY), Err(1));
    });
}

#[test]
fn a_destroyed_pool_lasts_as_long_as_its_blocks() {
    on_card("", || {
        let pool = memory::create_pool(0).unwrap();
        let block = memory::alloc_from(pool, 1, Stream::LEGACY).unwrap();
        memory::destroy_pool(pool).unwrap();
        assert_eq!((used(), memory::alloc_from(pool, 1, Stream::LEGACY)), (32 * MIB, Err(1)));
        memory::free_async(block, Stream::LEGACY).unwrap();
        assert_eq!(used(), 0);
    });
}

#[test]
fn only_plain_and_managed_blocks_go_with_their_context() {
    for (settings, plain_left) in [("", 0), ("quirk=teardown-keeps-plain", MIB)] {
        on_card(settings, || {
            let own = context::create(0).unwrap();
            memory::alloc(MIB).unwrap();
            let managed = memory::alloc_managed(MIB).unwrap();
            memory::alloc_async(32 * MIB, Stream::LEGACY).unwrap();
            virtual_memory::create(2 * MIB, Location::Device(0)).unwrap();
            context::destroy(own).unwrap();
            assert_eq!(used(), 34 * MIB + plain_left);
            assert_eq!(memory::free(managed).is_ok(), plain_left > 0);
        });
    }
}

#[test]
fn a_contexts_handle_is_used_again_and_its_id_is_not() {
    for (settings, id_repeats) in
        [("devices=2", false), ("devices=2,quirk=context-id-repeats", true)]
    {
        simulated(settings, || {
            context::init().unwrap();
            assert_eq!(context::current_device(), Err(201));
            let first = context::create(0).unwrap();
            let id = context::id(first).unwrap();
            context::destroy(first).unwrap();
            assert_eq!(context::id(first), Err(709));
            assert_eq!(driver::take_broken_rules(), ["stale-context"]);
            assert_eq!((context::create(1), context::current_device()), (Ok(first), Ok(1)));
            assert_eq!(context::id(first) == Ok(id), id_repeats);
        });
    }
}

#[test]
fn virtual_memory_lasts_until_it_is_both_released_and_unmapped() {
    for (settings, while_mapped) in [("", 4 * MIB), ("quirk=release-frees-mapped", 0)] {
        on_card(settings, || {
            let address = virtual_memory::reserve(8 * MIB).unwrap();
            let physical = virtual_memory::create(4 * MIB, Location::Device(0)).unwrap();
            virtual_memory::map(address, 4 * MIB, physical).unwrap();
            virtual_memory::map(address + 4 * MIB, 4 * MIB, physical).unwrap();
            assert_eq!([physical; 2].map(virtual_memory::release), [Ok(()), Err(1)]);
            virtual_memory::unmap(address, 4 * MIB).unwrap();
            assert_eq!(used(), while_mapped);
            assert_eq!(virtual_memory::unreserve(address, 8 * MIB), Err(1));
            virtual_memory::unmap(address + 4 * MIB, 4 * MIB).unwrap();
            assert_eq!(used(), 0);
            virtual_memory::unreserve(address, 8 * MIB).unwrap();
            assert_eq!(virtual_memory::create(2 * MIB, Location::Host), Ok(physical));
            assert_eq!(used(), 0);
        });
    }
}

#[test]
fn one_unmap_covers_several_mappings_and_a_retained_handle_keeps_its_memory() {
    on_card("total=1GiB", || {
        assert_eq!(virtual_memory::create(2 * GIB, Location::Device(0)), Err(2));
        assert_eq!(virtual_memory::create(MIB, Location::Device(0)), Err(1));
        let address = virtual_memory::reserve(12 * MIB).unwrap();
        for place in 0..3 {
            let physical = virtual_memory::create(4 * MIB, Location::Device(0)).unwrap();
            virtual_memory::map(address + place * 4 * MIB, 4 * MIB, physical).unwrap();
            assert_eq!(virtual_memory::map(address + 2 * MIB, 2 * MIB, physical), Err(1));
            virtual_memory::release(physical).unwrap();
        }
        let retained = virtual_memory::retain(address + 5 * MIB).unwrap();
        assert_eq!(virtual_memory::unmap(address, 6 * MIB), Err(1));
        virtual_memory::unmap(address, 12 * MIB).unwrap();
        assert_eq!(used(), 4 * MIB);
        virtual_memory::release(retained).unwrap();
        assert_eq!(used(), 0);
    });
}

#[test]
fn a_million_blocks_can_be_live() {
    on_card("", || {
        let blocks: Vec<_> = (0..1_000_000).map(|_| memory::alloc(100).unwrap()).collect();
        assert_eq!(used(), 100_000_000);
        blocks.into_iter().try_for_each(memory::free).unwrap();
        assert_eq!(used(), 0);
    });
}

#[test]
fn pinned_memory_is_resident_shared_memory_until_it_is_freed() {
    let shared_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
    };
    simulated("", || {
        context::open_primary(0).unwrap();
        let pinned = memory::alloc_pinned(32 * MIB).unwrap();
        // The kernel's count may lag by a few pages.
        assert!(shared_kib() > 30 << 10, "{}", shared_kib());
        memory::free_pinned(pinned).unwrap();
        assert!(shared_kib() < 2 << 10, "{}", shared_kib());
    });
}
