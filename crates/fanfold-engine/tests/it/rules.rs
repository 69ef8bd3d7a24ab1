//! Single rules, each on the smallest script that goes wrong without it, in many orders.

use fanfold_core::{Ending, Event, Pause, Reason, Staleness};
use fanfold_engine::Command;
use fastrand::Rng;

use crate::{
    scripts::script,
    world::{Conditions, Leg, run},
};

pub fn in_many_orders(case: impl Fn(&mut Rng)) {
    (0..12).for_each(|seed| case(&mut Rng::with_seed(seed)));
}

pub fn started(leg: &Leg) -> Vec<&str> {
    leg.started.iter().map(|start| start.call.prompt.as_str()).collect()
}

/// Fails the first request that it sees for a prompt with `word` in it.
fn failing_once(word: &'static str) -> impl Fn(&str, &mut Rng) -> bool {
    let spent = std::cell::Cell::new(false);
    move |prompt, _| prompt.contains(word) && !spent.replace(true)
}

#[test]
fn later_stages_are_admitted_first() {
    in_many_orders(|rng| {
        let mut one_at_a_time = Conditions::calm();
        one_at_a_time.launch.settings.concurrency = Some(1);
        let body = "return pipeline(['a', 'b'], item => agent(`find ${item}`), (_, item) => agent(`fix ${item}`))";
        assert_eq!(started(&run(&script(body), &[], &one_at_a_time, rng)), ["find a", "fix a", "find b", "fix b"]);
    });
}

#[test]
fn a_new_voter_does_not_take_the_record_of_a_labelled_one() {
    in_many_orders(|rng| {
        let voters =
            |names| script(&format!("return parallel({names}.map(label => () => agent('vote', {{ label }})))"));
        let first = run(&voters("['b', 'c']"), &[], &Conditions::calm(), rng);
        let second = run(&voters("['a', 'b', 'c']"), &first.journal, &Conditions::calm(), rng);
        let reasons: Vec<_> = second.asked.into_iter().map(|asked| asked.reason).collect();
        assert_eq!(reasons, [Reason::New, Reason::Reused, Reason::Reused]);
    });
}

#[test]
fn a_failure_that_the_script_retried_is_not_run_again() {
    for ask in ["() => agent('flaky')", "tries => agent('flaky.' + (tries ? ' Try again.' : ''))"] {
        in_many_orders(|rng| {
            let script = script(&format!("return agent('next ' + await retry({ask}))"));
            let first = run(&script, &[], &Conditions { fails: &failing_once("flaky"), ..Conditions::calm() }, rng);
            // Cut off just before its end, so that nothing has yet confirmed the retry.
            let second = run(&script, &first.journal[..first.journal.len() - 1], &Conditions::calm(), rng);
            assert_eq!((started(&second), &second.ending), (vec![], &first.ending));
        });
    }
}

#[test]
fn a_lost_voter_runs_again_and_the_others_do_not() {
    in_many_orders(|rng| {
        let script = script("return [await agent('vote'), await agent('vote'), await agent('vote')]");
        let first = run(&script, &[], &Conditions { fails: &failing_once("vote"), ..Conditions::calm() }, rng);
        let second = run(&script, &first.journal, &Conditions::calm(), rng);
        assert_eq!((second.started.len(), second.delivered.len()), (1, 3));
    });
}

#[test]
fn a_recorded_timer_does_not_cut_short_a_live_call() {
    in_many_orders(|rng| {
        let race = |prompt| script(&format!("await sleep(5); return Promise.race([agent('{prompt}'), sleep(1)])"));
        let lost = |leg: &Leg| leg.ending == Ending::Returned(().into());
        let first = std::iter::repeat_with(|| run(&race("old"), &[], &Conditions::calm(), rng)).find(lost).unwrap();
        assert_eq!(started(&run(&race("new"), &first.journal, &Conditions::calm(), rng)), ["new"]);
    });
}

#[test]
fn a_revert_continues_the_writer_that_an_edit_overwrote() {
    in_many_orders(|rng| {
        let fixer = |wording| script(&format!("return agent('{wording} writes:a', {{ label: 'fix' }})"));
        let first = run(&fixer("old"), &[], &Conditions::calm(), rng);
        let edited = run(&fixer("new"), &first.journal, &Conditions::calm(), rng);
        assert!(edited.started[0].note.as_ref().unwrap().contains("changed a."));
        // It makes no difference whether the edited script got as far as returning.
        for left in [&edited.journal[..], &edited.journal[..edited.journal.len() - 1]] {
            let reverted = run(&fixer("old"), left, &Conditions::calm(), rng);
            assert_eq!(reverted.asked[0].reason, Reason::Stale { staleness: Staleness::Superseded });
            assert!(reverted.started[0].conversation.is_some() && reverted.started[0].note.is_some());
        }
    });
}

#[test]
fn a_pause_stops_the_scripts_timers() {
    in_many_orders(|rng| {
        let script = script("return Promise.race([agent('slow'), sleep(20).then(() => 'late')])");
        let paused =
            run(&script, &[], &Conditions { command: Some((2, Command::Pause(None))), ..Conditions::calm() }, rng);
        assert_eq!(paused.ending, Ending::Paused(Pause::User));
        assert!(!paused.journal.iter().any(|(stamped, _)| matches!(stamped.event, Event::TimerFired { .. })));
    });
}
