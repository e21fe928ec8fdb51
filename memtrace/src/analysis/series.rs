//! A figure at each call of a scope, in bounded memory.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::growth::Growth;
use super::point::{Point, RECENT};

/// Older samples are merged into no more than this many points.
const OLDER: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Series {
    older: Vec<Point>,
    /// Each older point stands for `2^doublings` samples.
    doublings: u32,
    /// How many more samples the last older point has room for.
    room: u64,
    recent: VecDeque<Point>,
}

impl Series {
    pub(super) fn is_sound(&self, calls: u64) -> bool {
        let points = || self.older.iter().chain(&self.recent);
        self.older.len() <= OLDER
            && self.recent.len() <= RECENT
            && self.doublings < 56
            && points()
                .is_sorted_by(|a, b| a.call < b.call && a.at_ns <= b.at_ns && a.rises <= b.rises)
            && points().all(|it| it.rises <= it.call && it.call <= calls && it.low <= it.high)
    }

    /// Adds the figure at call number `call`, which must be later than the one before.
    #[inline]
    pub(super) fn push(&mut self, call: u64, at_ns: u64, bytes: u64) {
        let rises = self
            .recent
            .back()
            .map_or(0, |last| last.rises + if bytes > last.low { call - last.call } else { 0 });
        if self.recent.len() == RECENT
            && let Some(oldest) = self.recent.pop_front()
        {
            self.retire(oldest);
        }
        self.recent.push_back(Point { call, at_ns, rises, low: bytes, high: bytes });
    }

    #[inline]
    fn retire(&mut self, point: Point) {
        if let Some(last) = self.older.last_mut().filter(|_| self.room > 0) {
            *last = last.merged(point);
            self.room -= 1;
            return;
        }
        if self.older.len() == OLDER {
            self.older = self.older.chunks_exact(2).map(|pair| pair[0].merged(pair[1])).collect();
            self.doublings += 1;
        }
        self.older.push(point);
        self.room = (1 << self.doublings) - 1;
    }

    /// How many calls, at the least, began after `at_ns`.
    pub(super) fn calls_after(&self, at_ns: u64) -> u64 {
        let first = self.older.iter().chain(&self.recent).find(|point| point.at_ns > at_ns);
        first.zip(self.recent.back()).map_or(0, |(first, last)| last.call - first.call + 1)
    }

    /// How the floor has been rising up to now, if it has by `min_bytes` or more.
    pub(super) fn growth(&self, min_bytes: u64) -> Option<Growth> {
        let points: Vec<_> = self.older.iter().chain(&self.recent).copied().collect();
        Growth::of(&points, min_bytes)
    }
}
