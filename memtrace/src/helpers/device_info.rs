//! The devices that the machine has.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::helpers::error::InvalidArgument;
use crate::meter::device;
use memtrace_core::base::sync::cached;
use memtrace_core::base::system;
use memtrace_format::units::{Bytes, Printable};

const CPU: i32 = -1;

/// The CUDA devices, then the CPU. With no driver it is the CPU alone.
///
/// The first call initialises the CUDA driver, which a scope never does, so CUDA will not work in
/// a child forked after it. It creates no context, and later calls cost nothing.
///
/// ```
/// for device in memtrace::devices() {
///     println!("{device}"); // [0] NVIDIA H100 [79.6 GiB]
/// }
/// assert_eq!(memtrace::devices().last(), Some(&memtrace::DeviceInfo::cpu()));
/// ```
pub fn devices() -> &'static [DeviceInfo] {
    static DEVICES: OnceLock<Vec<DeviceInfo>> = OnceLock::new();
    cached(&DEVICES, || {
        let gpus = device::list_cuda().into_iter().zip(0..);
        gpus.map(|(gpu, index)| DeviceInfo {
            index,
            name: gpu.name().unwrap_or_else(|| format!("cuda:{index}")),
            total_bytes: gpu.total_bytes(),
        })
        .chain([DeviceInfo::cpu()])
        .collect()
    })
    .as_slice()
}

/// A CUDA device or the CPU. It parses from `cpu`, `cuda`, `cuda:1`, or an index.
///
/// ```
/// use memtrace::DeviceInfo;
///
/// let device: DeviceInfo = "cpu".parse()?;
/// assert_eq!((device.index(), device.ordinal()), (-1, None));
///
/// let error = "cuda:99".parse::<DeviceInfo>().unwrap_err();
/// assert!(error.to_string().contains("cpu"), "it lists the devices that there are");
/// # Ok::<(), memtrace::InvalidArgument>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceInfo {
    index: i32,
    name: String,
    total_bytes: Option<u64>,
}

impl DeviceInfo {
    /// The CPU, whose memory is the machine's or the container's. It leaves the driver alone.
    pub fn cpu() -> Self {
        Self { index: CPU, name: "CPU".to_owned(), total_bytes: system::memory_limit() }
    }

    /// [`devices`] without the CPU.
    pub fn gpus() -> &'static [Self] {
        devices().split_last().map_or(&[], |(_cpu, gpus)| gpus)
    }

    /// The CUDA device with this ordinal, or for -1 the CPU.
    pub fn by_index(index: i32) -> Option<Self> {
        match index {
            CPU => Some(Self::cpu()),
            _ => devices().iter().find(|device| device.index == index).cloned(),
        }
    }

    /// The CUDA ordinal, or -1 for the CPU.
    pub fn index(&self) -> i32 {
        self.index
    }

    /// What cudarc's `CudaContext::new` and candle's `Device::new_cuda` take; `None` for the CPU.
    pub fn ordinal(&self) -> Option<usize> {
        self.index.try_into().ok()
    }

    /// The driver's name for it, or `CPU`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its memory.
    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }
}

impl FromStr for DeviceInfo {
    type Err = InvalidArgument;

    fn from_str(text: &str) -> Result<Self, InvalidArgument> {
        let keyword = text.trim().to_lowercase();
        let index = match (&*keyword, keyword.strip_prefix("cuda:")) {
            ("cpu", _) => Some(CPU),
            ("cuda", _) => Some(0),
            (_, Some(ordinal)) => ordinal.parse().ok().filter(|&ordinal| ordinal >= 0),
            (index, None) => index.parse().ok(),
        };
        index.and_then(Self::by_index).ok_or_else(|| {
            let name = |device: &Self| match device.ordinal() {
                Some(ordinal) => format!("cuda:{ordinal} ({})", device.name),
                None => "cpu".to_owned(),
            };
            let names: Vec<_> = devices().iter().map(name).collect();
            InvalidArgument(format!(
                "there is no device {text:?}; choose from: {}",
                names.join(", ")
            ))
        })
    }
}

impl Display for DeviceInfo {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.index, Printable(&self.name))?;
        self.total_bytes.map_or(Ok(()), |total| write!(f, " [{}]", Bytes(total)))
    }
}
