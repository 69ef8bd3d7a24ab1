//! Waiting, with a limit.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long anything is waited for, so that a broken test fails and does not hang. Generous, for loaded machines.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Blocks until `condition` holds, and panics after a minute. It polls, so keep it for what announces no change, such
/// as files and processes.
#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "the condition did not hold within {PATIENCE:?}");
}

pub(crate) fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}
