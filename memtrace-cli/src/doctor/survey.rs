//! Which driver and devices there are.

use std::io;

use memtrace_cuda::{self as cuda, output};
use serde::{Deserialize, Serialize};

use super::gpu::Device;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The library's file.
    pub driver_path: Option<String>,
    /// The newest CUDA version that the driver supports.
    pub driver_cuda_version: Option<String>,
    /// Whether this is the test suite's stand-in, whose answers say nothing about a GPU.
    pub simulated: bool,
    pub devices: Vec<Card>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    pub ordinal: u16,
    pub name: String,
    pub total_bytes: Option<u64>,
    pub pools: Option<bool>,
    pub integrated: Option<bool>,
}

impl Survey {
    pub fn take() -> Self {
        let version = output(cuda::cuDriverGetVersion).ok();
        let devices: Vec<_> = memtrace::devices().iter().filter_map(Card::of).collect();
        Self {
            driver_path: cuda::driver_path().map(|path| path.display().to_string()),
            driver_cuda_version: version.map(|it| format!("{}.{}", it / 1000, it % 1000 / 10)),
            simulated: devices.iter().any(|card| card.name.contains("simulated")),
            devices,
        }
    }

    /// Fails if there are devices and this is not one of them.
    pub fn require(&self, ordinal: u16) -> io::Result<()> {
        if self.devices.is_empty() || self.devices.iter().any(|card| card.ordinal == ordinal) {
            return Ok(());
        }
        let known: Vec<_> =
            self.devices.iter().map(|card| format!("{} ({})", card.ordinal, card.name)).collect();
        let message = format!("there is no device {ordinal}; --device takes {}", known.join(", "));
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }
}

impl Card {
    /// `None` for the CPU.
    fn of(info: &memtrace::DeviceInfo) -> Option<Self> {
        let ordinal = u16::try_from(info.ordinal()?).ok()?;
        let device = Device::get(ordinal);
        Some(Self {
            ordinal,
            name: info.name().to_owned(),
            total_bytes: info.total_bytes(),
            pools: device.and_then(Device::has_pools).ok(),
            integrated: device.and_then(Device::is_integrated).ok(),
        })
    }
}
