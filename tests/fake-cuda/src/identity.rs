//! The names by which the driver and NVML agree on a device.

pub fn uuid(device: usize) -> [u8; 16] {
    std::array::from_fn(|place| (0x0a + 0x0f * place + device) as u8)
}

/// The UUID as NVML spells it.
pub fn uuid_text(device: usize, is_mig: bool) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid(device)));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
    format!("{}-{}", if is_mig { "MIG" } else { "GPU" }, groups.join("-"))
}

pub fn bus_id(device: usize) -> String {
    format!("0000:{:02X}:00.0", 0x1a + device)
}
