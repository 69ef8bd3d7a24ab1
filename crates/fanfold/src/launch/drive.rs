//! Seeing a run through in this process, leg after leg.

use std::process::ExitCode;

use fanfold_core::{Ending, Pause, RunState};
use fanfold_engine::{LegEnd, STEPS_AT_ONCE};

use super::{Helm, Opened, Order, Revisit, make_room_for};
use crate::{
    error::{Result, exit_code},
    flags::OutputFlags,
    runs::{RunFolder, RunLock},
    series::Turn,
    ui::{Progress, Ui},
};

impl Order {
    /// Here, or with `--detach` in the background.
    pub async fn start(
        self,
        run: &RunFolder,
        lock: RunLock,
        opened: Opened,
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<ExitCode> {
        if output.detach {
            self.detach(run, lock, opened, output, ui)
        } else {
            self.carry_out(run, lock, opened, output, ui).await
        }
    }

    /// Sees the run through, and prints how it went.
    pub async fn carry_out(
        mut self,
        run: &RunFolder,
        lock: RunLock,
        opened: Opened,
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<ExitCode> {
        lock.mark_launched();
        make_room_for(self.settings.slots() + STEPS_AT_ONCE);
        let mut helm = Helm::take(run);
        helm.turn = Turn::take(&mut self, (run, &opened.past.state), &mut helm, ui).await?;
        // A run that has its series' turn pauses rather than wait for a person.
        let ui = if helm.turn.is_some() { &ui.unattended() } else { ui };
        let state = self.legs(run, opened, &mut helm, output, ui).await?;
        let mut notifier = helm.release();
        drop(lock);
        let printed = ui.result(&run.id, &state, output);
        ui.summary(&run.id, &state);
        // A detached run is live until its watchdog has let it go, so the watchdog tells of its end.
        if !output.detach {
            notifier.ended(&state);
        }
        notifier.finish(ui).await;
        printed.map(|()| exit_code(&state))
    }

    /// Runs legs until one ends for good.
    pub async fn legs(
        &mut self,
        run: &RunFolder,
        mut opened: Opened,
        helm: &mut Helm,
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<RunState> {
        fanfold_tools::remove_layers(&run.scratch_path());
        run.rescue_stash(ui)?;
        loop {
            let Opened { journal, past, router } = opened;
            let foreseen = self.foresee(&past, &journal, &router).await?;
            let mut leg = self.leg(past, &router);
            if !self.settings.drafting {
                ui.launch(run, &leg, &router);
            }
            leg.notices.extend(helm.notice());
            let (backend, cluster) = self.backend(run, router, &foreseen, &mut leg.notices);
            let backend = if let Some(turn) = &helm.turn { turn.remembering(backend) } else { backend };
            let mut progress = Progress::new(ui, output.events, helm.sender.clone());
            let LegEnd { state, again } = fanfold_engine::run(
                leg,
                journal,
                backend,
                self.site.clone(),
                &mut helm.controls,
                &mut helm.notifier.watching(&mut progress),
            )
            .await?;
            progress.finish(&state);
            if let Some(cluster) = cluster {
                crate::workers::tell_of_leftovers(cluster.close(&state).await, ui);
            }
            if again.is_none() && ui.can_ask() && matches!(state.ending, Some(Ending::Paused(Pause::Needs(_)))) {
                helm.notifier.ended(&state);
            }
            if again.is_none() && !self.settle_pause(&state, helm, ui).await {
                return Ok(state);
            }
            self.revisit = Revisit::only(&again.unwrap_or_default(), &state);
            opened = self.open(run)?;
        }
    }
}
