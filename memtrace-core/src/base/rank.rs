//! Which process of a distributed job this is, and whether it prints.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::env::Variable;
use crate::base::sync::cached;

/// The innermost launcher first, since a job inherits the variables of those around it.
const LAUNCHER_VARIABLES: [&str; 8] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PALS_RANKID",
    "JSM_NAMESPACE_RANK",
    "FLUX_TASK_RANK",
];

/// The program's own setting; a value that is no `u32` means that there is none.
static SETTING: AtomicU64 = AtomicU64::new(u64::MAX);

/// This process's rank in a distributed job, and 0 outside one.
///
/// The first of these that holds a number wins: [`set_rank`], `MEMTRACE_RANK`, `RANK`, the
/// variables of Open MPI, MVAPICH, PMI, `PMIx`, PALS, JSM and Flux, and `SLURM_PROCID` or `LOCAL_RANK`.
/// The workers that a Slurm task starts all inherit its number, so `LOCAL_RANK` tells them apart:
/// across the job if it is known how many each task has, and otherwise on their node.
///
/// ```
/// let shard = format!("data-{}.bin", memtrace::rank());
/// # assert!(shard.starts_with("data-"));
/// ```
pub fn rank() -> u32 {
    in_job().unwrap_or(0)
}

/// Sets the rank, for a program that learns it some other way. It takes effect at once.
///
/// ```
/// memtrace::set_rank(3);
/// assert_eq!(memtrace::rank(), 3);
/// ```
pub fn set_rank(rank: u32) {
    SETTING.store(rank.into(), Ordering::Relaxed);
}

/// Whether [`rank`] is 0, as it is outside a distributed job.
///
/// ```
/// memtrace::set_rank(1);
/// assert!(!memtrace::is_rank0());
/// ```
pub fn is_rank0() -> bool {
    rank() == 0
}

/// The rank, if anything says that this is a distributed job.
#[inline]
pub fn in_job() -> Option<u32> {
    static OURS: Variable<u32> =
        Variable::new("MEMTRACE_RANK", "a whole number from 0", |value| value.parse().ok());
    static FOUND: OnceLock<Option<u32>> = OnceLock::new();

    u32::try_from(SETTING.load(Ordering::Relaxed)).ok().or_else(|| {
        *cached(&FOUND, || {
            OURS.get().copied().or_else(|| from_launcher(|name| std::env::var(name).ok()))
        })
    })
}

fn from_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
    LAUNCHER_VARIABLES.into_iter().find_map(number).or_else(|| {
        match (number("SLURM_PROCID"), number("LOCAL_RANK")) {
            (Some(task), Some(local)) => Some(in_slurm_task(task, local, number)),
            (task, local) => task.or(local),
        }
    })
}

fn in_slurm_task(task: u32, local: u32, number: impl Fn(&str) -> Option<u32>) -> u32 {
    let tasks = number("SLURM_NTASKS");
    let shares_its_node = local > 0 || tasks > number("SLURM_NNODES");
    if shares_its_node && number("SLURM_LOCALID") == Some(local) {
        // The task is a worker itself, and its script has only renamed Slurm's variable.
        return task;
    }
    let workers = (number("LOCAL_WORLD_SIZE"))
        .or_else(|| number("WORLD_SIZE")?.checked_div(tasks?))
        .or_else(|| number("SLURM_GPUS_ON_NODE"))
        .filter(|&workers| local < workers);
    workers.and_then(|workers| task.checked_mul(workers)?.checked_add(local)).unwrap_or(local)
}

enum Ranks {
    All,
    These(Vec<u32>),
}

static PRINTING: Variable<Ranks> =
    Variable::new("MEMTRACE_PRINT_RANKS", "`all`, or ranks such as `0,3`", |value| {
        let these = value.split(',').map(|rank| rank.trim().parse().ok());
        if value == "all" {
            Some(Ranks::All)
        } else {
            these.collect::<Option<_>>().map(Ranks::These)
        }
    });

/// Says whether this process prints, whatever its rank.
pub fn set_prints(prints: bool) {
    PRINTING.choose(if prints { Ranks::All } else { Ranks::These(Vec::new()) });
}

/// Whether this rank prints: rank 0, or those that `MEMTRACE_PRINT_RANKS` names.
pub fn prints() -> bool {
    match PRINTING.get() {
        None => is_rank0(),
        Some(Ranks::All) => true,
        Some(Ranks::These(ranks)) => ranks.contains(&rank()),
    }
}

/// What a printed line starts with: in a distributed job, whose it is.
pub fn prefix() -> String {
    in_job().map(|rank| format!("[rank {rank}] ")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::from_launcher;

    fn rank_under(variables: &[(&str, &str)]) -> Option<u32> {
        from_launcher(|wanted| {
            variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn each_launcher_beats_those_around_it() {
        let innermost_first = [
            ("RANK", "1"),
            ("OMPI_COMM_WORLD_RANK", "2"),
            ("MV2_COMM_WORLD_RANK", "3"),
            ("PMI_RANK", "4"),
            ("PMIX_RANK", "5"),
            ("PALS_RANKID", "6"),
            ("JSM_NAMESPACE_RANK", "7"),
            ("FLUX_TASK_RANK", "8"),
            ("LOCAL_RANK", "9"),
            ("SLURM_PROCID", "10"),
        ];
        for (unset, rank) in (0..innermost_first.len()).zip(1..) {
            assert_eq!(rank_under(&innermost_first[unset..]), Some(rank));
        }
        assert_eq!(rank_under(&[]), None);
    }

    #[test]
    fn an_inherited_slurm_rank_of_zero_yields() {
        assert_eq!(rank_under(&[("RANK", "3"), ("SLURM_PROCID", "0")]), Some(3));
        assert_eq!(rank_under(&[("LOCAL_RANK", "2"), ("SLURM_PROCID", "0")]), Some(2));
        assert_eq!(rank_under(&[("SLURM_PROCID", "0")]), Some(0));
        assert_eq!(rank_under(&[("RANK", "0"), ("LOCAL_RANK", "2")]), Some(0));
    }

    #[test]
    fn the_workers_of_a_slurm_task_have_ranks_of_their_own() {
        let ranks = |more: &[(&str, &str)]| {
            let task = [("SLURM_PROCID", "1"), ("SLURM_LOCALID", "0")];
            let job = [("SLURM_NTASKS", "2"), ("SLURM_NNODES", "2")];
            ["0", "1", "3"].map(|local| {
                rank_under(&[&task[..], &job, &[("LOCAL_RANK", local)], more].concat()).unwrap()
            })
        };
        assert_eq!(ranks(&[]), [0, 1, 3]);
        for size in [("LOCAL_WORLD_SIZE", "4"), ("WORLD_SIZE", "8"), ("SLURM_GPUS_ON_NODE", "4")] {
            assert_eq!(ranks(&[size]), [4, 5, 7], "{size:?}");
        }
        assert_eq!(rank_under(&[("SLURM_PROCID", "1"), ("LOCAL_RANK", "3")]), Some(3));
    }

    #[test]
    fn a_slurm_task_that_is_a_worker_itself_keeps_its_rank() {
        let job = [("SLURM_NTASKS", "8"), ("SLURM_NNODES", "2"), ("LOCAL_WORLD_SIZE", "4")];
        for (task, local) in [("4", "0"), ("7", "3")] {
            let own = [("SLURM_PROCID", task), ("SLURM_LOCALID", local), ("LOCAL_RANK", local)];
            assert_eq!(rank_under(&[job, own].concat()), task.parse().ok());
        }
    }

    #[test]
    fn empty_negative_and_malformed_values_are_passed_over() {
        for bad in ["", " ", "-1", "two", "1.5", "99999999999"] {
            assert_eq!(rank_under(&[("RANK", bad), ("PMI_RANK", " 4 ")]), Some(4), "{bad:?}");
        }
    }
}
