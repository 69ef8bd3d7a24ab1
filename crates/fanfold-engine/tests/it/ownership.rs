//! Claims on files, in many orders. `world` checks that no two live calls can write one path.

use fanfold_core::{CallId, Ending, Pause};
use fanfold_engine::Command;
use fastrand::Rng;

use crate::{
    rules::{in_many_orders, started},
    scripts::script,
    world::{Conditions, run},
};

#[test]
fn any_claims_are_all_served_however_the_run_is_steered() {
    let globs = ["a", "b", "c", "*", "**", "**/a", "d", "d/*", "d/a", "d/e/", "{a,c}"];
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let call = |n: usize| {
            let files: Vec<_> = (0..rng.usize(1..=3)).map(|_| globs[rng.usize(..globs.len())]).collect();
            format!("{}('call {n}', {{ files: {files:?} }})", ["agent", "fanfold.sh"][rng.usize(..2)])
        };
        let script = script(&format!("await Promise.allSettled([{}])", Vec::from_iter((0..10).map(call)).join(", ")));
        let target = Some(CallId(rng.u32(1..=10)));
        let command = [Command::Pause(target), Command::Stop(target), Command::Retry(target)][rng.usize(..3)].clone();
        let steering = Conditions { command: Some((rng.usize(..60), command)), ..Conditions::calm() };
        let steered = run(&script, &[], &steering, rng);
        assert!(matches!(steered.ending, Ending::Returned(_) | Ending::Paused(Pause::User)), "seed {seed}");
        let served: std::collections::HashSet<_> = steered.started.iter().map(|start| start.id).collect();
        assert!(served.len() >= 9 || matches!(steering.command, Some((_, Command::Retry(_)))), "seed {seed}");
        let rest = run(&script, &steered.journal[..rng.usize(1..=steered.journal.len())], &Conditions::calm(), rng);
        assert!(matches!(rest.ending, Ending::Returned(_) | Ending::Paused(Pause::User)), "seed {seed}");
    }
}

#[test]
fn calls_that_want_one_file_go_in_the_order_asked_and_others_pass_them() {
    let script =
        script("await Promise.all(['a', 'a', '*', 'a', 'd/a'].map((glob, n) => agent(`${n}`, { files: [glob] })))");
    in_many_orders(|rng| {
        let mut conditions = Conditions::calm();
        conditions.launch.settings.concurrency = Some(2);
        assert_eq!(started(&run(&script, &[], &conditions, rng)), ["0", "4", "1", "2", "3"]);
    });
}
