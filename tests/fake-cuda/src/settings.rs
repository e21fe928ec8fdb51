//! What a test can change: `NAME=VALUE` or `NAME.SUBJECT=VALUE`, separated by commas.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::code::Code;

/// The most devices that can be simulated.
pub const MAX_DEVICES: usize = 8;

macro_rules! quirks {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A way to behave that memtrace assumes no driver does.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Quirk {
            $($(#[$doc])* $variant,)*
        }

        impl FromStr for Quirk {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(format!("the quirks are {}", [$($name),*].join(", "))),
                }
            }
        }
    };
}

quirks! {
    /// Any call initialises the driver.
    InitsItself = "inits-itself",
    /// Asking for a primary context's state creates it.
    StateCreatesContext = "state-creates-context",
    /// A pop leaves the context current.
    PopKeepsContext = "pop-keeps-context",
    /// A pool counts what it has reserved as used.
    UsedIsReserved = "used-is-reserved",
    /// A high mark follows the current value down.
    MarkForgets = "mark-forgets",
    /// A reset leaves a high mark at 0.
    ResetToZero = "reset-to-zero",
    /// A pool's use stands still from when work is queued until the next sync.
    UsedLags = "used-lags",
    /// A sync does not wait for queued work.
    SyncReturnsEarly = "sync-returns-early",
    /// A sync hands no pool memory back.
    SyncKeepsReserve = "sync-keeps-reserve",
    /// The card's free memory ignores plain allocations.
    CardMissesAllocations = "card-misses-allocations",
    /// Relaxed mode does not help the thread that captures.
    RelaxedRefusedHere = "relaxed-refused-here",
    /// Relaxed mode does not help the other threads.
    RelaxedRefusedElsewhere = "relaxed-refused-elsewhere",
    /// The legacy stream does not tell of any capture.
    LegacyBlind = "legacy-blind",
    /// The legacy stream does not tell of a capture on a per-thread stream.
    LegacyBlindToPerThread = "legacy-blind-to-per-thread",
    /// Asking the legacy stream ruins the capture that it tells of.
    LegacyRuinsCapture = "legacy-ruins-capture",
    /// A sync that ruins a capture reports success.
    SyncRuinsSilently = "sync-ruins-silently",
    /// A pool's memory goes with the device's primary context.
    TeardownFreesPool = "teardown-frees-pool",
    /// A pool's high marks go with the device's primary context.
    TeardownClearsMarks = "teardown-clears-marks",
}

/// One device's settings.
#[derive(Clone, Copy)]
pub struct Card {
    pub total: u64,
    /// What other processes hold.
    pub tenant: u64,
    pub pools: bool,
    pub integrated: bool,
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

pub struct Settings {
    pub devices: usize,
    pub cards: [Card; MAX_DEVICES],
    /// By function; the empty name stands for all.
    faults: BTreeMap<String, Fault>,
    quirks: Vec<Quirk>,
}

impl Default for Settings {
    fn default() -> Self {
        let card = Card { total: 16 << 30, tenant: 0, pools: true, integrated: false, dead: 0 };
        Self { devices: 1, cards: [card; MAX_DEVICES], faults: BTreeMap::new(), quirks: Vec::new() }
    }
}

impl Settings {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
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
            "quirk" => self.quirks.push(value.parse()?),
            "stub" => self.fault_mut("").code = crate::code::STUB_LIBRARY,
            "fail" => self.fault_mut(subject).code = number()? as Code,
            "delay_ms" => self.fault_mut(subject).delay = Duration::from_millis(number()?),
            "crash" => self.fault_mut(subject).crash = number()? != 0,
            _ => {
                for card in self.cards_mut(subject)? {
                    match name {
                        "total" => card.total = number()?,
                        "tenant" => card.tenant = number()?,
                        "pools" => card.pools = number()? != 0,
                        "integrated" => card.integrated = number()? != 0,
                        "dead" => card.dead = number()? as Code,
                        _ => return Err("docs/cuda.md lists the settings".to_owned()),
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
