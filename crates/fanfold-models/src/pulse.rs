//! Signs of life from a reply that takes long, by which a view tells a thinking agent from a wedged one.

use std::time::Duration;

use fanfold_core::{Activity, Host};
use tokio::time::Instant;

/// Each sign is a write to the journal, and most replies are over before the first.
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
/// So that a healthy stream never looks close to a stall.
const PERIODS_A_STALL: u32 = 10;

pub struct Pulse<'a> {
    host: &'a dyn Host,
    period: Duration,
    told: Instant,
}

impl<'a> Pulse<'a> {
    /// `stall` is how long the model may stay silent.
    pub fn new(host: &'a dyn Host, stall: Duration) -> Self {
        Self { host, period: (stall / PERIODS_A_STALL).clamp(SHORTEST_PERIOD, LONGEST_PERIOD), told: Instant::now() }
    }

    /// More of the reply has come.
    pub fn beat(&mut self) {
        if self.told.elapsed() >= self.period {
            self.told = Instant::now();
            self.host.progress(Activity::Streaming);
        }
    }
}
