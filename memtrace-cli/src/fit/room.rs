//! How much of a limit a scope's peak may take.

use anyhow::{Context, Result, bail};
use memtrace::summary::Resource;
use memtrace_format::space::is_host_pool;
use memtrace_format::units::Bytes;
use serde::Serialize;

use super::gauge::Gauge;
use super::limit::Limit;

/// An allocator runs out before its blocks fill the limit, since it grows in chunks and has gaps.
const RESERVE: f64 = 0.02;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Room {
    #[serde(rename = "limit_bytes")]
    pub limit: u64,
    /// What counts against the limit and is no part of the peak.
    #[serde(rename = "outside_bytes")]
    pub outside: u64,
    /// What is left free for fragmentation.
    #[serde(rename = "reserve_bytes")]
    pub reserve: u64,
}

impl Room {
    /// A size given for a device is that of a card. One given for the heap, or for a pool on the
    /// host, is for that alone.
    pub fn new(gauge: &Gauge, given: Option<Limit>) -> Result<Self> {
        let is_heap = gauge.space.resource == Resource::Heap;
        let is_a_host_pool = gauge.space.device.as_deref().is_some_and(is_host_pool);
        let share = if gauge.is_pooled || is_heap || is_a_host_pool { RESERVE } else { 0.0 };
        let reserve = |limit: u64, outside: u64| {
            ((limit as f64 * share) as u64)
                .max(gauge.filling.unusable(limit.saturating_sub(outside)))
        };
        let limit = match given.unwrap_or(Limit::Percent(100.0)) {
            Limit::Bytes(limit) if is_heap => {
                return Ok(Self { limit, outside: gauge.own_bytes, reserve: 0 });
            }
            Limit::Bytes(limit) if is_a_host_pool => {
                let reserve = if gauge.is_pooled { reserve(limit, 0) } else { 0 };
                return Ok(Self { limit, outside: 0, reserve });
            }
            Limit::Bytes(limit) => limit,
            Limit::Percent(percent) => {
                let recorded = gauge.ceiling.with_context(|| {
                    format!("no limit on {} was recorded: give a size with --limit", gauge.name())
                })?;
                if let Some(ulimit) = gauge.unmeasured_ulimit.filter(|&it| it < recorded.bytes) {
                    bail!(
                        "a ulimit of {} applied, which also counts mappings that were not recorded: \
                         give the part of it that is for {} with --limit",
                        Bytes(ulimit),
                        gauge.name()
                    );
                }
                (recorded.bytes as f64 * percent / 100.0) as u64
            }
        };
        let outside =
            gauge.ceiling.map_or(0, |ceiling| ceiling.outside).saturating_add(gauge.children);
        Ok(Self { limit, outside, reserve: reserve(limit, outside) })
    }

    pub fn bytes(self) -> u64 {
        self.limit.saturating_sub(self.outside).saturating_sub(self.reserve)
    }
}
