//! The global `patterns`, with agents that answer by rule and in any order.

use std::collections::BTreeSet;

use fanfold_core::{Call, Cause, Failure, Outcome, Schema};
use fanfold_script::{Input, Request, Vm};
use serde_json::{Value, json};

use crate::driver::{Driver, META, Run, run, script};

/// `None` is a dead agent. Each call spends ten tokens, and `seed` picks the order in which they finish.
fn play(body: &str, budget: Option<u64>, seed: u64, mut model: impl FnMut(&Call) -> Option<Value>) -> Run {
    let (mut vm, mut rng) = (Vm::within(Default::default()), fastrand::Rng::with_seed(seed));
    let (mut requests, mut open, mut spent) = (Vec::new(), Vec::new(), 0);
    let mut input = Input::Start { script: script(body), args: None, budget };
    loop {
        let step = vm.step(input);
        for request in &step.requests {
            if let Request::Agent { handle, call } = request {
                let death = || Outcome::Failure(Failure::new(Cause::ApiError, "it died"));
                open.push((*handle, model(call).map_or_else(death, Outcome::Value)));
            }
        }
        requests.extend(step.requests);
        if let Some(end) = step.end {
            return Run { requests, end };
        }
        let (handle, outcome) = open.swap_remove(rng.usize(..open.len()));
        spent += 10;
        input = Input::Settle { handle, outcome, spent };
    }
}

fn filled(call: &Call) -> Option<Value> {
    Some(call.schema.as_deref().map_or(json!("ok"), Schema::fill))
}

fn label(call: &Call) -> &str {
    call.label.as_deref().unwrap_or_default()
}

fn dying(chosen: impl Fn(&str) -> bool) -> impl Fn(&Call) -> Option<Value> {
    move |call| filled(call).filter(|_| !chosen(label(call)))
}

fn degraded(run: &Run) -> bool {
    run.requests.iter().any(|request| matches!(request, Request::Swallowed { call: None, .. }))
}

fn sides(call: &Call) -> [u32; 2] {
    ["<A>\n", "<B>\n"].map(|tag| call.prompt.split(tag).nth(1).unwrap().lines().next().unwrap().parse().unwrap())
}

fn smaller_wins(call: &Call) -> Option<Value> {
    let [a, b] = sides(call);
    Some(json!({ "winner": if a < b { "A" } else { "B" } }))
}

fn ranking(items: &[u32], top: &str) -> String {
    format!(
        "const {{ ranking, rounds, dropped }} = await patterns.tournament({items:?}, {{ brief: 'Smaller', top: {top} }})
         return {{ ranking, rounds, dropped: dropped.map(loss => loss.item) }}"
    )
}

const EVERY_PATTERN: [&str; 10] = [
    "classify(['a', 'b', 'c'], { labels: { x: 'X' }, act: { x: item => agent(item, { label: item }) } })",
    "fanOut(['a', 'b', 'c', 'd', 'e'], { brief: 'Do', merge: 'Join', groupSize: 2 })",
    "verify(['a', 'b'], { rubric: 'True' })",
    "settle(['a', 'b', 'c'], { rubric: 'True', groupSize: 2 })",
    "generate({ brief: 'Name it', rubric: 'Short' })",
    "tournament([...'abcdefg'], { brief: 'Best' })",
    "tournament([...'abcdefg'], { brief: 'Best', top: 3 })",
    "untilDone({ brief: 'Find', angles: ['one', 'two'], goal: { condition: 'Done' } })",
    "waves([{ name: 'a', prompt: 'A', files: ['a'] }, { name: 'b', prompt: 'B', files: ['b'], after: ['a'] }])",
    "tally(['a', 'b', 'c'], item => fanfold.attempt(item, { label: item }))",
];

#[test]
fn every_pattern_names_its_losses_and_asks_the_same_in_any_order() {
    for pattern in EVERY_PATTERN {
        for deaths in [0, 1, 2, 3, 4] {
            let dies = |label: &str| label.bytes().map(u32::from).sum::<u32>() % 4 < deaths;
            let [first, second] =
                [1, 2].map(|seed| play(&format!("return patterns.{pattern}"), None, seed, dying(dies)));
            let asked = |run: &Run| -> BTreeSet<_> {
                run.calls().iter().map(|call| (label(call).to_owned(), call.prompt.clone())).collect()
            };
            assert_eq!((first.value(), asked(&first)), (second.value(), asked(&second)), "{pattern}");
            let whole = first.value()["dropped"] == json!([]);
            assert!(if deaths == 0 { whole } else { deaths < 4 || !whole }, "{pattern}: {}", first.value());
            assert_eq!(first.warnings(), [""; 0]);
        }
    }
}

#[test]
fn a_thousand_items_are_ranked_exactly() {
    let sorted: Vec<u32> = (0..1000).collect();
    let mut shuffled = sorted.clone();
    fastrand::Rng::with_seed(7).shuffle(&mut shuffled);
    for items in [&shuffled, &sorted] {
        let run = play(&ranking(items, "Infinity"), None, 1, smaller_wins);
        let (result, calls) = (run.value(), run.calls());
        assert_eq!(result["ranking"], json!(sorted));
        println!("{} comparisons in {} rounds", calls.len(), result["rounds"]);
        assert!(calls.len() <= 14_000 && result["rounds"].as_u64().unwrap() <= 40);
        let pivot_first = calls[..999].iter().filter(|call| sides(call)[0] == sides(calls[0])[0]).count();
        assert!((499..=500).contains(&pivot_first));
    }
}

#[test]
fn a_random_or_one_sided_judge_still_places_everyone() {
    let (items, mut rng) = (Vec::from_iter(0..1000), fastrand::Rng::with_seed(3));
    for random in [true, false] {
        let judge = |_: &Call| Some(json!({ "winner": if random && rng.bool() { "B" } else { "A" } }));
        let run = play(&ranking(&items, "Infinity"), None, 1, judge);
        let placed: BTreeSet<u32> = serde_json::from_value(run.value()["ranking"].take()).unwrap();
        assert!(placed.len() == 1000 && run.calls().len() <= 14_000 && run.value()["rounds"].as_u64().unwrap() <= 40);
    }
}

#[test]
fn an_item_that_kills_its_judges_is_the_only_one_dropped() {
    let items = Vec::from_iter(0..12);
    for (poison, top) in items.iter().flat_map(|&poison| [1, 3, 12].map(|top| (poison, top))) {
        let judge = |call: &Call| smaller_wins(call).filter(|_| !sides(call).contains(&poison));
        let result = play(&ranking(&items, &top.to_string()), None, 1, judge).value();
        let best: Vec<_> = items.iter().filter(|&&item| item != poison).take(top).collect();
        assert_eq!((&result["ranking"], &result["dropped"]), (&json!(best), &json!([poison])), "top {top}");
    }
}

#[test]
fn verdicts_follow_the_refuters_that_answered() {
    let body =
        "const checked = await patterns.verify(['lone', 'dead', 'tie', 'false', 'late'], { rubric: 'R', max: 4 })
        return ['confirmed', 'refuted', 'unverified'].map(outcome => checked[outcome].map(claim => claim.item))";
    let run = play(body, None, 1, |call| {
        let verdict = match label(call).trim_start_matches("verify ") {
            "lone 1/3" | "tie 1/3" | "false 1/3" => "holds",
            "tie 2/3" | "false 2/3" | "false 3/3" => "refuted",
            _ => return None,
        };
        Some(json!({ "verdict": verdict, "evidence": "seen" }))
    });
    assert_eq!(run.value(), json!([["lone"], ["false"], ["dead", "tie", "late"]]));
    assert!(degraded(&run));
}

#[test]
fn an_outvoted_refuter_is_still_heard() {
    let run = play("return (await patterns.verify(['a'], { rubric: 'R' })).confirmed[0].evidence", None, 1, |call| {
        let (verdict, evidence) =
            if label(call).ends_with("2/3") { ("refuted", "A guard.") } else { ("holds", "Seen.") };
        Some(json!({ "verdict": verdict, "evidence": evidence }))
    });
    assert_eq!(run.value(), "Seen.\nOutvoted: A guard.");
}

#[test]
fn a_merge_that_conflicts_is_a_failure() {
    let body =
        "return (await patterns.tally(['a'], () => ({ ok: false, conflicts: ['a'], message: 'No' }))).failed[0].cause";
    let run = run(body);
    assert_eq!((run.value(), degraded(&run)), (json!("conflict"), true));
}

#[test]
fn the_declarations_name_every_member_and_every_option_of_a_step() {
    let body = "const tree = await fanfold.worktree()
        const steps = [fanfold.sh('x', { x: 1 }), fanfold.ask('x', { x: 1 }), fanfold.worktree({ x: 1 }), tree.merge({ x: 1 })]
        const options = await Promise.all(steps.map(step => step.catch(error => error.message.split(' are ')[1].split(', '))))
        return [...[fanfold, patterns, patterns.roles, patterns.schema, budget].map(Object.keys), ...options].flat()";
    let names = play(body, None, 1, |_| Some(json!({ "id": "c1", "branch": "b" }))).value();
    for name in names.as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
        let forms =
            [format!(" {name}("), format!(" {name}<"), format!(" {name}:"), format!(" {name}?:"), format!("'{name}'")];
        assert!(forms.iter().any(|form| fanfold_script::DECLARATIONS.contains(form)), "{name}");
    }
}

#[test]
fn a_dead_merger_leaves_its_parts_as_they_were() {
    let body = "return (await patterns.merge(['a', 'b', 'c', 'd'], { brief: 'Join', groupSize: 2 })).text";
    assert_eq!(play(body, None, 1, dying(|label| label == "merge 1.2")).value(), "x\n\nc\n\nd");
    assert_eq!(play(body, None, 1, |_| None).value(), "a\n\nb\n\nc\n\nd");
}

#[test]
fn a_loop_runs_dry_or_says_why_not() {
    let body = "const { stopped, rounds } = await patterns.untilDone({ brief: 'Find', maxRounds: 6, cheaper: 'haiku' })
        return [stopped, rounds]";
    let endless = |call: &Call| Some(json!({ "items": [label(call)] }));
    let dry = play(body, None, 1, filled);
    assert_eq!((dry.value(), degraded(&dry)), (json!(["dry", 3]), false));
    for run in [play(body, None, 1, endless), play(body, None, 1, |_| None)] {
        assert_eq!((run.value(), degraded(&run)), (json!(["cap", 6]), true));
    }
    let thrifty = play(body, Some(45), 1, endless);
    let models: Vec<_> = thrifty.calls().iter().map(|call| call.model.as_deref().unwrap()).collect();
    assert_eq!((thrifty.value(), models), (json!(["budget", 4]), vec!["sonnet", "sonnet", "haiku", "haiku"]));
}

#[test]
fn each_retry_is_cheaper_and_the_last_escalates() {
    let body = "return patterns.retry('Task', { model: 'sonnet', maxTurns: 20, escalate: 'opus' })";
    let run = play(body, None, 1, dying(|label| label != "retry try 3"));
    let tries: Vec<_> = run.calls().iter().map(|call| json!([call.model, call.max_turns])).collect();
    assert_eq!(json!(tries), json!([["sonnet", 20], ["sonnet", 10], ["opus", 5]]));
    assert_eq!(run.value()["value"], "ok");

    let run = play("return patterns.retry('Task', { check: () => 'No', decide: () => 'abandon' })", None, 1, filled);
    assert_eq!((&run.value()["cause"], run.calls().len(), degraded(&run)), (&json!("rejected"), 1, true));
}

#[test]
fn a_tally_tells_failed_from_never_run() {
    let body = "return (await patterns.tally(['a', 'fail stalled', 'fail budget', 'b'], item => agent(item), { max: 3 })).summary";
    assert_eq!(run(body).value(), "1 succeeded, 1 failed, 2 never ran");
}

#[test]
fn a_child_has_its_own_phase_and_a_script_may_take_the_name() {
    let child = format!(
        "{META}\nphase('Child'); const done = patterns.merge([1, 2, 3], {{ brief: 'B', groupSize: 2 }}); phase('Later'); await done"
    );
    let driver = Driver { workflows: vec![("child", child)], ..Driver::default() };
    let run = driver.run(script("const patterns = 'mine'; phase('Parent'); await workflow('child'); return patterns"));
    let phases: Vec<_> = run.calls().iter().map(|call| call.phase.as_deref().unwrap()).collect();
    assert_eq!((run.value(), phases), (json!("mine"), vec!["Child"; 3]));
}

#[test]
fn a_misplaced_option_is_refused_before_any_call() {
    let run = run("await patterns.verify(['a'], { rubric: 'R', readOnly: true })");
    assert!(run.error().message.contains("no option `readOnly`") && run.calls().is_empty());
}
