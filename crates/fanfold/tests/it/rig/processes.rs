//! Finding the processes that a test's own run started.

use std::sync::atomic::{AtomicU32, Ordering};

use super::Rig;

/// A `sleep` that outlasts any wait in a test, with a length that no other process has.
pub fn marked_sleep() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    format!("sleep 200.{:07}{:03}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

/// The ids of those whose command line is exactly this.
pub fn running(rig: &Rig, command: &str) -> Vec<i32> {
    rig.processes().into_iter().filter(|process| process.command == command).map(|process| process.id).collect()
}
