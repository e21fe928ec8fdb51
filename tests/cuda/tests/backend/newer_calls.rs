//! The driver's newer ways to capture, to place and share memory, and to divide a device.

use cuda_tests::StandIn;
use cuda_tests::client::graph::{self, Mode};
use cuda_tests::client::stream::{self, Stream};
use cuda_tests::client::virtual_memory::{self, Location};
use cuda_tests::client::{context, memory};
use cuda_tests::driver::Counters;
use memtrace::{VramSource, WaitedFor, measure, resource_scope};
use test_support::{Events, MIB};

use crate::{assert_heard, assert_no_warning, assert_one_warning, listening, measured};

/// What a scope waits for during a recapture on a non-blocking stream, which must survive it.
fn waited_for_in_a_recapture() -> Option<WaitedFor> {
    context::open_primary(0).unwrap();
    let stream = stream::create_non_blocking().unwrap();
    graph::begin_recapture(graph::create().unwrap(), stream, Mode::Global).unwrap();
    let device = measured(|| ());
    graph::end_capture(stream).unwrap();
    device.memtrace_waited_for
}

/// Runs a scenario after which the listener can no longer give an exact sum, and says so.
fn ends_exactness(scenario: impl FnOnce()) {
    let child = StandIn::new("").with_cupti().run(|| {
        measure("start", || ());
        context::open_primary(0).unwrap();
        let device = measured(scenario);
        assert_eq!((device.vram_source, device.vram_peak_exact), (VramSource::Device, false));
    });
    assert_one_warning(&child, "lost track");
}

#[test]
fn a_recapture_is_heard_and_left_intact() {
    listening("", || {
        assert_eq!(waited_for_in_a_recapture(), None);
        assert_eq!(measured(|| ()).memtrace_waited_for, Some(WaitedFor::Context));
    });
}

#[test]
fn a_cupti_that_cannot_tell_of_the_drivers_recaptures_narrows_the_wait() {
    listening("cupti_lacks=846,cupti_lacks=847", || {
        assert_eq!(waited_for_in_a_recapture(), Some(WaitedFor::DefaultStreams));
        assert_heard(&measured(|| memory::alloc(8 * MIB)), 8, 8, 8);
    });
}

#[test]
fn a_cupti_that_is_as_old_as_the_driver_does_not_narrow_the_wait() {
    let older = StandIn::without("cuStreamBeginRecaptureToGraph").and("cupti_lacks=846");
    older.with_cupti().run(|| {
        measure("start", || ());
        context::open_primary(0).unwrap();
        assert_eq!(measured(|| ()).memtrace_waited_for, Some(WaitedFor::Context));
    });
}

#[test]
fn memory_in_a_locality_domain_is_its_devices() {
    listening("devices=2", || {
        context::open_primary(1).unwrap();
        let location = Location::Domain { device: 1, domain: 1 };
        let device = measured(|| virtual_memory::create(64 * MIB, location).unwrap());
        assert_eq!(device.device, "cuda:1");
        assert_heard(&device, 64, 64, 64);
    });
}

#[test]
fn memory_at_a_type_of_location_that_is_not_known_ends_exactness() {
    ends_exactness(|| assert!(virtual_memory::create(64 * MIB, Location::OfANewType(0)).is_ok()));
}

#[test]
fn memory_that_is_imported_counts_once_if_it_is_ours_and_not_at_all_if_it_is_not() {
    listening("", || {
        context::open_primary(0).unwrap();
        let device = measured(|| {
            let ours = virtual_memory::create(64 * MIB, Location::Device(0)).unwrap();
            virtual_memory::import(virtual_memory::export(ours).unwrap()).unwrap();
            virtual_memory::release(ours).unwrap();

            let (theirs, address) = (virtual_memory::import(7), virtual_memory::reserve(8 * MIB));
            virtual_memory::map(address.unwrap(), 8 * MIB, theirs.unwrap()).unwrap();
            virtual_memory::release(theirs.unwrap()).unwrap();
        });
        assert_heard(&device, 64, 64, 64);
    });
}

#[test]
fn exported_memory_that_may_outlive_its_release_ends_exactness() {
    ends_exactness(|| {
        let memory = virtual_memory::create(64 * MIB, Location::Device(0)).unwrap();
        virtual_memory::export(memory).unwrap();
        virtual_memory::release(memory).unwrap();
    });
}

#[test]
fn a_green_contexts_memory_is_the_primary_contexts() {
    listening("devices=2", || {
        context::init().unwrap();
        let green = context::create_green(1).unwrap();
        let primary = context::retain_primary(1).unwrap();
        context::set_current(context::from_green(green).unwrap()).unwrap();
        let device = measured(|| {
            memory::alloc(64 * MIB).unwrap();
            memory::alloc_async(8 * MIB, stream::create_green(green).unwrap()).unwrap();
        });
        assert_heard(&device, 72, 72, 72);
        assert_eq!(device.memtrace_waited_for, Some(WaitedFor::Context));

        context::set_current(primary).unwrap();
        assert_heard(&measured(|| context::destroy_green(green).unwrap()), 0, 72, 72);
        assert_heard(&measured(|| context::release_primary(1).unwrap()), -64, 8, 72);
    });
}

#[test]
fn a_context_that_has_ended_is_never_asked_for_its_id() {
    for stand_in in [StandIn::new(""), StandIn::new("").with_cupti()] {
        assert_no_warning(&stand_in.run(|| {
            measure("start", || ());
            context::open_primary(0).unwrap();
            let events = Events::during(|| {
                let own = context::create(0).unwrap();
                let _busy = stream::occupy(Stream::LEGACY).unwrap();
                resource_scope!("pending", sync = deferred, {});
                context::destroy(own).unwrap();
                resource_scope!("later", {});
            });
            assert_eq!(events.with_target("memtrace::device_time").len(), 0);
            assert_eq!(Counters::now().get("broken.stale-context"), 0);
        }));
    }
}
