//! Scopes inside burn's graph capture. wgpu refuses a sync there, where CUDA would lose the graph.

use burn::tensor::{Tensor, capture};
use memtrace::{measure, register_probe};
use memtrace_burn::BurnProbe;
use test_support::isolated;

use crate::wgpu_device;

#[test]
#[expect(unsafe_code, reason = "replays a graph")]
fn scopes_read_without_waiting_and_the_graph_replays() {
    let Some(device) = wgpu_device() else { return };
    let child = isolated(|| {
        register_probe(BurnProbe::new(&device));
        let is_synced = || measure("outside", || ()).1.devices[0].synced;
        let input = Tensor::<1>::from_floats([1.0, 2.0], &device);
        assert!(is_synced());

        let mut graph = capture(&device, || {
            let (output, report) = measure("step", || input.clone() * 3.0 + 1.0);
            let [figures] = &report.devices[..] else { panic!("no figures in {report:?}") };
            assert!(!figures.synced && figures.vram_current_bytes > Some(0), "{figures:?}");
            output
        });
        assert!(graph.is_hardware(), "burn fell back to running the closure");
        // SAFETY: `input` outlives the graph, and only this thread uses the device.
        let (output, report) = measure("replay", || unsafe { graph.replay() }.clone());
        assert!(report.devices[0].synced);
        assert_eq!(output.into_data().iter::<f32>().collect::<Vec<_>>(), [4.0, 7.0]);
    });
    assert_eq!(child.lines_with("memtrace: "), [""; 0]);
}
