//! What must hold for any script, in any order, with a crash anywhere. `world` checks each leg by itself; these compare legs.

use std::{collections::HashSet, ops::Range};

use fanfold_core::{CallId, Cost, Ending, Event, Outcome, Pause, Reason, Stamped, Turn};
use fanfold_engine::Command;
use fastrand::Rng;

use crate::{
    agent::{Answer, REQUEST_COST},
    scripts::Workflow,
    world::{Conditions, Leg, run},
};

type Entries = [(Stamped, Option<Turn>)];

/// `FANFOLD_SIMULATION_SCALE=100` searches for longer.
fn seeds(count: u64) -> Range<u64> {
    0..count * std::env::var("FANFOLD_SIMULATION_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// Runs `case` for each seed, and names the seed and its script if it panics.
fn for_each_workflow(count: u64, races: bool, case: impl Fn(&Workflow, &mut Rng) -> usize) {
    struct Blame(u64, Workflow);
    impl Drop for Blame {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("seed {}:\n{}", self.0, self.1.script().source);
            }
        }
    }
    let one = |seed| {
        let mut rng = Rng::with_seed(seed);
        case(&Blame(seed, Workflow::generate(&mut rng, races)).1, &mut rng)
    };
    println!("{} schedules", seeds(count).map(one).sum::<usize>());
}

/// What a crash could leave. A request's bill and its turns reach the journal together.
fn crashes(journal: &Entries, from: usize) -> impl Iterator<Item = &Entries> {
    let splits_a_step = |end: &usize| match (&journal[end - 1], journal.get(*end)) {
        ((Stamped { event: Event::Billed { .. }, .. }, _), _) => true,
        (_, Some((_, Some(Turn::Note(line))))) => line.starts_with("write"),
        _ => false,
    };
    (from + 1..=journal.len()).filter(move |end| !splits_a_step(end)).map(|end| &journal[..end])
}

fn purchases(journal: &Entries) -> Vec<u64> {
    let answers = journal.iter().filter_map(|(stamped, _)| match &stamped.event {
        Event::Ended { outcome: Outcome::Value(value), .. } => Some(Answer::parse(value).bought_at),
        _ => None,
    });
    answers.collect()
}

/// A call with recorded turns goes on from them, unless it is stale.
fn assert_no_turn_is_dropped(before: &Entries, leg: &Leg) {
    let stale = leg.asked.iter().filter(|asked| matches!(asked.reason, Reason::Stale { .. }));
    let stale: HashSet<_> = stale.map(|asked| asked.call).collect();
    for start in leg.started.iter().filter(|start| !stale.contains(&start.id)) {
        let latest = before.iter().rev().find_map(|(stamped, _)| match &stamped.event {
            Event::Recorded { call, .. } if *call == start.id => Some("turn"),
            Event::Started { call, continues: false, .. } if *call == start.id => Some("fresh start"),
            Event::Started { call, note: Some(_), .. } if *call == start.id => Some("turn"),
            Event::Ended { call, outcome: Outcome::Value(_) } if *call == start.id => Some("value"),
            _ => None,
        });
        assert_ne!(latest, Some("value"), "{} was issued again", start.id);
        assert!(latest != Some("turn") || start.conversation.is_some(), "{} lost its turns", start.id);
    }
}

fn flaky() -> Conditions<'static> {
    Conditions { fails: &|_, rng| rng.u8(..6) == 0, ..Conditions::calm() }
}

#[test]
fn a_crash_at_any_step_costs_nothing_that_was_recorded() {
    for_each_workflow(24, false, |workflow, rng| {
        let (script, calm) = (workflow.script(), Conditions::calm());
        let whole = run(&script, &[], &calm, rng);
        let resume = |left: &Entries, rng: &mut Rng| {
            let leg = run(&script, left, &calm, rng);
            assert!(matches!(leg.ending, Ending::Returned(_)), "{:?}", leg.ending);
            assert!(leg.delivered.starts_with(&purchases(left)), "recorded outcomes come first, in their order");
            assert_eq!(leg.asked.len(), whole.asked.len());
            assert_no_turn_is_dropped(left, &leg);
            leg
        };
        let twice = |left: &Entries| {
            let second = resume(left, rng);
            let again: Vec<_> = crashes(&second.journal, left.len()).collect();
            resume(rng.choice(again).unwrap(), rng);
        };
        crashes(&whole.journal, 0).map(twice).count() * 2
    });
}

#[test]
fn crashes_among_failures_and_races_repeat_no_turn() {
    for races in [false, true] {
        for_each_workflow(8, races, |workflow, rng| {
            let script = workflow.script();
            let whole = run(&script, &[], &flaky(), rng);
            let resume = |left| {
                let leg = run(&script, left, &flaky(), rng);
                assert!(matches!(leg.ending, Ending::Returned(_) | Ending::Paused(Pause::RepeatedFailure { .. })));
                assert_no_turn_is_dropped(left, &leg);
            };
            crashes(&whole.journal, 0).map(resume).count()
        });
    }
}

#[test]
fn edits_and_reverts_reuse_nothing_stale_and_then_settle() {
    for_each_workflow(100, false, |workflow, rng| {
        let versions = [workflow.script(), workflow.edited(rng).script(), workflow.edited(rng).script()];
        let mut journal = Vec::new();
        for _ in 0..4 {
            let leg = run(&versions[rng.usize(..3)], &journal, &flaky(), rng);
            assert_no_turn_is_dropped(&journal, &leg);
            let left: Vec<_> = crashes(&leg.journal, journal.len()).collect();
            journal = if rng.bool() { leg.journal.clone() } else { rng.choice(left).unwrap().to_vec() };
        }
        let finished = run(&versions[0], &journal, &Conditions::calm(), rng);
        let replayed = run(&versions[0], &finished.journal, &Conditions::calm(), rng);
        assert_eq!(replayed.started.len(), 0, "a finished run buys nothing");
        assert_eq!(replayed.ending, finished.ending);
        6
    });
}

#[test]
fn a_ceiling_holds_and_raising_it_repeats_nothing() {
    for_each_workflow(60, false, |workflow, rng| {
        let (script, mut conditions, mut journal) = (workflow.script(), Conditions::calm(), Vec::new());
        conditions.launch.settings.max_cost = Cost::ZERO;
        for legs in 1.. {
            conditions.launch.settings.max_cost += Cost::from_nanos(rng.u64(..120));
            let leg = run(&script, &journal, &conditions, rng);
            assert_no_turn_is_dropped(&journal, &leg);
            let bills = leg.journal.iter().filter(|(stamped, _)| matches!(stamped.event, Event::Billed { .. })).count();
            let left = conditions.launch.settings.max_cost.nanos().checked_sub(bills as u64 * REQUEST_COST.nanos());
            match (leg.ending, left.expect("the ceiling was passed")) {
                (Ending::Paused(Pause::MaxCost { .. }), ..20) => journal = leg.journal,
                (Ending::Returned(_), _) => return legs,
                other => panic!("{other:?}"),
            }
        }
        unreachable!()
    });
}

#[test]
fn steering_at_any_moment_loses_nothing() {
    for_each_workflow(150, false, |workflow, rng| {
        let (script, call) = (workflow.script(), rng.bool().then(|| CallId(rng.u32(1..6))));
        let command = [Command::Pause(call), Command::Stop(None), Command::Retry(call)][rng.usize(..3)].clone();
        let steered =
            run(&script, &[], &Conditions { command: Some((rng.usize(..80), command)), ..Conditions::calm() }, rng);
        let rest = run(&script, &steered.journal, &Conditions::calm(), rng);
        assert!(matches!(rest.ending, Ending::Returned(_)));
        assert!(rest.delivered.starts_with(&purchases(&steered.journal)));
        assert_no_turn_is_dropped(&steered.journal, &rest);
        2
    });
}
