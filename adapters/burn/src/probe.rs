//! Reads a device through burn.

use std::sync::{Mutex, PoisonError};

use burn::tensor::Device;
use memtrace::{DeviceInfo, Probe, ProbeError, Reading};

use crate::capture;

/// Gives every scope the memory that burn has in use and reserved on one device, and makes its
/// time cover the work that it queued there. Pass it to [`memtrace::register_probe`].
///
/// - A CUDA device is named `cuda:N`, and takes the place of memtrace's own reading of that card.
///   Others are `burn:0`, `burn:1` and so on, in the order that their first probes were made.
/// - burn keeps no peak that can be reset. A scope's peak is the highest reading at the edges of
///   the scopes in it, and is labelled a lower bound.
/// - A reading runs the calling thread's queued operations, so burn fuses none across the edge of
///   a scope, even with `sync = false`. A `fast` scope takes no reading.
/// - A scope inside [`burn::tensor::capture`] does not wait, since that would ruin the graph. This
///   needs the feature `cubecl`, which is on by default.
/// - A backend that keeps no statistics, such as `flex`, gives no figures and one warning.
/// - The first reading opens the device, so give burn its options for the device before that.
#[derive(Clone, Debug)]
pub struct BurnProbe {
    device: Device,
    name: String,
    total_bytes: Option<u64>,
    sampling: bool,
    #[cfg(feature = "wgpu")]
    wgpu: Option<memtrace_wgpu::WgpuProbe>,
}

impl BurnProbe {
    /// A probe for `device`, with or without autodiff.
    ///
    /// For a CUDA device this asks [`memtrace::devices`] for the total, which starts the driver.
    pub fn new(device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let (name, total_bytes) = match cuda_ordinal(&device) {
            Some(ordinal) => (format!("cuda:{ordinal}"), cuda_total(ordinal)),
            None => (format!("burn:{}", number(&device)), None),
        };
        Self {
            device,
            name,
            total_bytes,
            sampling: false,
            #[cfg(feature = "wgpu")]
            wgpu: None,
        }
    }

    /// States the device's capacity, which burn does not report. Without it percentages are
    /// absent, except on CUDA.
    #[must_use]
    pub fn with_total(self, bytes: u64) -> Self {
        Self { total_bytes: Some(bytes), ..self }
    }

    /// Takes what is reserved from wgpu, whose device is in the setup that
    /// `Device::wgpu_options().init_with_setup()` gives. That adds what burn does not count: staging
    /// buffers, wgpu's own spare room, and the program's other buffers. The peak then lists the largest
    /// by label.
    #[cfg(feature = "wgpu")]
    #[must_use]
    pub fn with_wgpu(self, device: &wgpu::Device) -> Self {
        Self { wgpu: Some(memtrace_wgpu::WgpuProbe::new(&self.name, device)), ..self }
    }

    /// Lets memtrace's sampler thread read the device while a scope is open, so that a peak can
    /// include a spike between two scopes' edges. It is still a lower bound.
    ///
    /// This is off by default because each reading interrupts the thread that feeds the device.
    #[must_use]
    pub fn with_sampling(self) -> Self {
        Self { sampling: true, ..self }
    }
}

impl Probe for BurnProbe {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self) -> Result<Reading, ProbeError> {
        let usage = self
            .device
            .memory_pool_usage()
            .ok_or_else(|| format!("burn has no memory statistics for {:?}", self.device))?;
        let reserved = usage.bytes_reserved;
        #[cfg(feature = "wgpu")]
        let reserved = self
            .wgpu
            .as_ref()
            .and_then(memtrace_wgpu::WgpuProbe::reserved_bytes)
            .unwrap_or(reserved);
        let reading = Reading::new(usage.bytes_in_use).with_reserved(reserved);
        Ok(match self.total_bytes {
            Some(total) => reading.with_total(total),
            None => reading,
        })
    }

    fn sync(&self) -> Result<bool, ProbeError> {
        if capture::is_under_way(&self.device) {
            return Ok(false);
        }
        self.device.sync()?;
        Ok(true)
    }

    fn allows_sampling(&self) -> bool {
        self.sampling
    }

    #[cfg(feature = "wgpu")]
    fn buffers(&self) -> Vec<(String, u64)> {
        self.wgpu.as_ref().map(Probe::buffers).unwrap_or_default()
    }
}

/// One number for each device, since a probe replaces an earlier one of the same name.
fn number(device: &Device) -> usize {
    static NUMBERED: Mutex<Vec<Device>> = Mutex::new(Vec::new());

    let mut numbered = NUMBERED.lock().unwrap_or_else(PoisonError::into_inner);
    numbered.iter().position(|known| known == device).unwrap_or_else(|| {
        numbered.push(device.clone());
        numbered.len() - 1
    })
}

fn cuda_total(ordinal: usize) -> Option<u64> {
    DeviceInfo::by_index(ordinal.try_into().ok()?)?.total_bytes()
}

/// The types that would tell exist only when burn is built with certain backends, which this
/// crate leaves to the application. That leaves the `Debug` form, `Device<Cube(Cuda(Cuda(1)))>`.
fn cuda_ordinal(device: &Device) -> Option<usize> {
    let described = format!("{device:?}");
    let (_, rest) = described.split_once("Cuda(Cuda(")?;
    rest.split_once(')')?.0.parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use burn::cubecl;
    use test_support::GIB;

    use super::*;

    /// burn can name a CUDA device, though not open it, without its `cuda` backend.
    #[expect(clippy::default_trait_access, reason = "only that backend exports the type")]
    fn cuda(ordinal: usize) -> Device {
        let mut device = cubecl::Device::Cuda(Default::default());
        if let cubecl::Device::Cuda(cuda) = &mut device {
            cuda.index = ordinal;
        }
        Device::new(device)
    }

    #[test]
    fn a_cuda_device_has_the_drivers_name_and_total() {
        cuda_tests::simulated("devices=2,total.1=3GiB", || {
            let probe = BurnProbe::new(&cuda(1).autodiff());
            assert_eq!((probe.name(), probe.total_bytes), ("cuda:1", Some(3 * GIB)));
            let unlisted = BurnProbe::new(&cuda(12));
            assert_eq!((unlisted.name(), unlisted.total_bytes), ("cuda:12", None));
        });
    }

    #[test]
    fn other_devices_are_numbered_and_keep_their_numbers() {
        let wgpu = |index| Device::wgpu(burn::tensor::DeviceKind::DiscreteGpu(index));
        let devices = [wgpu(0), wgpu(1), wgpu(0).autodiff(), Device::flex()];
        let names = devices.map(|device| BurnProbe::new(&device).name);
        assert_eq!(names, ["burn:0", "burn:1", "burn:0", "burn:2"]);
    }
}
