//! Runs in a git repository, and what they leave in it.

use fanfold_testkit::require;
use serde_json::json;

use super::{Expect, Rig};

/// Overlays need bubblewrap 0.11 and a willing kernel. A read-only command gets one wherever they work.
pub fn has_overlays() -> bool {
    let probe = Rig::in_repository("return (await fanfold.sh('touch made', { readOnly: true })).code");
    require("bwrap") && probe.launch(&[]).result() == 0
}

/// One agent that owns `files` and takes these turns, in a repository with a few files.
pub fn owner(files: &str, turns: &[&str]) -> Rig {
    let prompt = json!(format!("work\n{}\nReport", turns.join("\n")));
    let rig = Rig::in_repository(&format!("return agent({prompt}, {{ files: {files} }})"));
    for file in ["src/a.txt", "src/old/b.txt", "src/old/c.md", "other.txt"] {
        rig.write(file, "before\n");
    }
    rig.write(".gitignore", "/out\n");
    rig.init_git();
    rig
}

pub fn status(rig: &Rig) -> Vec<String> {
    rig.git(&["status", "--short", "--ignored", "-uall"]).lines().map(String::from).collect()
}

pub fn commit(rig: &Rig) {
    rig.git(&["add", "--all"]);
    rig.git(&["commit", "-qm", "Files"]);
}

/// Those that runs have made.
pub fn branches(rig: &Rig) -> Vec<String> {
    rig.git(&["for-each-ref", "--format=%(refname:short)", "refs/heads/fanfold"]).lines().map(String::from).collect()
}
