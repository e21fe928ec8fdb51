//! A container's limits, from cgroup v1 or v2.
//!
//! sysinfo has a reader too, but none that a test can point at a tree of its own.

use std::fs;
use std::path::{Path, PathBuf};

/// v1 spells "no limit" as the last page below 2^63.
const UNLIMITED: u64 = 1 << 62;

/// A limit, and what counts against it if that can be read.
pub(super) type Limit = (u64, Option<u64>);

/// The process's place in the hierarchy that controls memory.
#[derive(Debug)]
pub(super) struct Cgroup {
    version: Version,
    mount: PathBuf,
    directory: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    V1,
    V2,
}

impl Cgroup {
    /// Looks under `root`, which is `/` outside tests.
    pub(super) fn of_this_process(root: &Path) -> Option<Self> {
        let memberships = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
        let mounts = fs::read_to_string(root.join("proc/self/mountinfo")).ok()?;
        // Where both are mounted, a v1 memory controller is the one in force.
        [Version::V1, Version::V2].into_iter().find_map(|version| {
            let group = memberships.lines().find_map(|line| version.membership(line))?;
            let (mounted_group, mount) = mounts.lines().find_map(|line| version.mount(line))?;
            let mount = root.join(mount.trim_start_matches('/'));
            // A container often has only its own group mounted, under a name that it cannot see.
            let below = Path::new(group).strip_prefix(mounted_group).unwrap_or(Path::new(""));
            Some(Self { version, directory: mount.join(below), mount })
        })
    }

    /// The tightest memory limit and what counts against it, less the file cache that the kernel
    /// would drop before it killed anything.
    pub(super) fn memory(&self) -> Option<Limit> {
        let (limits, usage, idle_cache): (&[_], _, _) = match self.version {
            Version::V1 => {
                (&["memory.limit_in_bytes"], "memory.usage_in_bytes", "total_inactive_file")
            }
            // Above `memory.high` a process is not killed, but it all but stops.
            Version::V2 => (&["memory.max", "memory.high"], "memory.current", "inactive_file"),
        };
        // Only this v1 figure shows the limit of a parent that is not mounted.
        let inherited = statistic(&self.mount, "hierarchical_memory_limit")
            .filter(|&limit| limit < UNLIMITED)
            .map(|limit| (limit, &*self.mount));
        let own = limits.iter().flat_map(|file| self.limits(file));
        let (limit, group) = own.chain(inherited).min_by_key(|&(limit, _)| limit)?;
        let idle_cache = statistic(group, idle_cache).unwrap_or(0);
        Some((limit, number(group, usage).map(|used| used.saturating_sub(idle_cache))))
    }

    /// The tightest swap limit and what counts against it.
    pub(super) fn swap(&self) -> Option<Limit> {
        if self.version == Version::V2 {
            let (limit, group) = self.limits("memory.swap.max").min()?;
            return Some((limit, number(group, "memory.swap.current")));
        }
        // v1 counts memory and swap together.
        let (both, group) = self.limits("memory.memsw.limit_in_bytes").min()?;
        let used = number(group, "memory.memsw.usage_in_bytes")
            .zip(number(group, "memory.usage_in_bytes"));
        Some((
            both.saturating_sub(self.memory()?.0),
            used.map(|(both, memory)| both.saturating_sub(memory)),
        ))
    }

    /// The real limits in `file`, of this group and of those above it.
    fn limits(&self, file: &'static str) -> impl Iterator<Item = (u64, &Path)> {
        (self.directory.ancestors())
            .take_while(|group| group.starts_with(&self.mount))
            .filter_map(move |group| Some((number(group, file)?, group)))
            .filter(|&(limit, _)| limit < UNLIMITED)
    }
}

impl Version {
    /// The group in a line of `/proc/self/cgroup`, such as `4:memory:/docker/1f`.
    fn membership(self, line: &str) -> Option<&str> {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        match self {
            Self::V1 => names_memory(controllers),
            Self::V2 => controllers.is_empty(),
        }
        .then_some(group)
    }

    /// The group that a line of `/proc/self/mountinfo` mounts, and where.
    fn mount(self, line: &str) -> Option<(&str, &str)> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
        let matches = match (self, filesystem.next()?) {
            (Self::V1, "cgroup") => names_memory(filesystem.nth(1)?),
            (Self::V2, "cgroup2") => true,
            _ => false,
        };
        Some((mount.nth(3)?, mount.next()?)).filter(|_| matches)
    }
}

fn names_memory(controllers: &str) -> bool {
    controllers.split(',').any(|controller| controller == "memory")
}

/// `None` for a missing file, and for v2's `max`.
fn number(group: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(group.join(file)).ok()?.trim().parse().ok()
}

fn statistic(group: &Path, name: &str) -> Option<u64> {
    let statistics = fs::read_to_string(group.join("memory.stat")).ok()?;
    statistics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2_MOUNT: &str = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";
    const V1_UNLIMITED: &str = "9223372036854771712\n";

    type Limits = (Option<Limit>, Option<Limit>);

    fn limits(membership: &str, mounts: &str, files: &[(&str, &str)]) -> Limits {
        let root = tempfile::tempdir().unwrap();
        let write = |path: PathBuf, text: &str| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write(root.path().join("proc/self/cgroup"), membership);
        write(root.path().join("proc/self/mountinfo"), mounts);
        for (file, text) in files {
            write(root.path().join("sys/fs/cgroup").join(file), text);
        }
        let cgroup = Cgroup::of_this_process(root.path()).unwrap();
        (cgroup.memory(), cgroup.swap())
    }

    fn v1_mounts(group: &str) -> String {
        format!(
            "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
             32 30 0:28 {group} /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
             33 30 0:29 {group} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        )
    }

    #[test]
    fn v2_counts_usage_without_idle_cache() {
        let files = [
            ("memory.max", "1000\n"),
            ("memory.current", "700\n"),
            ("memory.stat", "anon 400\nactive_file 100\ninactive_file 200\n"),
            ("memory.swap.max", "0\n"),
            ("memory.swap.current", "0\n"),
        ];
        assert_eq!(
            limits("0::/\n", V2_MOUNT, &files),
            (Some((1000, Some(500))), Some((0, Some(0))))
        );
    }

    #[test]
    fn v2_takes_a_parents_tighter_limit_with_the_parents_usage() {
        let files = [
            ("job/memory.max", "600\n"),
            ("job/memory.current", "450\n"),
            ("job/step/memory.max", "max\n"),
            ("job/step/task/memory.max", "900\n"),
            ("job/step/task/memory.current", "50\n"),
        ];
        assert_eq!(limits("0::/job/step/task\n", V2_MOUNT, &files).0, Some((600, Some(450))));
    }

    #[test]
    fn v2_takes_memory_high_for_a_limit_where_it_is_the_tightest() {
        let limit = |max, high| {
            limits("0::/job\n", V2_MOUNT, &[("job/memory.max", max), ("memory.high", high)]).0
        };
        assert_eq!(limit("max\n", "700\n"), Some((700, None)));
        assert_eq!(limit("900\n", "700\n"), Some((700, None)));
        assert_eq!(limit("500\n", "700\n"), Some((500, None)));
        assert_eq!(limit("max\n", "max\n"), None);
    }

    #[test]
    fn max_and_a_limit_near_two_to_the_63_are_no_limit() {
        assert_eq!(limits("0::/\n", V2_MOUNT, &[("memory.max", "max\n")]), (None, None));
        let files = [
            ("memory/memory.limit_in_bytes", V1_UNLIMITED),
            ("memory/memory.memsw.limit_in_bytes", V1_UNLIMITED),
            ("memory/memory.stat", "hierarchical_memory_limit 9223372036854771712\n"),
        ];
        assert_eq!(limits("4:memory:/\n0::/\n", &v1_mounts("/"), &files), (None, None));
    }

    #[test]
    fn v1_in_a_container_reads_the_group_mounted_at_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "700\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n"),
            ("memory/memory.memsw.limit_in_bytes", "1500\n"),
            ("memory/memory.memsw.usage_in_bytes", "730\n"),
        ];
        let membership = "5:cpu:/other\n4:memory:/docker/1f\n0::/\n";
        let found = limits(membership, &v1_mounts("/docker/1f"), &files);
        assert_eq!(found, (Some((1000, Some(500))), Some((500, Some(30)))));
    }

    #[test]
    fn v1_takes_a_parents_tighter_limit_even_if_it_is_not_mounted() {
        let mounted = [
            ("memory/job/memory.limit_in_bytes", "600\n"),
            ("memory/job/task/memory.limit_in_bytes", V1_UNLIMITED),
        ];
        assert_eq!(limits("4:memory:/job/task\n", &v1_mounts("/"), &mounted).0, Some((600, None)));
        let hidden = [
            ("memory/memory.limit_in_bytes", V1_UNLIMITED),
            ("memory/memory.usage_in_bytes", "40\n"),
            ("memory/memory.stat", "hierarchical_memory_limit 600\n"),
        ];
        let found = limits("4:memory:/job/task\n", &v1_mounts("/job/task"), &hidden);
        assert_eq!(found.0, Some((600, Some(40))));
    }
}
