//! Generated runs of one scope, whose leak may share it with healthy memory that is 500 times larger.
//! Every cache is full by the middle of the run.

use std::collections::HashSet;
use std::hint::black_box;

use memtrace::resource_scope;

use crate::random::Random;

const MIB: u64 = 1 << 20;
const NEVER: u64 = u64::MAX;

/// The calls in which a block is allocated and freed, and its size.
type Life = (u64, u64, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    WarmUp,
    InFlight,
    Ring,
    RandomEviction,
    Lru,
    Memo,
    Epochs,
    LargestSoFar,
    Leak,
}

/// Runs one, with one or two healthy parts if it `is_mixed`, and describes it.
pub fn run(random: &mut Random, is_mixed: bool, leaks: bool) -> String {
    use Part::{Epochs, InFlight, LargestSoFar, Leak, Lru, Memo, RandomEviction, Ring, WarmUp};
    let mut healthy = vec![WarmUp, InFlight, Ring, RandomEviction, Lru, Memo, Epochs, LargestSoFar];
    let (calls, count) = (random.scale(24..=3000), random.within(1..=2) * u64::from(is_mixed));
    let mut parts: Vec<_> = (0..count)
        .map(|taken| healthy.swap_remove(random.within(0..=7 - taken) as usize))
        .collect();
    parts.extend(leaks.then_some(Leak));
    let parts: Vec<_> = parts.into_iter().map(|part| (part, random.scale(4..=2048))).collect();
    let lives: Vec<_> =
        parts.iter().flat_map(|&(part, mib)| part.lives(random, calls, mib * MIB)).collect();

    let (mut births, mut deaths) =
        (vec![Vec::new(); calls as usize], vec![Vec::new(); calls as usize]);
    for (index, &(birth, death, _)) in lives.iter().enumerate() {
        births[birth as usize].push(index);
        deaths.get_mut(death as usize).into_iter().for_each(|call| call.push(index));
    }
    let mut blocks = vec![Vec::<u8>::new(); lives.len()];
    for (born, dead) in births.iter().zip(&deaths) {
        let _step = resource_scope!("step");
        born.iter()
            .for_each(|&it| blocks[it] = black_box(Vec::with_capacity(lives[it].2 as usize)));
        dead.iter().for_each(|&it| blocks[it] = Vec::new());
    }
    std::mem::forget(blocks);
    format!("{calls} calls, MiB of {parts:?}")
}

impl Part {
    fn lives(self, random: &mut Random, calls: u64, bytes: u64) -> Vec<Life> {
        let mut depth = |most: u64| random.within(2..=most.max(3) - 1);
        // How many blocks make up `bytes`, and the calls of each.
        let (shares, spans): (u64, Vec<(u64, u64)>) = match self {
            Self::WarmUp => (4, (0..4).map(|call| (call, NEVER)).collect()),
            Self::InFlight => {
                let depth = depth(64.min(calls / 4));
                (
                    depth / 2,
                    (0..calls).map(|call| (call, call + random.within(1..=depth - 1))).collect(),
                )
            }
            Self::Ring => {
                let depth = depth(calls / 2);
                (depth, (0..calls).map(|call| (call, call + depth)).collect())
            }
            Self::RandomEviction => {
                let depth = depth(calls / 2);
                let (mut slots, mut spans): (Vec<_>, Vec<_>) =
                    ((0..depth).collect(), (0..calls).map(|call| (call, NEVER)).collect());
                for call in depth..calls {
                    spans[std::mem::replace(&mut slots[random.within(0..=depth - 1) as usize], call) as usize].1 = call;
                }
                (depth, spans)
            }
            Self::Lru => {
                let depth = depth(calls / 4);
                (depth, lru(random, calls, depth))
            }
            Self::Memo => {
                let (keys, mut seen) = (depth(calls / 6), HashSet::new());
                (
                    keys,
                    (0..calls)
                        .filter(|_| seen.insert(random.within(1..=keys)))
                        .map(|call| (call, NEVER))
                        .collect(),
                )
            }
            Self::Epochs => {
                let length = random.within(3..=calls * 2 / 5 - 1);
                (length, (0..calls).map(|call| (call, (call / length + 1) * length)).collect())
            }
            Self::LargestSoFar => return largest_so_far(random, calls, bytes),
            Self::Leak => {
                let first = if random.chance(1.0 / 3.0) {
                    random.within(0..=(calls - 20).min(calls / 2) - 1)
                } else {
                    0
                };
                let gap = if random.chance(0.3) {
                    ((calls - first) / random.within(8..=39)).max(1)
                } else {
                    1
                };
                (
                    (calls - first).div_ceil(gap),
                    (first..calls).step_by(gap as usize).map(|call| (call, NEVER)).collect(),
                )
            }
        };
        spans
            .into_iter()
            .map(|(birth, death)| (birth, death, uneven(random, bytes / shares)))
            .collect()
    }
}

fn uneven(random: &mut Random, mean: u64) -> u64 {
    random.within(mean / 5..=mean * 9 / 5)
}

fn lru(random: &mut Random, calls: u64, depth: u64) -> Vec<(u64, u64)> {
    let (mut spans, mut cache) = (Vec::new(), Vec::<(u64, usize)>::new());
    for call in 0..calls {
        let key = random.zipf(1.1);
        let hit = cache.iter().position(|&(known, _)| known == key).map(|at| cache.remove(at));
        cache.push(hit.unwrap_or((key, spans.len())));
        spans.extend(hit.is_none().then_some((call, NEVER)));
        if cache.len() as u64 > depth {
            spans[cache.remove(0).1].1 = call;
        }
    }
    spans
}

fn largest_so_far(random: &mut Random, calls: u64, bytes: u64) -> Vec<Life> {
    let mut lives = Vec::<Life>::new();
    for call in 0..calls {
        let size = uneven(random, bytes / 2);
        if lives.last().is_none_or(|last| size > last.2) {
            lives.last_mut().into_iter().for_each(|last| last.1 = call);
            lives.push((call, NEVER, size));
        }
    }
    lives
}
