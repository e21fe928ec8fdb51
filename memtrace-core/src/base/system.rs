//! The memory and swap that the process may use: the machine's, or its container's.

mod cgroup;

use std::path::Path;
use std::sync::OnceLock;

use sysinfo::System;

use self::cgroup::{Cgroup, Limit};
use crate::base::sync::cached;

/// How much of something is used. What is not used is available.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// All of it.
    pub total: u64,
    /// What cannot be had.
    pub used: u64,
    /// What can be had.
    pub available: u64,
}

impl Usage {
    /// This usage as it looks from inside a container, if that has the tighter limit.
    fn within(self, container: Option<Limit>) -> Option<Self> {
        let Some((total, used)) = container.filter(|&(total, _)| total < self.total) else {
            return Some(self);
        };
        let used = used?.min(total);
        // Other containers can exhaust the machine before this one reaches its limit.
        Some(Self { total, used, available: (total - used).min(self.available) })
    }
}

/// The machine's memory and swap, and the container around the process.
fn read() -> Option<(Usage, Usage, Option<Cgroup>)> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let usage = |total: u64, available: u64| Usage {
        total,
        used: total.saturating_sub(available),
        available,
    };
    let memory = usage(system.total_memory(), system.available_memory());
    let swap = usage(system.total_swap(), system.free_swap());
    (memory.total > 0).then(|| (memory, swap, Cgroup::of_this_process(Path::new("/"))))
}

/// The present usage of memory and of swap.
pub fn memory_and_swap() -> (Option<Usage>, Option<Usage>) {
    let Some((memory, swap, cgroup)) = read() else { return (None, None) };
    let cgroup = cgroup.as_ref();
    (memory.within(cgroup.and_then(Cgroup::memory)), swap.within(cgroup.and_then(Cgroup::swap)))
}

/// The machine's memory, or the container's limit where that is smaller. Read once.
#[inline]
pub fn memory_limit() -> Option<u64> {
    static LIMIT: OnceLock<Option<u64>> = OnceLock::new();
    *cached(&LIMIT, || {
        let (machine, _, cgroup) = read()?;
        let container = cgroup.and_then(|cgroup| cgroup.memory());
        Some(container.map_or(machine.total, |(limit, _)| limit.min(machine.total)))
    })
}

/// The machine's name.
pub fn host_name() -> Option<String> {
    System::host_name().ok()
}

#[cfg(test)]
mod tests {
    use super::Usage;

    const MACHINE: Usage = Usage { total: 100, used: 70, available: 30 };

    #[test]
    fn a_tighter_container_limit_is_the_total() {
        assert_eq!(
            MACHINE.within(Some((20, Some(5)))).unwrap(),
            Usage { total: 20, used: 5, available: 15 }
        );
    }

    #[test]
    fn a_container_has_no_more_available_than_the_machine() {
        assert_eq!(
            MACHINE.within(Some((80, Some(5)))).unwrap(),
            Usage { total: 80, used: 5, available: 30 }
        );
    }

    #[test]
    fn a_containers_usage_that_cannot_be_read_is_absent() {
        assert_eq!(MACHINE.within(Some((20, None))), None);
    }

    #[test]
    fn a_limit_above_the_machine_is_none() {
        assert_eq!(MACHINE.within(Some((i64::MAX as u64 - 4095, Some(5)))).unwrap(), MACHINE);
        assert_eq!(MACHINE.within(None).unwrap(), MACHINE);
    }
}
