//! Two models from candle-transformers. Nothing here, or in them, knows of memtrace.

pub mod bert;
pub mod llama;

use candle_core::Device;

/// Whatever went wrong, to be printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn device() -> Result<Device> {
    Ok(if cfg!(feature = "cuda") { Device::new_cuda(0)? } else { Device::Cpu })
}
