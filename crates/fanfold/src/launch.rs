//! Wires a leg of a run together, and sees it through.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use fanfold_agents::{Builtin, BuiltinSetup, DryRun, Steps, Trees, TreesSetup};
use fanfold_cluster::Cluster;
use fanfold_core::{Backend, Call, Change, Digest, Ending, Launch, Pause, RunState, Sandbox, ScriptError, Settings};
use fanfold_engine::{Journal, Leg, LegEnd, Past, STEPS_AT_ONCE, Surroundings};
use fanfold_models::Router;
use fanfold_script::Script;
use serde_json::Value;

use crate::{
    error::{CommandError, Result, exit_code},
    helm::Helm,
    options::OutputFlags,
    revisit::Revisit,
    runs::{RunFolder, RunLock},
    series::Turn,
    site::Site,
    ui::{Progress, Ui},
};

/// A connection, and the pipes and handles of a command.
const FILES_PER_AGENT: u64 = 8;
const SPARE_FILES: u64 = 256;

/// What a leg is to run, and how.
#[derive(Clone)]
pub struct Order {
    pub site: Arc<Site>,
    pub script: Script,
    pub script_path: Option<PathBuf>,
    pub args: Option<Value>,
    pub settings: Settings,
    pub revisit: Revisit,
}

impl Order {
    /// The run's latest leg over again, from the journal's own copies.
    pub fn recall(site: Arc<Site>, launch: &Launch, journal: &Journal) -> Result<Self> {
        let file = launch.script_path.as_ref().map_or_else(|| launch.name.clone(), |path| site.machine.shorten(path));
        Ok(Self {
            script: Script::parse(&file, &journal.text(launch.script)?)?,
            script_path: launch.script_path.clone(),
            args: launch.args.map(|args| journal.json(args)).transpose()?,
            settings: launch.settings.clone(),
            revisit: Revisit::default(),
            site,
        })
    }

    /// Also checks every model that is named outright, before anything is stored or spent.
    pub fn router(&self) -> Result<Router> {
        let Settings { model, force_model, provider, dry_run, .. } = &self.settings;
        let router = self.site.router(&self.settings);
        // Workers have providers of their own.
        if *dry_run || self.settings.nats.is_some() {
            return Ok(router);
        }
        self.site.layers.check(&router)?;
        let flags = [
            ("--model", model.as_ref().map(|name| router.check(name))),
            ("--force-model", force_model.as_ref().map(|name| router.check(name))),
            ("--provider", provider.as_ref().map(|name| router.check_provider(name))),
        ];
        for (flag, checked) in flags {
            checked.transpose().map_err(|cause| CommandError::refused(cause, format!("correct {flag}")))?;
        }
        self.misnamed_models(&router).next().map_or(Ok(()), |error| Err(CommandError::from(error)))?;
        Ok(router)
    }

    fn misnamed_models(&self, router: &Router) -> impl Iterator<Item = ScriptError> {
        let heeded =
            self.script.models().filter(|_| self.settings.force_model.is_none() && self.settings.nats.is_none());
        heeded.filter_map(|(name, location)| {
            let unknown = router.check(name).err().map(|cause| (cause, "correct it".into()));
            let (cause, remedy) = unknown.or_else(|| self.site.config.check.objection_to(name))?;
            let error = ScriptError::new(cause).with_hint(format!("{remedy}, or override it with --force-model"));
            Some(ScriptError { location: Some(location()), ..error })
        })
    }

    pub fn agent_ceiling(&self, router: &Router) -> u64 {
        self.settings.agent_ceiling(!self.settings.dry_run && (self.settings.nats.is_some() || router.metered()))
    }

    pub fn leg(&self, past: Past, router: &Router) -> Leg {
        let earlier_files = past.state.final_workspace.as_ref().is_some_and(|workspace| workspace.files.is_some());
        let Revisit { redo, keep_stale, keep_failed, held } = self.revisit.clone();
        let is_remote = self.settings.nats.is_some();
        let mut launch = Launch {
            version: env!("CARGO_PKG_VERSION").into(),
            name: self.script.meta.name.clone(),
            phases: self.script.meta.phases.iter().map(|phase| phase.title.clone()).collect(),
            script_path: self.script_path.clone(),
            script: Digest::of(&*self.script.source),
            args: self.args.as_ref().map(|args| Digest::of(args.to_string())),
            settings: Settings {
                config_from: self.site.commit.clone(),
                provider: if is_remote { self.settings.provider.clone() } else { router.provider().map(str::to_owned) },
                ..self.settings.clone()
            },
            workspace: self.site.workspace.clone(),
            workspace_state: self.site.workspace_state(earlier_files),
            changes: Vec::new(),
            redo,
            keep_stale,
            keep_failed,
            held,
        };
        launch.changes = changes(&past.state, &launch);
        let max_agents = self.agent_ceiling(router);
        let unset = self.settings.policy.pass_env.iter().filter(|name| !is_remote && std::env::var_os(name).is_none());
        let misnamed = self.misnamed_models(router).map(|error| format!("a real run would be refused: {error}"));
        let notices = launch
            .changes
            .iter()
            .map(Change::to_string)
            .chain(self.sandbox_notice())
            .chain(self.search_notice(router).filter(|_| !is_remote))
            .chain(misnamed)
            .chain(unset.map(|name| format!("--pass-env names {name}, which is not set")))
            .collect();
        Leg { past, launch, script: self.script.clone(), args: self.args.clone(), max_agents, notices }
    }

    fn sandbox_notice(&self) -> Option<String> {
        match self.settings.policy.sandbox {
            _ if self.settings.dry_run => None,
            Sandbox::Full => None,
            Sandbox::ReadOnly => Some(format!("commands can only read here: {}", fanfold_tools::sandbox_advice())),
            Sandbox::Off => Some("commands run unconfined, because of --no-sandbox".into()),
        }
    }

    /// The calls that a rehearsal makes, which tell what MCP servers the leg will need.
    async fn foresee(&self, past: &Past, journal: &Journal, router: &Router) -> Result<Vec<Arc<Call>>> {
        if self.site.servers.is_empty() || self.settings.nats.is_some() {
            return Ok(Vec::new());
        }
        let leg = self.leg(past.clone(), router);
        Ok(Box::pin(fanfold_engine::foresee(leg, journal, self.site.clone())).await?)
    }

    fn backend(
        &self,
        run: &RunFolder,
        router: Router,
        foreseen: &[Arc<Call>],
        notices: &mut Vec<String>,
    ) -> (Arc<dyn Backend>, Option<Arc<Cluster>>) {
        if self.settings.dry_run {
            return (Arc::new(DryRun::new(self.settings.model.clone())), None);
        }
        self.site.project.fix_agent_types();
        let toolbox = self.site.tools(&self.settings.policy, run);
        let judge = std::cell::LazyCell::new(|| fanfold_tools::Toolbox::new(toolbox.clone()));
        let instructions = self.site.project.instructions(&|path| judge.is_denied(path));
        notices.extend(instructions.warnings.iter().cloned());
        notices.extend_from_slice(self.site.project.plugin_warnings());
        notices.extend_from_slice(&self.site.project.skills().warnings);
        notices.extend(self.site.idle_rules(&self.settings.policy));
        let agents = Builtin::new(
            Arc::new(router),
            BuiltinSetup {
                instructions: instructions.text.clone(),
                toolbox,
                servers: self.site.servers.clone(),
                searxng_url: self.site.config.searxng_url.clone(),
                program_capacity: self.settings.concurrency,
                program_folder: self.site.machine.state.join("programs"),
            },
        );
        let agents = Arc::new(agents.foreseeing(foreseen));
        let toolbox = agents.toolbox();
        let local: Arc<dyn Backend> = Arc::new(Steps::new(toolbox.clone(), agents.clone()));
        let cluster = self.cluster(run, &local, &agents, &instructions.text);
        let inner = cluster.clone().map_or(local, |cluster| cluster);
        (Arc::new(Trees::new(self.trees(run), toolbox, inner)), cluster)
    }

    fn trees(&self, run: &RunFolder) -> TreesSetup {
        let folder = run.clone();
        let first_head = move || match folder.journal().ok()?.bookends().ok()??.0.event {
            fanfold_core::Event::Launched(launch) => launch.workspace_state.head,
            _ => None,
        };
        TreesSetup {
            run_id: run.id.clone(),
            records: run.path.join("trees"),
            pools: self.site.machine.pools(),
            first_head: Box::new(first_head),
            set_up: self.site.config.worktree_setup.clone(),
        }
    }

    /// Sees the run through, and prints how it went.
    pub async fn carry_out(
        mut self,
        run: &RunFolder,
        lock: RunLock,
        opened: (Journal, Past, Router),
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<ExitCode> {
        lock.mark_launched();
        make_room_for(self.settings.slots() + STEPS_AT_ONCE);
        let mut helm = Helm::take(run);
        helm.turn = Turn::take(&mut self, (run, &opened.1.state), &mut helm.controls, ui).await?;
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
        mut opened: (Journal, Past, Router),
        helm: &mut Helm,
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<RunState> {
        fanfold_tools::remove_layers(&run.scratch_path());
        loop {
            let (journal, past, router) = opened;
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
            let journal = run.journal()?;
            let past = journal.past()?;
            opened = (journal, past, self.router()?);
        }
    }
}

fn changes(state: &RunState, now: &Launch) -> Vec<Change> {
    // A draft is no earlier version of what follows it.
    let Some(before) = state.launch.as_ref().filter(|before| !before.settings.drafting) else { return Vec::new() };
    let left = state.final_workspace.as_ref();
    let head = &left.unwrap_or(&before.workspace_state).head;
    let changes = [
        (Change::Script, before.script != now.script),
        (Change::Args, before.args != now.args),
        (Change::Head, *head != now.workspace_state.head),
        (Change::Files, left.is_some_and(|left| left.files != now.workspace_state.files)),
    ];
    changes.into_iter().filter_map(|(change, happened)| happened.then_some(change)).collect()
}

/// The usual soft limit of 256 or 1,024 is too few for many agents. If it cannot be raised, requests wait and retry.
pub fn make_room_for(calls: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let wanted = calls as u64 * FILES_PER_AGENT + SPARE_FILES;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted.min(maximum.unwrap_or(wanted))), maximum });
    }
}
