//! Worktrees, as a layer around a back end that simply works in its job's workspace.

mod host;
mod lease;
mod steps;

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use fanfold_core::{Action, Activity, Backend, Call, CallId, Cause, Failure, Halt, Host, Job, Plan, Refusal};
use fanfold_tools::Toolbox;
use fanfold_workspace::{GitError, Origin, Pool, Repository, Tree};
use serde_json::Value;
use tokio::sync::OnceCell;

use self::{host::InTree, lease::Seat};

/// Of the user's uncommitted changes, in the notice that points them out.
const MOST_NAMED: usize = 5;

pub struct TreesSetup {
    pub run_id: String,
    /// Where this run's trees are recorded.
    pub records: PathBuf,
    /// Where the folders of all runs are kept.
    pub pools: PathBuf,
    /// The commit at which the run began. Asked only once the run's launch is durable.
    pub first_head: Box<dyn Fn() -> Option<String> + Send + Sync>,
    /// A command that the user trusts.
    pub set_up: Option<String>,
}

pub struct Trees {
    setup: TreesSetup,
    /// For the user's checkout.
    toolbox: Arc<Toolbox>,
    inner: Arc<dyn Backend>,
    /// Found before any agent runs, since one could make another that is nearer.
    repository: Option<Repository>,
    ground: OnceCell<Arc<Ground>>,
    seats: Mutex<HashMap<CallId, Arc<Seat>>>,
    /// The trees that keep a folder although no call works there, longest idle first.
    idle: Mutex<VecDeque<Arc<Seat>>>,
}

/// What is looked up when a leg first needs a tree.
struct Ground {
    origin: Origin,
    pool: Pool,
    first_head: String,
    /// The run's folder, from the top of the repository.
    inside: PathBuf,
}

impl Trees {
    pub fn new(setup: TreesSetup, toolbox: Arc<Toolbox>, inner: Arc<dyn Backend>) -> Self {
        let repository = Repository::containing(&toolbox.setup().workspace);
        Self {
            setup,
            toolbox,
            inner,
            repository,
            ground: OnceCell::new(),
            seats: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    async fn ground(&self, host: &dyn Host) -> Result<Arc<Ground>, Halt> {
        let survey = async || {
            let workspace = &self.toolbox.setup().workspace;
            let lacking = |what: &str| unavailable(GitError(format!("{what}; make a commit, and start a new run")));
            let repository = self.repository.clone().ok_or_else(|| lacking("this folder is in no git repository"))?;
            let first_head = (self.setup.first_head)().ok_or_else(|| lacking("the run did not begin at a commit"))?;
            let inside = workspace.strip_prefix(&repository.root).map(PathBuf::from).unwrap_or_default();
            let opened = blocking(|| Origin::open(repository).and_then(|origin| Ok((origin.uncommitted()?, origin))));
            let (uncommitted, origin) = opened.await.map_err(unavailable)?;
            if !uncommitted.is_empty() {
                let more = if uncommitted.len() > MOST_NAMED { " and more" } else { "" };
                let named = uncommitted[..uncommitted.len().min(MOST_NAMED)].join(", ");
                host.notice(format!(
                    "worktrees start from a commit, so they lack your uncommitted changes to {named}{more}"
                ));
            }
            if origin.repository.root.join(".gitmodules").exists() {
                host.notice("the folders of submodules are empty in worktrees".into());
            }
            Ok(Arc::new(Ground { pool: Pool::new(&self.setup.pools, &origin), origin, first_head, inside }))
        };
        // A tree is named after a call, so that call must keep its id whatever happens next.
        host.durable().await?;
        self.ground.get_or_try_init(survey).await.cloned()
    }

    fn record(&self, id: CallId) -> PathBuf {
        self.setup.records.join(format!("{id}.json"))
    }

    /// Records the tree, unless an earlier attempt has. Returns whether it is new.
    async fn plant(&self, origin: &Origin, id: CallId, title: Option<&str>, base: String) -> Result<bool, GitError> {
        let record = self.record(id);
        let branch = origin.branch_name(&self.setup.run_id, &id.to_string(), title);
        blocking(
            move || if record.exists() { Ok(false) } else { Tree::new(record, branch, base).keep().map(|()| true) },
        )
        .await
    }

    async fn work(&self, mut job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let (id, is_own) = (job.call.workspace.unwrap_or(job.id), job.call.is_isolated());
        host.progress(Activity::Queued);
        let ground = self.ground(host).await?;
        let (title, base) = (job.call.label.as_deref(), ground.first_head.clone());
        if is_own && self.plant(&ground.origin, id, title, base).await.map_err(unavailable)? {
            // It would tell of an earlier version's work, which is in another tree.
            job.note = None;
        }
        let seat = self.seat(id).map_err(unavailable)?;
        let (presence, workspace) = self.enter(&ground, &seat, host).await?;
        host.progress(Activity::Thinking);
        let result = self.inner.run(Job { workspace, ..job }, &InTree { host, tree: id }).await;
        drop(presence);
        let is_over = is_own && !matches!(result, Err(Halt::Stopped | Halt::Blocked(_)));
        match self.leave(&ground, &seat, is_over, host).await {
            Err(error) if result.is_ok() => {
                let message = format!("its work could not be saved on a branch, and stays in its folder: {error}");
                Err(Failure::new(Cause::StepError, message).into())
            }
            _ => result,
        }
    }
}

#[async_trait]
impl Backend for Trees {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        let by_type = call.definition.as_ref().and_then(|definition| definition.isolation.as_ref());
        if let Some(kind) = call.isolation.iter().chain(by_type).find(|kind| *kind != "worktree") {
            return Err(Refusal::Unsupported(format!("there is no isolation `{kind}`; the only one is 'worktree'")));
        }
        if call.is_isolated() && call.session.is_some() {
            let remedy = "give the session `workspace: await fanfold.worktree()`";
            return Err(Refusal::Unsupported(format!("`isolation` would put each send in another worktree; {remedy}")));
        }
        self.inner.plan(call)
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        // Boxed, so that a call that has no tree does not carry their state.
        match job.call.step.as_deref() {
            Some(Action::Tree(action)) => Box::pin(self.step(action, &job, host)).await,
            _ if job.call.workspace.is_some() || job.call.is_isolated() => Box::pin(self.work(job, host)).await,
            _ => self.inner.run(job, host).await,
        }
    }
}

/// A call that cannot have its tree does not run anywhere else.
fn unavailable(error: GitError) -> Halt {
    Failure::new(Cause::Unsupported, format!("there is no worktree for it: {error}")).into()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, GitError> + Send + 'static,
) -> Result<T, GitError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| GitError(error.to_string()))?
}
