//! What a test can change: `NAME=VALUE` or `NAME.SUBJECT=VALUE`, separated by commas.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::code::Code;
use crate::quirk::Quirk;

/// The most devices that can be simulated.
pub const MAX_DEVICES: usize = 8;

/// Read without the lock, which it exists to avoid.
static KEEPS_BOOKS: AtomicBool = AtomicBool::new(true);

/// Whether `cuMemAllocAsync` and `cuMemFreeAsync` do more than make their callbacks.
pub fn keeps_books() -> bool {
    KEEPS_BOOKS.load(Ordering::Relaxed)
}

/// One device's settings.
#[derive(Clone, Copy)]
pub struct Card {
    pub total: u64,
    /// What other processes hold.
    pub tenant: u64,
    /// What a context takes.
    pub context: u64,
    pub pools: bool,
    pub integrated: bool,
    /// Whether it is a MIG instance.
    pub mig: bool,
    /// The sticky error that the device answers with, or 0.
    pub dead: Code,
}

/// What goes wrong in one function, or in all.
#[derive(Clone, Copy, Default)]
pub struct Fault {
    pub code: Code,
    pub delay: Duration,
    pub crash: bool,
}

/// CUPTI's settings.
#[derive(Default)]
pub struct Cupti {
    /// Whether another tool is its subscriber.
    pub is_taken: bool,
    /// Whether it serves several subscribers that all ask for that.
    pub can_be_shared: bool,
    /// Whether a fatal error has been asked for, and not yet told of.
    pub is_to_fail: bool,
    /// The driver-domain ids that it does not know.
    pub lacks: Vec<u32>,
}

pub struct Settings {
    pub devices: usize,
    pub cards: [Card; MAX_DEVICES],
    /// By function; the empty name stands for all.
    faults: BTreeMap<String, Fault>,
    pub cupti: Cupti,
    /// Whether NVML lists this process under a pid other than its own.
    pub container: bool,
    /// Whether NVML's `_v3` lists have entries of 32 bytes, as on drivers 535.43 to 535.86.
    pub nvml_long_entries: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let card = Card {
            total: 16 << 30,
            tenant: 0,
            context: 300 << 20,
            pools: true,
            integrated: false,
            mig: false,
            dead: 0,
        };
        Self {
            devices: 1,
            cards: [card; MAX_DEVICES],
            faults: BTreeMap::new(),
            cupti: Cupti::default(),
            container: false,
            nvml_long_entries: false,
        }
    }
}

impl Settings {
    /// Whether a library that looks for a GPU finds one.
    pub fn has_gpu(&self) -> bool {
        self.devices > 0 && self.fault("").code == 0
    }

    /// The fault of a function of CUPTI's or NVML's, which the driver's own faults do not reach.
    pub fn fault_by_name(&self, function: &str) -> Fault {
        self.faults.get(function).copied().unwrap_or_default()
    }

    pub fn fault(&self, function: &str) -> Fault {
        self.faults.get(function).or_else(|| self.faults.get("")).copied().unwrap_or_default()
    }

    /// Applies a list of settings. A bad one ends the process: a test that went on without it
    /// could pass for the wrong reason.
    pub fn apply(&mut self, list: &str) {
        for setting in list.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            if let Err(cause) = self.apply_one(setting) {
                eprintln!("fake-cuda: bad setting {setting:?}: {cause}");
                std::process::exit(2);
            }
        }
    }

    fn apply_one(&mut self, setting: &str) -> Result<(), String> {
        let (key, value) = setting.split_once('=').unwrap_or((setting, "1"));
        let (name, subject) = key.split_once('.').unwrap_or((key, ""));
        let number = || parse_number(value);
        match name {
            "devices" => self.devices = at_most(MAX_DEVICES, value)?,
            "quirk" => value.parse::<Quirk>()?.turn_on(),
            "books" => KEEPS_BOOKS.store(number()? != 0, Ordering::Relaxed),
            "cupti_taken" => self.cupti.is_taken = number()? != 0,
            "cupti_shares" => self.cupti.can_be_shared = number()? != 0,
            "cupti_fatal" => self.cupti.is_to_fail = number()? != 0,
            "cupti_lacks" => self.cupti.lacks.push(number()? as u32),
            "container" => self.container = number()? != 0,
            "nvml_long_entries" => self.nvml_long_entries = number()? != 0,
            "stub" => self.fault_mut("").code = crate::code::STUB_LIBRARY,
            "fail" => self.fault_mut(subject).code = number()? as Code,
            "delay_ms" => self.fault_mut(subject).delay = Duration::from_millis(number()?),
            "crash" => self.fault_mut(subject).crash = number()? != 0,
            _ => {
                for card in self.cards_mut(subject)? {
                    match name {
                        "total" => card.total = number()?,
                        "tenant" => card.tenant = number()?,
                        "context" => card.context = number()?,
                        "pools" => card.pools = number()? != 0,
                        "integrated" => card.integrated = number()? != 0,
                        "mig" => card.mig = number()? != 0,
                        "dead" => card.dead = number()? as Code,
                        _ => {
                            return Err(
                                "docs/maintainers/stand-in.md lists the settings".to_owned()
                            );
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn fault_mut(&mut self, function: &str) -> &mut Fault {
        self.faults.entry(function.to_owned()).or_default()
    }

    /// The card with this ordinal, or with none, every card.
    fn cards_mut(&mut self, ordinal: &str) -> Result<&mut [Card], String> {
        if ordinal.is_empty() {
            return Ok(&mut self.cards);
        }
        let ordinal = at_most(MAX_DEVICES - 1, ordinal)?;
        Ok(&mut self.cards[ordinal..=ordinal])
    }
}

fn parse_number(text: &str) -> Result<u64, String> {
    let (digits, unit) = [("MiB", 1 << 20), ("GiB", 1 << 30)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1));
    let number = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
    number.ok_or_else(|| format!("{text:?} is not a number such as 700, 512MiB or 2GiB"))
}

fn at_most(limit: usize, text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|&number| number <= limit);
    number.ok_or_else(|| format!("{text:?} is not a number from 0 to {limit}"))
}
