//! `files` holds for tools, commands and steps, and keeps calls that want the same files apart.

use fanfold_testkit::Sealed;
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains, column,
    repository::{has_overlays, owner, status},
    title,
};

#[test]
fn a_write_outside_the_claim_fails_by_tool_and_by_shell() {
    let turns = ["Write other.txt x", "Edit link before x", "Bash echo x > other.txt", "Write src/a.txt after"];
    let full: fn(Sealed) -> Sealed = |sealed| sealed;
    for (machine, flags) in [(full, &[][..]), (full, &["--no-sandbox"]), (Sealed::without_bubblewrap, &[])] {
        let rig = owner("['src/**', 'link']", &turns).adjusted(machine);
        std::os::unix::fs::symlink("other.txt", rig.workspace().join("link")).unwrap();
        let report = rig.launch(flags).report(0);
        assert_eq!(column(&report["denials"], "tool"), ["Write", "Edit", "Bash"]);
        for reason in column(&report["denials"], "reason") {
            assert_contains(&reason, "may change only src/**, link, and not other.txt");
        }
        let last = rig.sent().pop().unwrap();
        assert_eq!(Vec::from_iter(last.all_tool_results().iter().map(|it| it.is_error)), [true, true, true, false]);
        assert_eq!(status(&rig), [" M src/a.txt", "?? link"]);
    }
}

#[test]
fn a_command_changes_what_is_claimed_as_it_would_anywhere() {
    if !has_overlays() {
        return;
    }
    let rig = owner(
        "['src']",
        &[
            "Bash sed -i s/before/after/ src/a.txt && chmod +x src/a.txt && touch other.txt && ln -s a.txt src/link",
            "Bash mv src/old src/new && mkdir src/empty",
            "Bash rm -r src/new && mkdir src/new && echo again > src/new/b.txt",
            "Bash mkdir out && cp src/a.txt out/run && test -x out/run -a -d src/empty && cat out/run src/link",
        ],
    );
    let report = rig.launch(&[]).report(0);
    assert_eq!(report["denials"], json!([]));
    assert_eq!(
        report["result"],
        "after\nafter\n[Not saved in the workspace, and seen only by this call's commands: out]"
    );
    assert_eq!(
        status(&rig),
        [" M src/a.txt", " D src/old/b.txt", " D src/old/c.md", "?? src/link", "?? src/new/b.txt"]
    );
    assert!(!rig.workspace().join("src/old").exists());
}

#[test]
fn a_command_that_strays_keeps_its_own_writes_and_loses_no_file() {
    if !has_overlays() {
        return;
    }
    let turns = [
        "Bash mv src/a.txt moved.txt",
        "Bash rm -r src/old",
        "Bash echo after | tee src/a.txt other.txt",
        "Bash echo {} > .mcp.json",
    ];
    let rig = owner("['src/**/*.txt', '*.json']", &turns);
    let reasons = column(&rig.launch(&[]).report(0)["denials"], "reason");
    assert_eq!(reasons.len(), 4);
    for (reason, named) in reasons.iter().zip(["moved.txt", "src/old/c.md", "other.txt", ".mcp.json is protected"]) {
        assert_contains(reason, named);
    }
    assert_eq!(status(&rig), [" M src/a.txt"]);
}

#[test]
fn steps_and_sessions_take_files_too() {
    if !has_overlays() {
        return;
    }
    let rig = Rig::in_repository(
        r"await fanfold.sh('echo x > a.txt', { files: ['a.txt'] })
          const chat = fanfold.session({ files: ['b.txt'] })
          await chat.send('first\nWrite c.txt x')
          return fanfold.sh('echo x > d.txt', { files: ['a.txt'] }).catch(error => error.cause)",
    );
    let report = rig.launch(&[]).report(3);
    assert_eq!(report["result"], "denied");
    assert_eq!(column(&report["denials"], "tool"), ["Write", "Bash"]);
    assert_eq!(status(&rig), ["?? a.txt"]);
}

#[test]
fn a_call_waits_for_overlapping_files_without_holding_a_slot() {
    let rig = Rig::new(
        "const own = (name, glob) => agent(name, { files: [glob] })
         return Promise.all([own('first', 'src/**'), own('second', '**/*.rs'), own('third', 'docs/*.md').then(() => agent('then'))])",
    );
    let gate = rig.hold(|request| title(request) == "first");
    let running = rig.begin(&["--concurrency", "2"]);
    fanfold_testkit::wait_until(|| rig.server.requests().len() >= 3);
    let mut asked = rig.asked();
    asked.sort();
    assert_eq!(asked, ["first", "then", "third"]);
    let blocked: Vec<_> = rig.events().into_iter().filter(|event| event["type"] == "blocked").collect();
    assert_eq!(column(&json!(blocked), "call"), ["c2"]);
    gate.open();
    assert_eq!(running.wait().result(), json!(["first", "second", "then"]));
}

#[test]
fn a_claim_that_leaves_the_workspace_is_refused_before_spending() {
    let rig = Rig::new("await agent('work', { files: ['../elsewhere/**'] })");
    assert_contains(rig.launch(&[]).report(1)["error"].as_str().unwrap(), "must be relative to the workspace");
    assert!(rig.sent().is_empty());
}
