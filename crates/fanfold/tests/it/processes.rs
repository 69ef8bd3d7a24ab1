//! Finding the processes that a test's own run started.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::rig::Rig;

/// A `sleep` that outlasts any wait in a test, with a length that no other process has.
pub fn marked_sleep() -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    format!("sleep 200.{:07}{:03}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub command: String,
}

/// Every process that has not ended.
pub fn processes(rig: &Rig) -> Vec<Process> {
    let mut ps = rig.program("ps");
    ps.args(["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]);
    let parse = |line: &str| {
        let [id, parent, state, command @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let process = Process { id: id.parse().ok()?, parent: parent.parse().ok()?, command: command.join(" ") };
        (!state.starts_with('Z')).then_some(process)
    };
    rig.start(ps).wait().expect_code(0).stdout.lines().filter_map(parse).collect()
}

/// The ids of those whose command line is exactly this.
pub fn running(rig: &Rig, command: &str) -> Vec<i32> {
    processes(rig).into_iter().filter(|process| process.command == command).map(|process| process.id).collect()
}
