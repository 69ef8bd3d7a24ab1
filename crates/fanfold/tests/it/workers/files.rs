//! The workspace on its way to a worker, and changes on their way back.

use fanfold_testkit::{Nats, Response, wait_until};
use serde_json::json;

use super::Team;
use crate::rig::{Expect, assert_contains};

#[test]
fn a_worker_has_the_history_and_uncommitted_changes_but_nothing_ignored_or_denied() {
    let script = "return (await fanfold.sh('git log --format=%s; git status --short; git remote -v; ls -A', { pool: 'default' })).stdout";
    let Some(team) = Team::new(script) else { return };
    team.write(".gitignore", "*.key\n");
    team.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./private/**)"]}}"#);
    team.git(&["add", "--all"]);
    team.git(&["commit", "--message=Ignore keys"]);
    team.git(&["remote", "add", "origin", "https://ann:made-up@example.invalid/repository"]);
    team.write(team.home().join(".gitconfig"), "[core]\nexcludesFile = ~/ignored\n");
    team.write(team.home().join("ignored"), "*.mine\n");
    for name in ["a.key", "a.mine", ".env", "private/plan", "new.txt"] {
        team.write(name, "made-up");
    }
    team.write(".gitignore", "*.key\n*.log\n");
    let _worker = team.hire(&[]);
    assert_eq!(
        team.launch(&[]).result(),
        "Ignore keys\nBegin\n M .gitignore\n?? new.txt\n.claude\n.git\n.gitignore\nflow.js\nnew.txt\n"
    );
    assert_eq!(team.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");
}

#[test]
fn each_call_sees_the_work_before_it_and_everything_is_cleaned_up() {
    let Some(team) = Team::new(
        r"await agent('write\nWrite a.txt apple')
        await fanfold.sh('tr a-z A-Z < a.txt > b.txt; rm a.txt; head -c 3000000 /dev/urandom > big; cksum big > sum')
        await fanfold.write('c.txt', 'cherry')
        return [await fanfold.read('b.txt'), await agent('read\nBash cat c.txt; cksum big | cmp - sum\nReport')]",
    ) else {
        return;
    };
    let workers = [team.hire(&[]), team.hire(&[])];
    assert_eq!(team.launch(&[]).result(), json!(["APPLE", "cherry"]));
    assert!(!team.workspace().join("a.txt").exists());

    let [queue] = &team.nats[0].streams()[..] else { panic!("only the queue should be left") };
    assert_eq!(queue["state"]["messages"], 0);
    assert!(!team.fanfold_home().join("runs").join(team.id()).join("workers").exists());
    for worker in &workers {
        let own = worker.machine.fanfold_home().join("workers").read_dir().unwrap().next().unwrap().unwrap();
        wait_until(|| own.path().read_dir().unwrap().count() == 0);
    }
}

#[test]
fn full_paths_mean_the_same_on_both_sides() {
    let Some(team) = Team::new("") else { return };
    let folder = team.workspace().display().to_string();
    team.flow(&format!(r"return await agent('work\nWrite {folder}/a.txt apple\nBash pwd\nReport')"));
    let _worker = team.hire(&[]);
    assert_eq!((team.launch(&[]).result(), &*team.read("a.txt")), (json!(folder), "apple"));
}

#[test]
fn changes_to_different_lines_merge_and_one_to_the_same_line_is_a_conflict() {
    let Some(team) = Team::new(
        r"return await Promise.all([agent('top\nEdit f one ONE'), agent('bottom\nEdit f five FIVE\nWrite g late')])",
    ) else {
        return;
    };
    team.write("f", "one\ntwo\nthree\nfour\nfive\n");
    let (gate, _worker, run) = (team.hold(|request| request.turn() == 1), team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(2);
    team.write("f", "one\ntwo\nthree\nfour\nfive, said the user\n");
    gate.open();

    let report = run.wait().report(3);
    assert_eq!((&report["result"], &report["failures"][0]["cause"]), (&json!(["top", null]), &json!("conflict")));
    assert_eq!(team.read("f"), "ONE\ntwo\nthree\nfour\nfive, said the user\n");
    assert!(!team.workspace().join("g").exists());
    let patch = team.fanfold_home().join("runs").join(team.id()).join("conflicts/c2-1.patch");
    assert_contains(report["failures"][0]["message"].as_str().unwrap(), patch.to_str().unwrap());
    assert_contains(&team.read(patch), "+FIVE");

    assert_eq!(team.resume(&[]).result(), json!(["top", "bottom"]));
    assert_contains(&team.sent()[0].tool_results()[0].text, "may or may not");
}

#[test]
fn an_isolated_agents_work_lands_on_its_branch() {
    let Some(team) = Team::new(r"await agent('work\nWrite a.txt apple', { isolation: 'worktree' })") else { return };
    let _worker = team.hire(&[]);
    team.launch(&[]).expect_code(0);
    let branch = team.git(&["for-each-ref", "--format=%(refname)", "refs/heads/fanfold"]);
    assert_eq!(team.git(&["show", &format!("{}:a.txt", branch.trim())]), "apple");
    assert!(!team.workspace().join("a.txt").exists());
}

#[test]
fn ignored_files_that_the_run_wrote_travel_in_later_legs_too_unless_the_user_has_changed_them() {
    let Some(team) = Team::new(
        r"await fanfold.write('./out/plan', 'p')
        await agent('write\nWrite out/notes n\nWrite out/login blank')
        await fanfold.ask('Go on?')
        return (await fanfold.sh('ls out')).stdout",
    ) else {
        return;
    };
    team.write(".gitignore", "out\n");
    team.write("out/private", "made-up");
    let _worker = team.hire(&[]);
    team.launch(&[]).expect_code(4);
    team.write("out/login", "made-up");
    team.edit_flow("await fanfold.ask('Go on?')", "");
    assert_eq!(team.resume(&[]).result(), "notes\nplan\n");
}

#[test]
fn a_session_and_a_shared_worktree_go_on_from_worker_to_worker() {
    let Some(team) = Team::new(
        r"const tree = await fanfold.worktree()
        const session = await fanfold.session({ workspace: tree })
        await session.send('first\nWrite a.txt apple')
        await session.send('second', { pool: 'other' })
        await fanfold.sh('cat a.txt a.txt > b.txt', { workspace: tree, pool: 'other' })
        return (await tree.merge()).files",
    ) else {
        return;
    };
    let [_first, other] = [team.hire(&[]), team.hire(&["--pool", "other"])];
    assert_eq!(team.launch(&[]).result(), json!(["a.txt", "b.txt"]));
    assert_eq!((&*team.read("b.txt"), other.count("begun")), ("appleapple", 2));
    let last = team.sent().pop().unwrap();
    ["apple", "second"].into_iter().for_each(|text| assert_contains(last.body(), text));
}

#[test]
fn a_prompt_and_a_reply_larger_than_a_message_go_through_the_object_store() {
    let script = "return (await agent('work\\n' + 'word '.repeat(20_000), { tools: [] })).length";
    let Some(team) = Team::on(script, || vec![Nats::with_config("max_payload: 64KB")]) else { return };
    team.model(|request| Response::text(request.prompt().trim()).output_tokens(1));
    let _worker = team.hire(&[]);
    assert_eq!(team.launch(&[]).result(), 100_004);
    team.flow("await fanfold.sh('head -c 400000 /dev/urandom > big'); return (await fanfold.sh('wc -c < big')).stdout");
    assert_eq!(team.launch(&[]).result(), "400000\n");
}
