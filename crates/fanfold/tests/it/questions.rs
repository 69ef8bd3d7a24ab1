//! `fanfold.ask()` and `fanfold answer`.

use fanfold_testkit::{Output, require, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, Terminal, assert_contains, column};

fn answer(rig: &Rig, words: &[&str]) -> Output {
    rig.run(&[&["answer", &rig.id()], words].concat())
}

#[test]
fn with_no_terminal_the_rest_is_done_and_the_run_pauses_until_it_is_answered() {
    let rig = Rig::new(
        "return Promise.all([
           fanfold.ask('Ship it?', { choices: ['ship', 'hold'], default: 'ship' }).then(choice => agent(choice)),
           fanfold.ask('How many?', { schema: { type: 'integer' }, label: 'count' }),
           agent('first').then(() => new Promise(done => setTimeout(done, 20))).then(() => agent('second')),
         ])",
    );
    let paused = rig.launch(&[]);
    let report = paused.says(&format!("fanfold answer {} c1 VALUE", rig.id())).says("choices: ship, hold").report(4);
    assert_eq!(column(&report["questions"], "text"), ["Ship it?", "How many?"]);
    assert_eq!(rig.asked(), ["first", "second"]);

    answer(&rig, &["hold"]).expect_code(2).says("2 open questions");
    answer(&rig, &["c1", "maybe"]).expect_code(2).says("not one of: ship, hold");
    answer(&rig, &["c1", ""]).expect_code(2).says("empty");
    answer(&rig, &["count", "1.5"]).expect_code(2).says("does not fit");
    answer(&rig, &["count", "-3"]).expect_code(0).says("Ship it?");
    answer(&rig, &["count", "4"]).expect_code(2).says("not waiting");
    answer(&rig, &["Hold"]).expect_code(0).says("fanfold resume");
    assert_eq!(rig.resume(&[]).result(), json!(["hold", -3, "second"]));
    assert_eq!(rig.asked(), ["hold"]);

    assert_eq!(column(&rig.resume(&["--redo", "count"]).report(4)["questions"], "call"), ["c2"]);
    answer(&rig, &["7"]).expect_code(0);
    assert_eq!(rig.resume(&[]).result()[1], 7);
}

#[test]
fn a_question_that_pauses_the_run_at_once_is_printed_once() {
    let rig = Rig::new("await agent('first'); return fanfold.ask('Go ahead?')");
    for paused in [rig.launch(&[]), rig.resume(&[])] {
        assert_eq!(paused.expect_code(4).stderr.matches("Go ahead?").count(), 1);
    }
}

#[test]
fn a_live_run_is_answered_from_another_terminal() {
    let rig = Rig::new("return Promise.all([agent('slow'), fanfold.ask('Name?').then(name => agent(name))])");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&[]);
    wait_until(|| run.stderr().contains("question: c2 Name?"));
    answer(&rig, &["Ada"]).expect_code(0);
    rig.server.wait_for_request(2);
    gate.open();
    assert_eq!(run.wait().result(), json!(["slow", "Ada"]));
}

#[test]
fn neither_a_catch_nor_a_timer_swallows_the_pause() {
    let sleep = "const sleep = ms => new Promise(done => setTimeout(done, ms));";
    for body in [
        "try { return await fanfold.ask('Go?') } catch { return 'swallowed' } finally { log('finally') }",
        "return Promise.race([fanfold.ask('Go?'), sleep(1).then(() => agent('unasked'))])",
        "const late = sleep(3_600_000); await fanfold.now(); return Promise.race([fanfold.ask('Go?'), late])",
        "const late = sleep(200); await fanfold.now(); return Promise.race([fanfold.ask('Go?'), late])",
    ] {
        let rig = Rig::new(&format!("{sleep} {body}"));
        let report = rig.launch(&[]).report(4);
        assert_eq!((column(&report["questions"], "text"), &report["logs"]), (vec!["Go?".to_owned()], &json!([])));
        assert!(rig.asked().is_empty());
    }
}

#[test]
fn a_dry_run_takes_the_default_and_a_default_must_be_an_answer() {
    let rig = Rig::new(
        "const choices = ['a', 'b']
         const unfit = fanfold.ask('Q', { choices, default: 'c' }).catch(error => error.name)
         return Promise.all([fanfold.ask('Q', { choices, default: 'b' }), fanfold.ask('Q', { choices }), unfit])",
    );
    assert_eq!(rig.launch(&["--dry-run"]).result(), json!(["b", "a", "TypeError"]));
}

#[test]
fn a_terminal_is_asked_one_question_at_a_time() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new(
        "const work = agent('work').then(() => log('worked'))
         const asked = [fanfold.ask('Ship it?', { choices: ['ship', 'hold'], default: 'hold' }), fanfold.ask('Name?')]
         return (await Promise.all([...asked, fanfold.ask('Age?'), work])).join(' ')",
    );
    let gate = rig.hold(|_| true);
    let terminal = Terminal::run(&rig, "100", "");
    terminal.screen(|screen| screen.contains("Answer [hold]:"));
    terminal.tmux(&["send-keys", "may"]);
    gate.open();
    wait_until(|| rig.events().iter().any(|event| event["type"] == "log"));
    terminal.tmux(&["send-keys", "be", "Enter"]);
    assert_contains(&terminal.screen(|screen| screen.matches("Answer [hold]:").count() == 2), "[hold]: maybe\n");
    terminal.tmux(&["send-keys", "Enter"]);
    terminal.screen(|screen| screen.contains("Name?"));
    answer(&rig, &["c3", "Ada"]).expect_code(0);
    terminal.screen(|screen| screen.contains("Age?"));
    terminal.tmux(&["send-keys", "36", "Enter"]);
    let screen = terminal.ended();
    assert!(screen.contains("log: worked") && screen.contains("hold Ada 36") && screen.ends_with("exit 0"), "{screen}");
}

#[test]
fn ending_the_input_leaves_the_question_open() {
    if !require("tmux") {
        return;
    }
    let rig = Rig::new("return fanfold.ask('Ship it?', { default: 'yes' })");
    let terminal = Terminal::run(&rig, "100", "");
    terminal.screen(|screen| screen.contains("Answer [yes]:"));
    terminal.tmux(&["send-keys", "C-d"]);
    assert!(terminal.ended().ends_with("exit 4"));
}

#[test]
fn consent_does_not_carry_over_to_work_that_was_done_since() {
    let rig = Rig::new("await agent('draft one'); return await fanfold.ask('Publish it?') && agent('publish')");
    rig.launch(&[]).expect_code(4);
    answer(&rig, &["yes"]).expect_code(0);
    rig.edit_flow("draft one", "draft two");
    assert_eq!(column(&rig.resume(&[]).report(4)["questions"], "text"), ["Publish it?"]);
    assert_eq!(column(&rig.resume(&[]).report(4)["questions"], "text"), ["Publish it?"]);
    answer(&rig, &["yes"]).expect_code(0);
    assert_eq!(rig.resume(&[]).result(), "publish");
}

#[test]
fn an_answer_stands_when_an_earlier_call_fails_again_and_not_when_it_succeeds() {
    let rig = Rig::new("return [await agent('broken'), await fanfold.ask('Go on?')]");
    rig.reject("broken");
    rig.launch(&[]).expect_code(4);
    answer(&rig, &["yes"]).expect_code(0);
    assert_eq!(rig.resume(&[]).report(3)["result"], json!([null, "yes"]));

    rig.heal();
    assert_eq!(column(&rig.resume(&[]).report(4)["questions"], "text"), ["Go on?"]);
}
