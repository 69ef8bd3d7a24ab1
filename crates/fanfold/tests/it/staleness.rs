//! A stale result is not reused, and a writer is not blindly repeated.

use fanfold_testkit::require;
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains};

/// A finished run, whose fixer's prompt has then been edited.
fn fixer_and_tester(fix: &str) -> Rig {
    let rig = Rig::in_repository(&format!(
        r"await agent('survey\nBash ls')
          await agent('fix\n{fix}', {{ label: 'fixer' }})
          const verdict = await agent('test\nBash cat code.txt\nReport')
          await agent('document\nRead notes.txt')
          return verdict"
    ));
    rig.write("notes.txt", "notes");
    assert_eq!(rig.launch(&[]).result(), "one");
    rig.edit_flow(fix, &fix.replace("one", "two"));
    rig
}

#[test]
fn editing_a_fixer_runs_the_tester_again_and_nothing_else() {
    if !require("bwrap") {
        return;
    }
    for fix in ["Write code.txt one", "Bash echo one > code.txt"] {
        let rig = fixer_and_tester(fix);
        assert_eq!(rig.plan(&[]), ["reused", "changed", "stale", "reused"]);
        assert_eq!(rig.resume(&[]).result(), "two");
        assert_eq!(rig.asked(), ["fix", "fix", "test", "test"]);
        assert_eq!(rig.plan(&[]), ["reused"; 4]);
    }
}

#[test]
fn keep_stale_accepts_the_testers_old_verdict() {
    let rig = fixer_and_tester("Write code.txt one");
    assert_eq!(rig.plan(&["--keep-stale"]), ["reused", "changed", "kept", "reused"]);
    assert_eq!(rig.resume(&["--keep-stale"]).result(), "one");
    assert_eq!(rig.asked(), ["fix", "fix"]);
}

#[test]
fn a_new_call_is_told_what_the_one_with_its_label_did() {
    let rig = fixer_and_tester("Write code.txt one");
    rig.resume(&[]).expect_code(0);
    assert_contains(rig.sent()[0].prompt(), "has already run here, and changed code.txt");
}

#[test]
fn after_an_edit_and_a_revert_the_first_writer_checks_its_work() {
    let rig = fixer_and_tester("Write code.txt one");
    rig.resume(&[]).expect_code(0);
    rig.edit_flow("code.txt two", "code.txt one");
    assert_eq!(rig.plan(&[])[..2], ["reused", "stale"]);
    rig.resume(&[]).expect_code(0);
    assert_contains(rig.sent()[0].last_user_text(), "A different version of this workflow has run since");
}

#[test]
fn a_stale_writer_continues_its_conversation_with_a_note() {
    let rig =
        Rig::new(r"await agent('design\nWrite plan.txt one'); await agent('build\nRead plan.txt\nWrite code.txt x')");
    rig.launch(&[]).expect_code(0);
    rig.edit_flow("plan.txt one", "plan.txt two");
    rig.resume(&[]).expect_code(0);

    let [_, _, builder] = rig.sent().try_into().unwrap();
    assert_eq!(builder.turn(), 4);
    assert_contains(builder.last_user_text(), "have since changed plan.txt");
}

#[test]
fn a_call_that_saw_a_command_fail_runs_again_once_the_user_has_changed_the_workspace() {
    let rig = Rig::in_repository(r"await agent('list\nBash ls'); return await agent('test\nBash cat fix.txt\nReport')");
    assert_ne!(rig.launch(&[]).result(), "mended");
    assert_eq!(rig.plan(&[]), ["reused", "reused"]);

    rig.write("fix.txt", "mended");
    assert_eq!(rig.plan(&[]), ["reused", "stale"]);
    assert_eq!(rig.resume(&[]).says("files in the workspace have changed").result(), "mended");
    assert_eq!(rig.asked(), ["test", "test"]);
}

#[test]
fn a_file_handed_over_in_tmp_makes_only_its_readers_stale() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(
        r"await agent(`plan\nBash echo ${args} > /tmp/plan.txt`)
          await agent('bystander\nBash ls')
          return [await agent('by tool\nRead /tmp/plan.txt\nReport'), await agent('by shell\nBash cat $TMPDIR/plan.txt\nReport')]",
    );
    rig.launch(&["first"]).expect_code(0);
    assert_eq!(rig.resume(&["--args", r#""second""#]).result(), json!(["1\tsecond", "second"]));
    assert!(!rig.asked().contains(&"bystander".to_owned()));
}
