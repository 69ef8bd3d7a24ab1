//! Keeping a run's script as a workflow.

use std::{fs, os::unix::fs::symlink};

use crate::rig::{Expect, Rig, assert_contains};

#[test]
fn a_saved_script_runs_under_its_new_name_alone_and_is_never_overwritten() {
    let rig = Rig::new("return args");
    rig.launch(&[]).expect_code(0);
    let (id, source) = (rig.id(), rig.read("flow.js"));
    rig.flow("return 'edited'");
    assert_eq!(rig.run(&["show", "--script"]).stdout, source);
    rig.run(&["save", &id, "mine"]).expect_code(0);
    assert_eq!(rig.read(".fanfold/workflows/mine.js"), source.replace("'flow'", "\"mine\""));
    rig.run(&["save", "mine", "copy", "--user"]).expect_code(0).says("~/.fanfold/workflows/copy.js");
    for name in ["mine", "copy"] {
        assert_eq!(rig.run(&["run", name, "other", "--json"]).result(), "other");
    }
    rig.run(&["save", &id, "mine"]).expect_code(2).says("already saved");
    rig.run(&["save", &id, "mine", "--user"]).expect_code(2).says("already saved");
    rig.run(&["save", &id, "../up"]).expect_code(2).says("cannot be a workflow's name");
}

#[test]
fn a_bundled_workflow_is_copied_under_either_of_its_names() {
    let rig = Rig::new("");
    rig.run(&["save", "fanfold:sweep", "my-sweep"]).expect_code(0);
    assert_contains(&rig.read(".fanfold/workflows/my-sweep.js"), "name: \"my-sweep\"");
    rig.run(&["run", "my-sweep", "leaks", "--dry-run"]).says("Running my-sweep");
    rig.run(&["save", "fanfold:sweap", "other"]).expect_code(2).says("sweep");

    // A copy with the same name takes the original's place.
    rig.run(&["save", "audit", "audit"]).expect_code(0);
    rig.write(".fanfold/workflows/audit.js", rig.read(".fanfold/workflows/audit.js").replace("'sonnet'", "'haiku'"));
    let models = |name| rig.run(&["check", name]).expect_code(0).stdout;
    assert!(models("audit").contains("haiku") && !models("fanfold:audit").contains("haiku"));
    rig.run(&["save", "fanfold:audit", "audit"]).expect_code(2).says("already saved");
}

#[test]
fn no_link_is_followed_out() {
    for (link, target) in [(".fanfold", ""), (".fanfold/workflows", ""), (".fanfold/workflows/mine.js", "new.js")] {
        let rig = Rig::new("return 1");
        rig.launch(&[]).expect_code(0);
        let (link, outside) = (rig.workspace().join(link), rig.root().join("outside"));
        fs::create_dir(&outside).and(fs::create_dir_all(link.parent().unwrap())).unwrap();
        symlink(outside.join(target), link).unwrap();
        rig.run(&["save", &rig.id(), "mine"]).expect_code(2);
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
