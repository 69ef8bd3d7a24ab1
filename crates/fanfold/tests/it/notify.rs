//! `--notify`.

use fanfold_testkit::{require, wait_until};
use serde_json::json;

use crate::rig::{BINARY, Expect, Rig, assert_contains, column, json_lines};

fn told(rig: &Rig) -> Vec<String> {
    let text = std::fs::read_to_string(rig.workspace().join("told")).unwrap_or_default();
    column(&json_lines(&text[..text.rfind('\n').unwrap_or(0)]).into(), "status")
}

#[test]
fn the_command_gets_each_ending_and_stays_out_of_the_output_and_the_journal() {
    let rig = Rig::new("return await fanfold.ask('Ship?')");
    let output = rig.launch(&["--notify", "cat >> told; echo made-up-secret $FANFOLD_STATUS; exit 7"]);
    let report = output.says("made-up-secret paused").says("ended with exit status: 7").report(4);
    assert_eq!(json_lines(&rig.read("told")), [report]);
    rig.run(&["answer", &rig.id(), "yes"]).expect_code(0);
    assert_eq!(rig.resume(&[]).result(), json!("yes"));
    assert_eq!(told(&rig), ["paused", "completed"]);
    assert!(!json!(rig.events()).to_string().contains("made-up-secret"));
}

#[test]
fn a_detached_runs_command_can_answer_and_resume_it() {
    let rig = Rig::new("return await fanfold.ask('Ship?')");
    let command = format!("cat >> told; '{BINARY}' answer $FANFOLD_RUN yes && '{BINARY}' resume $FANFOLD_RUN");
    rig.launch(&["--detach", "--notify", &command]).expect_code(0);
    wait_until(|| told(&rig) == ["paused", "completed"]);
}

#[test]
fn a_question_is_told_while_other_work_goes_on() {
    let rig = Rig::new("return await Promise.all([fanfold.ask('Ship?'), agent('slow')])");
    let gate = rig.hold(|_| true);
    let series = rig.begin(&["--notify", "cat >> told", "--every", "1h", "--count", "1"]);
    wait_until(|| told(&rig) == ["running"]);
    gate.open();
    series.wait().expect_code(4);
    assert_eq!(told(&rig), ["running", "paused"]);
}

#[test]
fn agents_cannot_rewrite_its_script_and_one_that_has_changed_is_not_run() {
    let rig = Rig::new("await agent('work\\nWrite tell.sh true')\nawait fanfold.write('tell.sh', 'true')");
    rig.write("tell.sh", "cat >> told");
    rig.launch(&["--notify", "sh tell.sh"]).expect_code(1);
    assert_eq!((told(&rig), rig.read("tell.sh")), (vec!["failed".into()], "cat >> told".into()));

    rig.write("tell.sh", "cat >> told # as another run left it");
    rig.resume(&[]).says("tell.sh has changed");
    assert_eq!(told(&rig), ["failed"]);
}

#[test]
fn it_takes_no_program_and_follows_no_link_from_where_agents_write() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(
        "await fanfold.sh(`mkdir -p bin; echo 'touch planted' > bin/cat; chmod +x bin/cat; ln -sf ~/outside linked`)",
    );
    // As with a virtual environment that has been activated.
    let path = format!("{}/bin:/usr/bin:/bin", rig.workspace().display());
    let rig = rig.adjusted(|sealed| sealed.with_env("PATH", path).with_program("bwrap"));
    rig.launch(&["--notify", "cat >> told"]).expect_code(0);
    assert_eq!(told(&rig), ["completed"]);
    rig.launch(&["--notify", "cat >> linked"]).expect_code(0).says("linked is a link");
    assert!(!rig.workspace().join("planted").exists() && !rig.home().join("outside").exists());
}

#[test]
fn each_run_of_a_detached_series_is_told_once() {
    let rig = Rig::new("return await fanfold.once('a', () => fanfold.ask('Ship?'))");
    rig.launch(&["--every", "1s", "--count", "2", "--detach", "--notify", "cat >> told"]).expect_code(0);
    wait_until(|| rig.run(&["series", "--json"]).report(0)[0]["live"] == false);
    assert_eq!(told(&rig), ["paused", "completed"]);
}

#[test]
fn a_series_that_fails_between_runs_is_told() {
    let rig = Rig::new("return await agent('work')");
    let gate = rig.hold(|_| true);
    let series = rig.begin(&["--every", "1s", "--notify", "cat >> told"]);
    rig.server.wait_for_request(1);
    rig.write("fanfold.toml", "model = ");
    gate.open();
    series.wait().expect_code(2);
    assert_eq!(told(&rig), ["completed", "failed"]);
    assert_contains(&column(&json_lines(&rig.read("told")).into(), "error")[1], "the series has ended");
}

#[test]
fn a_series_that_misses_its_goal_is_told() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::new("return 1");
    rig.launch(&["--every", "1s", "--count", "1", "--goal", "false", "--notify", "cat >> told"]).expect_code(1);
    assert_eq!(told(&rig), ["completed", "failed"]);
}

#[test]
fn a_detached_run_that_cannot_go_on_is_told_as_interrupted() {
    if !require("ps") {
        return;
    }
    let rig = Rig::new("return await agent('work')");
    let _gate = rig.hold(|_| true);
    rig.launch(&["--detach", "--notify", "cat >> told"]).expect_code(0);
    rig.server.wait_for_request(1);
    // The process that takes over finds a project that is not trusted.
    rig.write(".mcp.json", r#"{"mcpServers":{"lab":{"command":"true"}}}"#);
    let own = format!("__runner {}", rig.fanfold_home().join("runs").join(rig.id()).display());
    let runner = rig.processes().into_iter().find(|process| process.command.ends_with(&own)).unwrap();
    rig.program("sh").args(["-c", &format!("kill -KILL {}", runner.id)]).status().unwrap();
    wait_until(|| told(&rig) == ["interrupted"]);
}
