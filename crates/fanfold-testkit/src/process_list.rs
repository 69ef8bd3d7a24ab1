//! The machine's processes, for finding those that a test's own run started.

use crate::{Running, Sealed};

#[derive(Clone, Debug)]
pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub command: String,
}

impl Sealed {
    /// Every process that has not ended.
    pub fn processes(&self) -> Vec<Process> {
        let mut ps = self.program("ps");
        ps.args(["-A", "-ww", "-o", "pid=,ppid=,stat=,args="]);
        self.start(ps).wait().expect_code(0).stdout.lines().filter_map(parse).collect()
    }

    /// The children of `ancestor`, their children, and so on.
    pub fn descendants(&self, ancestor: &Running) -> Vec<Process> {
        let (mut others, mut found) = (self.processes(), Vec::new());
        let mut parents = vec![ancestor.pid() as i32];
        while let Some(parent) = parents.pop() {
            for child in others.extract_if(.., |process| process.parent == parent) {
                parents.push(child.id);
                found.push(child);
            }
        }
        found
    }
}

fn parse(line: &str) -> Option<Process> {
    let [id, parent, state, command @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let process = Process { id: id.parse().ok()?, parent: parent.parse().ok()?, command: command.join(" ") };
    (!state.starts_with('Z')).then_some(process)
}
