//! Steps and questions, in many orders.

use fanfold_core::{CallId, Ending, Event, Pause};
use fanfold_engine::Command;

use crate::{
    rules::{in_many_orders, started},
    scripts::script,
    world::{Conditions, run},
};

#[test]
fn steps_pass_the_agents_ceiling_and_never_get_a_stale_answer_after_a_crash() {
    let script = script(
        "const many = Array.from({ length: 35 }, (_, n) => fanfold.sh(`check ${n} reads:b`))
         await agent('fix writes:a'); await fanfold.sh('format writes:a'); await fanfold.sh('test reads:a')
         await Promise.all(many)",
    );
    in_many_orders(|rng| {
        let mut conditions = Conditions::calm();
        conditions.launch.settings.max_agents = Some(1);
        let first = run(&script, &[], &conditions, rng);
        let second = run(&script, &first.journal[..rng.usize(1..first.journal.len())], &conditions, rng);
        assert_eq!((first.ending, &second.ending), (Ending::Returned(().into()), &Ending::Returned(().into())));
        assert!(run(&script, &second.journal, &conditions, rng).started.is_empty());
    });
}

#[test]
fn a_question_holds_up_only_its_branch_and_its_deadline() {
    let script = script(
        "const asked = Promise.race([fanfold.ask('Go?'), sleep(1)]).then(answer => agent(`then ${answer}`))
         await agent('first'); await sleep(10); await agent('second'); await asked",
    );
    in_many_orders(|rng| {
        let paused = run(&script, &[], &Conditions::calm(), rng);
        assert_eq!((started(&paused), &paused.ending), (vec!["first", "second"], &Ending::Paused(Pause::Question)));
        let fired = paused.journal.iter().filter(|(stamped, _)| matches!(stamped.event, Event::TimerFired { .. }));
        assert_eq!(fired.count(), 1);

        let command = Some((1, Command::Answer(CallId(1), "yes".into())));
        let answering = Conditions { command, ..Conditions::calm() };
        // An answer that comes before the script has asked again is refused.
        let mut legs = std::iter::repeat_with(|| run(&script, &paused.journal, &answering, rng)).take(50);
        let answered = legs.find(|leg| leg.ending != paused.ending).unwrap();
        assert_eq!(started(&answered), ["then yes"]);
        assert!(run(&script, &answered.journal, &Conditions::calm(), rng).started.is_empty());
    });
}

#[test]
fn a_loop_that_polls_does_not_keep_an_unanswered_run_alive() {
    let script = script("fanfold.ask('Go?'); await agent('first'); for (;;) await sleep(25_000)");
    assert_eq!(
        run(&script, &[], &Conditions::calm(), &mut fastrand::Rng::with_seed(0)).ending,
        Ending::Paused(Pause::Question)
    );
}
