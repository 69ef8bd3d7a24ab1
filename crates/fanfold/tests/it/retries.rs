//! A failed call runs again on resume, unless the script has already made it good.

use fanfold_testkit::Request;
use serde_json::json;

use crate::rig::{Expect, Rig, column, rejection};

#[test]
fn a_failed_call_goes_on_from_its_last_good_turn() {
    let rig = Rig::new(r"return await agent('work\nWrite a.txt x\nRead a.txt')");
    rig.when(|request| request.turn() == 3, rejection());
    rig.launch(&[]).expect_code(3);
    rig.heal();
    assert_eq!(rig.resume(&[]).result(), "work");
    assert_eq!(rig.sent().iter().map(Request::turn).collect::<Vec<_>>(), [3]);
}

/// The wrapper's first two tries fail.
fn wrapper(prompt: &str) -> Rig {
    let rig = Rig::new(&format!(
        "for (let tries = 0; tries < 3; tries++) {{ if (await agent({prompt})) return await agent('after') }}"
    ));
    rig.when(|request| request.number() <= 2, rejection());
    let report = rig.launch(&[]).says("recovered").report(0);
    assert_eq!((&report["status"], &report["result"]), (&json!("completed"), &json!("after")));
    assert_eq!(column(&report["failures"], "recoveredBy"), ["c3", "c3"]);
    rig
}

#[test]
fn a_wrapper_that_repeats_its_prompt_completes_and_then_asks_only_once() {
    let rig = wrapper("'work'");
    let report = rig.resume(&[]).report(0);
    assert!(rig.sent().is_empty());
    assert_eq!((&report["failures"], &report["agents"]["total"]), (&json!([]), &json!(2)));
}

#[test]
fn a_wrapper_that_adds_a_note_completes_and_replays_as_it_was() {
    for prompt in ["'work' + (tries ? ` (try ${tries})` : '')", "(tries ? `Try ${tries}: ` : '') + 'work'"] {
        let rig = wrapper(prompt);
        let report = rig.resume(&[]).report(0);
        assert!(rig.sent().is_empty());
        assert_eq!(column(&report["failures"], "recoveredBy"), ["c3", "c3"]);
    }
}

#[test]
fn a_lost_one_of_three_identical_voters_is_not_taken_for_a_retry() {
    for lost in 1..=3 {
        let rig = Rig::new("return [await agent('vote'), await agent('vote'), await agent('vote')]");
        rig.when(move |request| request.number() == lost, rejection());
        assert_eq!(column(&rig.launch(&[]).report(3)["failures"], "recoveredBy"), ["null"]);
        assert_eq!(rig.resume(&[]).result(), json!(["vote", "vote", "vote"]));
        assert_eq!(rig.sent().len(), 1);
    }
}

#[test]
fn a_later_call_that_quotes_the_answer_is_not_taken_for_a_retry() {
    for body in [
        "const seen = []
         for (let round = 0; round < 3; round++) seen.push(...[await agent(`Known: ${seen}.`)].filter(Boolean))",
        "const draft = await agent('Write it.'); await agent(`Write it. Review this draft: ${draft}`)",
    ] {
        let rig = Rig::new(body);
        rig.when(|request| request.number() == 1, rejection());
        rig.launch(&[]).expect_code(3);
        rig.resume(&[]).expect_code(0);
        assert!(!rig.sent().is_empty(), "what was lost is made good");
    }
}

#[test]
fn a_real_retry_is_recovered_beside_a_look_alike() {
    let rig = Rig::new(
        "const draft = await agent('Write it.'); await agent(`Write it. Review this draft: ${draft}`)
         return await agent('Check.') ?? await agent('Check. Be brief.')",
    );
    rig.when(|request| ["Write it.", "Check."].contains(&request.prompt()), rejection());
    assert_eq!(column(&rig.launch(&[]).report(3)["failures"], "recoveredBy"), ["null", "c4"]);
}
