//! The run's side: a back end that posts calls, and follows them.

mod feed;
mod follower;
mod link;
mod shipping;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use fanfold_core::{
    Action, Backend, Ban, Call, CallId, Cause, Cost, Denial, Failure, Halt, Host, Job, Pause, Plan, Policy, Refusal,
    RunState, ToolRule,
};
use fanfold_workspace::Sender;
use follower::Follower;
use link::Link;
pub use link::{discard, has_traces};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{Address, Brief, DEFAULT_POOL, LOCAL_POOL, pool_name};

pub type PathTest<T> = Box<dyn Fn(&Path) -> T>;

/// The bounds that a call would have on the run's own machine. Its methods may block.
pub trait Custodian: Send + Sync {
    fn brief(&self) -> Brief;
    fn bans(&self, job: &Job) -> Vec<Ban>;
    /// Tells whether agents in a workspace may read a path.
    fn readable(&self, workspace: &Path) -> PathTest<bool>;
    /// Tells why the job could not have written a path.
    fn writable(&self, job: &Job) -> PathTest<Option<Denial>>;
}

pub struct ClusterSetup {
    pub address: Address,
    pub run_id: String,
    /// The run's own folder.
    pub folder: PathBuf,
    pub policy: Policy,
    pub max_cost: Cost,
    /// What a call that names no model is shown with, until a worker has chosen.
    pub model: String,
    pub custodian: Arc<dyn Custodian>,
    /// Does the calls that stay on this machine.
    pub local: Arc<dyn Backend>,
}

impl ClusterSetup {
    /// For what later legs must know of the files and commits that this one made.
    fn notes(&self) -> PathBuf {
        self.folder.join("shipped")
    }
}

/// Serves one leg of a run.
pub struct Cluster {
    setup: ClusterSetup,
    /// Made for the first call that needs it, so that a replay needs no server.
    link: OnceCell<Result<Link, String>>,
}

impl Cluster {
    pub fn new(setup: ClusterSetup) -> Self {
        Self { setup, link: OnceCell::new() }
    }

    /// Removes the run's traces from the server, unless a later leg has work to collect there.
    pub async fn close(&self, state: &RunState) -> Result<(), String> {
        match self.link.get() {
            _ if !state.postings.is_empty() => Ok(()),
            Some(Ok(link)) => link.close(&self.setup.folder).await,
            None if has_traces(&self.setup.folder) => discard(&self.setup.address, &self.setup.folder).await,
            _ => Ok(()),
        }
    }

    /// `None` for a call that stays here.
    fn pool<'a>(&self, call: &'a Call) -> Option<&'a str> {
        let travels = match call.step.as_deref() {
            None => true,
            Some(Action::Sh(sh)) => !self.is_about_this_machine(&sh.typed()),
            Some(_) => false,
        };
        call.pool.as_deref().or(travels.then_some(DEFAULT_POOL)).filter(|pool| *pool != LOCAL_POOL)
    }

    /// A worker has only a copy of the repository, and none of the logins for which `--allow` lifts the sandbox.
    fn is_about_this_machine(&self, command: &str) -> bool {
        let lifted = self.setup.policy.tool_rules().filter_map(ToolRule::command);
        let programs: Vec<_> = lifted.filter_map(|pattern| pattern.split(' ').next()).chain(["git"]).collect();
        let mut words = command.split(|it: char| it.is_whitespace() || ";|&()`'\"".contains(it));
        words.any(|word| programs.contains(&word))
    }
}

#[async_trait]
impl Backend for Cluster {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        let Some(pool) = self.pool(call) else { return self.setup.local.plan(call) };
        pool_name(pool).map_err(Refusal::Unsupported)?;
        let named = call.model.as_ref().or_else(|| call.definition.as_ref()?.model.as_ref());
        Ok(Plan { model: named.unwrap_or(&self.setup.model).clone() })
    }

    async fn run(&self, mut job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let pool = self.pool(&job.call).map(str::to_owned);
        if pool.is_some() || job.posting.is_some() {
            let link = tokio::select! {
                link = self.link.get_or_init(|| Link::open(&self.setup)) => link,
                () = host.paused() => return Err(Halt::Stopped),
            };
            let link = link.as_ref().map_err(|message| Halt::Blocked(Pause::Provider { message: message.clone() }))?;
            if let Some(result) = Box::pin(Follower::collect(link, &mut job, host)).await {
                return result;
            }
            if pool.is_some() {
                return Box::pin(Follower::post(link, &job, host)).await;
            }
        }
        if let Some(Action::Write { path, text }) = job.call.step.as_deref() {
            let path: PathBuf = job.workspace.join(path).components().collect();
            Sender::note_written(&self.setup.notes(), &path, text.as_bytes()).map_err(|error| {
                Failure::new(Cause::StepError, format!("the run's folder cannot be written: {error}"))
            })?;
        }
        self.setup.local.run(job, host).await
    }
}

fn posting_name(call: CallId, attempt: u32) -> String {
    format!("{call}-{attempt}")
}
