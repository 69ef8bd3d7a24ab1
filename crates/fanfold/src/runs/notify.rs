//! `--notify`: the user's command, which gets the report when a run ends or waits for someone.

use std::{
    collections::HashSet,
    fs,
    os::fd::AsFd,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use fanfold_core::{CallId, Digest, Event, RunState, Stamped};
use fanfold_engine::Observer;
use fanfold_tools::{Setup, Toolbox};
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, task::JoinSet};

use super::RunFolder;
use crate::{
    error::Result,
    machine::Machine,
    store::unwritable,
    ui::{Ui, clean},
};

const FILE: &str = "notify.json";
const TIME_LIMIT: Duration = Duration::from_mins(1);
/// A question is often answered at once, or pauses the run, which is told anyway.
const QUESTION_GRACE: Duration = Duration::from_secs(3);

/// Kept beside the journal and not in it, since a command may hold a webhook's secret and events are shared.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notify {
    command: String,
    folder: PathBuf,
    home: Option<PathBuf>,
    /// The scripts that it names. It runs outside the sandbox, so agents must not get to rewrite them.
    scripts: Vec<(PathBuf, Option<Digest>)>,
}

impl Notify {
    /// Records the scripts that `command` names, as they are now.
    pub fn pin(command: String, machine: &Machine) -> Self {
        let (folder, home) = (machine.cwd.clone(), machine.home.clone());
        let scripts = fanfold_tools::pinned_scripts(&command, &folder, "/".as_ref(), home.as_deref());
        Self { command, folder, home, scripts }
    }

    /// For this leg and all later ones.
    pub fn keep(&self, run: &RunFolder) -> Result<()> {
        let path = run.path.join(FILE);
        let json = serde_json::to_vec(self).map_err(std::io::Error::from);
        json.and_then(|json| fs::write(&path, json)).map_err(|error| unwritable(&path, &error))
    }

    /// What the agents of `run` may not change.
    pub fn scripts(run: &RunFolder) -> impl Iterator<Item = PathBuf> {
        Self::of(run).into_iter().flat_map(|notify| notify.scripts).map(|(path, _)| path)
    }

    fn of(run: &RunFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(run.path.join(FILE)).ok()?).ok().filter(|it: &Self| !it.command.is_empty())
    }

    /// Enough of the run's tools to tell where its agents can write.
    fn toolbox(&self, run: &RunFolder, state: &RunState) -> Toolbox {
        let launch = state.launch.clone().unwrap_or_default();
        Toolbox::new(Setup {
            workspace: launch.workspace,
            policy: launch.settings.policy.into(),
            guards: Default::default(),
            skills: Default::default(),
            scratch: run.scratch_path(),
            home: self.home.clone(),
            hidden: Vec::new(),
            guests: Vec::new(),
            env: std::env::vars_os().collect(),
            helper: PathBuf::new(),
        })
    }

    fn send(&self, run: &RunFolder, state: &RunState) -> impl Future<Output = Result<(), String>> + use<> {
        let (id, status) = (run.id.clone(), state.status().to_string());
        let report = format!("{}\n", serde_json::json!(state.report(&id)));
        let environment = self.toolbox(run, state).clear_outside(&self.command, &self.folder, &self.scripts);
        let mut command = tokio::process::Command::new("/bin/sh");
        command.args(["-c", &self.command]).current_dir(&self.folder).process_group(0);
        async move {
            command.env_clear().envs(environment?).env("FANFOLD_RUN", id).env("FANFOLD_STATUS", status);
            // Standard output is the result's alone.
            let stderr = std::io::stderr().as_fd().try_clone_to_owned().map_or(Stdio::null(), Stdio::from);
            let spawned = command.stdin(Stdio::piped()).stdout(stderr).spawn();
            let mut child = spawned.map_err(|error| format!("could not start: {error}"))?;
            let group = child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32));
            let finish = async {
                if let Some(mut stdin) = child.stdin.take() {
                    // It need not read the report.
                    drop(stdin.write_all(report.as_bytes()).await);
                }
                child.wait().await
            };
            match tokio::time::timeout(TIME_LIMIT, finish).await {
                Ok(Ok(status)) if status.success() => Ok(()),
                Ok(Ok(status)) => Err(format!("ended with {status}")),
                Ok(Err(error)) => Err(format!("was lost: {error}")),
                Err(_) => {
                    let _ =
                        group.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
                    Err("was ended after a minute".into())
                }
            }
        }
    }
}

/// Tells a run's command, if it has one.
pub struct Notifier {
    run: RunFolder,
    notify: Option<Notify>,
    /// Questions that it has not been told of, and since when.
    untold: Option<(Instant, HashSet<CallId>)>,
    /// The leg whose ending it has been told.
    told_leg: u32,
    sending: JoinSet<Result<(), String>>,
}

impl Notifier {
    pub fn of(run: &RunFolder) -> Self {
        Self::new(run, Notify::of(run))
    }

    pub fn new(run: &RunFolder, notify: Option<Notify>) -> Self {
        Self { run: run.clone(), notify, untold: None, told_leg: 0, sending: JoinSet::new() }
    }

    pub fn is_wanted(&self) -> bool {
        self.notify.is_some()
    }

    /// Returns at once. The command is told of each ending only once.
    pub fn ended(&mut self, state: &RunState) {
        if std::mem::replace(&mut self.told_leg, state.legs) != state.legs {
            self.send(state);
        }
    }

    /// Waits for the commands. Their failure is no failure of the run.
    pub async fn finish(self, ui: &Ui) {
        for fault in self.sending.join_all().await.into_iter().filter_map(Result::err) {
            ui.note(&clean(&format!("the --notify command {fault}")));
        }
    }

    /// Also tells of questions that are left open while the run goes on.
    pub fn watching<'a>(&'a mut self, view: &'a mut dyn Observer) -> impl Observer + 'a {
        Watching { notifier: self, view }
    }

    pub fn send(&mut self, state: &RunState) {
        self.untold = None;
        if let Some(notify) = &self.notify {
            self.sending.spawn(notify.send(&self.run, state));
        }
    }
}

struct Watching<'a> {
    notifier: &'a mut Notifier,
    view: &'a mut dyn Observer,
}

impl Observer for Watching<'_> {
    fn event(&mut self, stamped: &Stamped, state: &RunState) {
        if let Event::Asked(asked) = &stamped.event
            && asked.question.is_some()
        {
            self.notifier.untold.get_or_insert_with(|| (Instant::now(), HashSet::new())).1.insert(asked.call);
        }
        self.view.event(stamped, state);
    }

    fn flush(&mut self, state: &RunState) {
        if let Some((_, calls)) = self.notifier.untold.take_if(|(since, _)| since.elapsed() >= QUESTION_GRACE)
            && state.ending.is_none()
            && state.open_questions().any(|(call, _)| calls.contains(&call.id()))
        {
            self.notifier.send(state);
        }
        self.view.flush(state);
    }

    fn refresh(&self) -> Option<Duration> {
        self.view.refresh().or(self.notifier.is_wanted().then_some(Duration::from_secs(1)))
    }
}
