//! Whether a run is still going. A killed one leaves no record that says so.

use std::time::{Duration, Instant};

use super::process::Presence;

/// A live process writes a sample every second, so this is three that have not come.
const SILENCE: Duration = Duration::from_secs(3);

/// How a run stands. A duration is the time since its file last changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The first look at the file is under way.
    Reading,
    /// There is no file yet.
    Waiting,
    Running,
    /// Its process exists and writes nothing: it is stopped, or cannot write.
    Stalled(Duration),
    /// It writes nothing, and its process cannot be seen.
    Silent(Duration),
    /// It has been silent for longer than the timeout.
    PresumedDead(Duration),
    /// It ended in a panic or by a signal, or its process is gone and the recording has no end.
    Died,
    Ended,
}

impl Status {
    pub fn is_over(self) -> bool {
        matches!(self, Self::PresumedDead(_) | Self::Died | Self::Ended)
    }
}

/// Judges a run that has no end by its silences.
pub struct Vigil {
    timeout: Duration,
    heard_at: Instant,
    /// How old the file was when first seen, until it changes.
    age: Duration,
    was_not_found: bool,
    /// Whether it wrote after its process was not found, so that this means nothing.
    is_out_of_sight: bool,
}

impl Vigil {
    pub fn new(timeout: Duration, now: Instant, age: Duration) -> Self {
        Self { timeout, heard_at: now, age, was_not_found: false, is_out_of_sight: false }
    }

    /// `presence` is from before the file was read, so that a dead run's last lines are in.
    pub fn judge(&mut self, now: Instant, presence: Presence, has_written: bool) -> Status {
        if has_written {
            (self.heard_at, self.age) = (now, Duration::ZERO);
            self.is_out_of_sight |= self.was_not_found;
        }
        self.was_not_found = presence == Presence::NotFound;

        let watched = now - self.heard_at;
        let silence = self.age + watched;
        // The file's age is by another machine's clock, perhaps, so that alone ends no run.
        let is_sure = watched >= SILENCE;
        match presence {
            Presence::Exited => Status::Died,
            _ if silence < SILENCE => Status::Running,
            Presence::Alive => Status::Stalled(silence),
            Presence::NotFound if is_sure && !self.is_out_of_sight => Status::Died,
            _ if is_sure && silence >= self.timeout => Status::PresumedDead(silence),
            _ => Status::Silent(silence),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Presence::{Alive, Exited, NotFound, Unknown};
    use super::Status::{Died, PresumedDead, Running, Silent, Stalled};
    use super::*;

    const fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// Each look is its second, what was seen, whether the file grew, and the status to expect.
    #[track_caller]
    fn assert_story(age: u64, looks: &[(u64, Presence, bool, Status)]) {
        let start = Instant::now();
        let mut vigil = Vigil::new(secs(60), start, secs(age));
        for &(second, presence, has_written, expected) in looks {
            let status = vigil.judge(start + secs(second), presence, has_written);
            assert_eq!(status, expected, "at {second} s");
        }
    }

    #[test]
    fn a_process_that_is_seen_is_never_given_up_on_and_its_death_is_known_at_once() {
        assert_story(0, &[(1, Alive, true, Running), (2, Exited, true, Died)]);
        assert_story(0, &[(900, Alive, false, Stalled(secs(900)))]);
    }

    #[test]
    fn a_run_on_another_host_is_presumed_dead_until_it_writes_again() {
        let looks = [
            (2, Unknown, false, Running),
            (59, Unknown, false, Silent(secs(59))),
            (60, Unknown, false, PresumedDead(secs(60))),
            (61, Unknown, true, Running),
        ];
        assert_story(0, &looks);
    }

    #[test]
    fn a_clock_that_is_ten_minutes_off_ends_no_run() {
        assert_story(600, &[(0, NotFound, false, Silent(secs(600))), (1, NotFound, true, Running)]);
        assert_story(600, &[(3, Unknown, false, PresumedDead(secs(603)))]);
    }

    #[test]
    fn a_missing_process_is_dead_unless_it_has_written_while_missing() {
        assert_story(0, &[(1, NotFound, true, Running), (4, NotFound, false, Died)]);
        let in_a_container = [
            (1, NotFound, true, Running),
            (2, NotFound, true, Running),
            (9, NotFound, false, Silent(secs(7))),
        ];
        assert_story(0, &in_a_container);
    }
}
