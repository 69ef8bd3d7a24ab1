//! When one request is sent again, and when it is given up.

use std::time::Duration;

use crate::gate::Score;

const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Longer waits are the gate's business, since they concern every request.
const LONGEST_WAIT: Duration = Duration::from_secs(4);
/// A request that failed this often, each time after another had succeeded, is itself the trouble.
const STRIKES: u32 = 6;
/// The same is likely of a request that breaks this often, when the others that succeeded have run out.
const BREAKAGES: u32 = 10;
const STALLS: u32 = 6;
const DEFAULT_STALL: Duration = Duration::from_secs(180);
/// Keeps a script's `stallMs` from overflowing the clock.
const LONGEST_STALL: Duration = Duration::from_hours(24);

/// A shorter silence is over soon enough to learn more by trying again.
pub const TELLING_SILENCE: Duration = Duration::from_secs(60);

/// What kind of failure a request met.
#[derive(Clone, Copy, PartialEq)]
pub enum Setback {
    /// The provider turned away a request that was testing its capacity, or could not be reached at all.
    Blameless,
    Throttled,
    Broken,
}

/// One request's failures so far.
pub struct Tries {
    failures: u32,
    breakages: u32,
    strikes: u32,
    stalls: u32,
    stall: Duration,
    seen: Score,
    doubts_provider: bool,
}

impl Tries {
    pub fn new(stall: Option<Duration>, score: Score) -> Self {
        let stall = stall.filter(|stall| !stall.is_zero()).unwrap_or(DEFAULT_STALL).min(LONGEST_STALL);
        Self { failures: 0, breakages: 0, strikes: 0, stalls: 0, stall, seen: score, doubts_provider: false }
    }

    pub fn count(&self) -> u32 {
        self.failures + self.stalls
    }

    /// How long the next try may stay silent.
    pub fn stall_window(&self) -> Duration {
        self.stall * (1 << self.stalls)
    }

    /// Whether another sending would be dear, with nothing to say if the fault is the request's or the provider's.
    pub fn take_doubt(&mut self) -> bool {
        std::mem::take(&mut self.doubts_provider)
    }

    /// A probe was answered, so the failures before it were no sign of an outage that is still on.
    pub fn vouched(&mut self, score: Score) {
        self.seen.failed = score.failed;
    }

    /// Whether to try again.
    pub fn stalled(&mut self, score: Score) -> bool {
        self.doubts_provider = score.answered == self.seen.answered && self.stall_window() >= TELLING_SILENCE;
        self.seen.answered = score.answered;
        self.stalls += 1;
        self.stalls < STALLS
    }

    /// How long to wait before trying again, if that is worth doing. `score` includes this failure.
    pub fn failed(&mut self, setback: Setback, retry_after: Option<Duration>, score: Score) -> Option<Duration> {
        let others_succeeded = score.answered > self.seen.answered;
        let others_failed = score.failed > self.seen.failed + 1;
        self.seen = score;
        self.failures += 1;
        self.strikes += u32::from(others_succeeded && setback != Setback::Blameless);
        self.breakages += u32::from(setback == Setback::Broken);

        // One success nearby may have been the last before an outage, which others failing too would bear out.
        let singled_out = self.strikes > u32::from(others_failed);
        if self.strikes >= STRIKES || (self.breakages >= BREAKAGES && singled_out) {
            return None;
        }
        self.doubts_provider = self.breakages >= BREAKAGES;
        let back_off = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.failures - 1)).min(LONGEST_WAIT);
        let half = back_off / 2;
        Some(retry_after.unwrap_or_default().max(half) + half.mul_f64(fastrand::f64()))
    }
}
