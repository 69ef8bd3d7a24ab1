//! The process that starts a series' runs. Each is detached, so it never has the terminal to ask on, and a crash of one
//! is no crash of the series.

use std::{process::ExitCode, sync::Arc, time::Duration};

use fanfold_core::{Cost, Ending, Launch, Pause, RunState, ScriptError};
use fanfold_engine::wall_clock;
use fanfold_script::Script;

use super::{
    PLAN, Plan, STANDING, Series, Standing,
    goal::{self, Verdict},
    turn::WAITING,
};
use crate::{
    error::{CommandError, FAILED, INTERRUPTED, PAUSED, Result, exit_code},
    flags::OutputFlags,
    launch::{Helm, Order, Revisit, detach},
    machine::Machine,
    purse::committed,
    runs::{Notifier, RunFolder, Runs, steer},
    site::Site,
    ui::{Ui, clean, format},
};

/// Timers stand still while a laptop sleeps, so a long wait looks at the clock this often.
const LONGEST_NAP: Duration = Duration::from_secs(20);
const GOAL_MISSED: &str = "it has reached its count, and the goal is not met";

struct Keeper<'a> {
    series: &'a Series,
    plan: Plan,
    standing: Standing,
    machine: &'a Machine,
    ui: &'a Ui,
    json: bool,
    current: Option<RunFolder>,
}

enum Next {
    New,
    /// One that the ceiling paused.
    Resume(RunFolder),
    /// That run has to wait for some of the day's spending to be a day old.
    Wait {
        run: RunFolder,
        left: Cost,
        until: u64,
    },
}

/// Keeps the series until it ends. The caller holds its lock.
pub async fn keep(series: &Series, json: bool, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let mut helm = Helm::take(&series.folder);
    helm.notice().iter().for_each(|notice| ui.note(notice));
    let (plan, standing) = (series.read(PLAN)?, series.standing()?);
    let mut keeper = Keeper { series, plan, standing, machine, ui: &ui.unattended(), json, current: None };
    let end = tokio::select! {
        end = keeper.repeat() => end,
        () = helm.stop_request(&WAITING) => Ok(("it was stopped", INTERRUPTED.into())),
    };
    if let Some(run) = keeper.current.take()
        && steer::stop(&run, None).await.is_ok()
    {
        drop(tokio::task::spawn_blocking(move || run.wait_until_ended()).await);
    }
    let why = end.as_ref().map_or_else(|error| &*error.detail.message, |(why, _)| why);
    (keeper.standing.ending, keeper.standing.next_at) = (Some(why.to_owned()), None);
    let written = series.write(STANDING, &keeper.standing);
    if end.is_err() || why == GOAL_MISSED {
        keeper.notify_of_failure(why).await;
    }
    written?;
    let (why, code) = end?;
    ui.say(&format!("The series {} has ended: {why}.", series.id()));
    Ok(code)
}

impl Keeper<'_> {
    /// Returns why it ended, and the exit code.
    async fn repeat(&mut self) -> Result<(&'static str, ExitCode)> {
        let (mut ticks, mut due_at) = (0, 0);
        // How each run that did not exit with 0 was left.
        let mut troubles: Vec<(String, ExitCode)> = Vec::new();
        loop {
            if self.goal_is_met(ticks == 0).await? {
                return Ok(("the goal is met", ExitCode::SUCCESS));
            }
            if self.plan.count.is_some_and(|count| ticks >= count) {
                let code = troubles.last().map_or(ExitCode::SUCCESS, |(_, code)| *code);
                return Ok(if self.plan.goal.is_some() {
                    (GOAL_MISSED, FAILED.into())
                } else {
                    ("it has reached its count", code)
                });
            }
            let next = self.next().await?;
            // Ticks that were missed are not made up.
            let is_due = wall_clock() >= due_at;
            if is_due {
                (ticks, due_at) = (ticks + 1, wall_clock().saturating_add(self.standing.every_ms));
            }
            let (id, code) = match next {
                Next::Resume(run) => self.run(Some(run)).await?,
                Next::New if is_due => self.run(None).await?,
                Next::Wait { run, left, .. } if is_due => {
                    let daily = self.standing.daily_usd;
                    self.ui.note(&format!("{left} of the day's {daily} is left, so run {} stays paused", run.id));
                    (run.id, PAUSED.into())
                }
                Next::New | Next::Wait { .. } => {
                    self.sleep_until(if let Next::Wait { until, .. } = next { until.min(due_at) } else { due_at })
                        .await?;
                    continue;
                }
            };
            troubles.retain(|(run, _)| *run != id);
            troubles.extend((code != ExitCode::SUCCESS).then_some((id, code)));
        }
    }

    /// No run tells of this, so the series is reported as one that failed.
    async fn notify_of_failure(&self, why: &str) {
        let (workspace, settings) = (self.standing.workspace.clone(), self.plan.settings.clone());
        let mut state = RunState::default();
        state.launch = Some(Launch { workspace, settings, ..Launch::default() });
        state.ending = Some(Ending::Failed(ScriptError::new(format!("the series has ended: {why}"))));
        let mut notifier = Notifier::new(&self.series.folder, self.plan.notify.clone());
        notifier.send(&state);
        notifier.finish(self.ui).await;
    }

    async fn sleep_until(&mut self, at: u64) -> Result<()> {
        let left = || Duration::from_millis(at.saturating_sub(wall_clock()));
        self.standing.next_at = Some(at);
        self.series.write(STANDING, &self.standing)?;
        self.ui.say(&format!("\nThe next run is in {}.", format::duration(at.saturating_sub(wall_clock()))));
        while !left().is_zero() {
            tokio::time::sleep(left().min(LONGEST_NAP)).await;
        }
        Ok(())
    }

    async fn goal_is_met(&self, is_first_try: bool) -> Result<bool> {
        let Some(command) = &self.plan.goal else { return Ok(false) };
        let _quiet = self.series.quiet(self.ui).await?;
        let unmet = match goal::judge(command, &*self.site()?, &self.plan.settings.policy, &self.series.folder).await {
            Verdict::Met => return Ok(true),
            Verdict::Unmet(account) => account,
            // Nothing is spent on a goal that could never be seen to be met.
            Verdict::Hindered(error) if is_first_try => return Err(error),
            Verdict::Hindered(error) => error.detail.message,
        };
        self.ui.say(&clean(&format!("The goal is not met: {unmet}")));
        Ok(false)
    }

    async fn next(&self) -> Result<Next> {
        let _quiet = self.series.quiet(self.ui).await?;
        let (mut purse, daily) = (self.series.purse()?, self.standing.daily_usd);
        let day = purse.settle(|_| true)?;
        let left = daily - day.spent;
        // One that is live is being resumed by hand, and one that cannot be read has been deleted.
        for run in purse.ran_out()?.into_iter().filter(|run| !run.is_live()) {
            let Ok(state) = run.state() else { continue };
            let Some(Ending::Paused(Pause::MaxCost { ceiling })) = state.ending else { continue };
            if left > ceiling - committed(&state) {
                return Ok(Next::Resume(run));
            }
            let Some(until) = day.refills_at else {
                let cause = format!("{daily} a day is too little for the next request of run {}", run.id);
                return Err(CommandError { code: PAUSED.into(), ..CommandError::refused(cause, "raise --max-cost") });
            };
            return Ok(Next::Wait { run, left, until });
        }
        Ok(Next::New)
    }

    /// Opened anew for each use, so that changes to the config count, and changes to what was trusted stop the series.
    fn site(&self) -> Result<Arc<Site>> {
        Site::open(self.machine, &self.standing.workspace, &self.plan.settings, self.ui)
    }

    /// Returns the run's id and exit code.
    async fn run(&mut self, paused: Option<RunFolder>) -> Result<(String, ExitCode)> {
        let Plan { file, source, script_path, args, settings, notify, .. } = &self.plan;
        let order = Order {
            site: self.site()?,
            script: Script::parse(file, source)?,
            script_path: script_path.clone(),
            args: args.clone(),
            settings: settings.clone(),
            revisit: Revisit::default(),
        };
        let router = order.router()?;
        self.standing.runs += u64::from(paused.is_none());
        let (run, lock, journal) = match paused {
            Some(run) => (run.clone(), run.lock()?, run.journal()?),
            None => Runs::new(self.machine).create()?,
        };
        notify.as_ref().map_or(Ok(()), |notify| notify.keep(&run))?;
        let leg = order.leg(journal.past()?, &router);
        let mut watchdog = detach::launch(leg, &run, lock, journal, detach::Log::Shared, self.machine)?;
        self.current = Some(run.clone());
        (self.standing.last_run, self.standing.next_at) = (Some(run.id.clone()), None);
        self.series.write(STANDING, &self.standing)?;

        drop(watchdog.wait().await);
        self.current = None;
        let state = run.state()?;
        // With `events`, a report takes one line.
        self.ui.result(
            &run.id,
            &state,
            OutputFlags { json: self.json, events: self.json, ..OutputFlags::default() },
        )?;
        Ok((run.id, exit_code(&state)))
    }
}
