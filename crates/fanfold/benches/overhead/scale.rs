//! How the cost grows with the number of agents, and with the length of a conversation.

use fanfold_testkit::{Gate, Response};

use crate::{
    meter::median,
    stage::{Runtime::Fanfold, Stage, fan_out, reader},
    table::{Table, thousands},
};

pub fn measure() {
    let mut table = Table::of_samples("Scale");
    let one_turn = |agents| Stage::new(Fanfold, &fan_out(agents, "{}"), Response::dry);
    for (agents, runs) in [(100, 9), (1_000, 5), (10_000, 3), (30_000, 1), (100_000, 1)] {
        let case = format!("{} one-turn agents", thousands(agents));
        table.sample(&case, || median(runs, |watch| one_turn(agents).launch(watch)));
    }
    table.sample("Replay of 10,000 agents", || {
        median(3, |watch| {
            let stage = one_turn(10_000);
            stage.launch(false);
            stage.resume(watch)
        })
    });
    table.sample("2,000 agents at once", || median(3, |watch| all_at_once(2_000).launch(watch)));
    for turns in [100, 200] {
        table.sample(&format!("One agent, {turns} reads of 2 KB"), || {
            median(5, |watch| Stage::new(Fanfold, &fan_out(1, "{}"), reader(turns)).launch(watch))
        });
    }
}

/// No agent is answered until all have asked.
fn all_at_once(agents: usize) -> Stage {
    let gate = Gate::new();
    let mut stage = Stage::new(Fanfold, &fan_out(agents, "{}"), move |request| {
        if request.number() == agents {
            gate.open();
        }
        Response::text("ok").held(&gate)
    });
    stage.concurrency = agents;
    stage
}
