//! A space and its levels as text.

use std::cmp::Reverse;

use super::words::{at_least, resource_name};
use crate::analysis::memory::Memory;
use crate::analysis::space::Space;
use crate::base::units::{Bytes, Printable};
use crate::model::resource::Fullness;

impl Space {
    /// `heap`, `cuda:0 VRAM`.
    pub fn label(&self) -> String {
        let resource = resource_name(self.resource);
        match &self.device {
            Some(device) => format!("{} {resource}", Printable(device)),
            None => resource.to_owned(),
        }
    }
}

impl Memory {
    /// A key that lists first the memory that has come closest to its limit.
    pub fn fullest_first(&self) -> impl Ord + use<> {
        Reverse(Fullness::new(self.peak_bytes, self.limit_bytes))
    }

    /// `≥50.2 GiB (63.1%)`.
    pub fn peak_with_share(&self) -> String {
        let share = self.percent(self.peak_bytes).map(|pct| format!(" ({pct:.1}%)"));
        self.peak() + &share.unwrap_or_default()
    }

    /// `≥50.2 GiB (63.1% of 79.6 GiB)`.
    pub fn peak_of_limit(&self) -> String {
        self.peak() + &self.of_limit(self.peak_bytes)
    }

    /// `RSS 1.20 GiB (5.1% of 23.5 GiB)`.
    pub(super) fn last_of_limit(&self) -> Option<String> {
        let bytes = self.last_bytes?;
        Some(format!("{} {}{}", self.space.label(), Bytes(bytes), self.of_limit(bytes)))
    }

    /// `≥50.2 GiB`.
    pub fn peak(&self) -> String {
        at_least(Bytes(self.peak_bytes), self.peak_exact)
    }

    fn of_limit(&self, bytes: u64) -> String {
        let share = self.percent(bytes).zip(self.limit_bytes);
        share.map(|(pct, limit)| format!(" ({pct:.1}% of {})", Bytes(limit))).unwrap_or_default()
    }
}
