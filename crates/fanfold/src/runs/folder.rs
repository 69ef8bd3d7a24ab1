//! One run's folder. Whether the run is live is told by a lock, which a crash cannot leave behind.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use fanfold_core::{AgentCounts, Cost, Event, Launch, RunState, Status};
use fanfold_engine::Journal;
use fanfold_workspace::PrivateGit;

use super::Follower;
use crate::{
    error::{CommandError, Result},
    ui::{Ui, clean},
};

/// A command that only looks at a run holds its lock for an instant, which must not pass for a live run.
const LOCK_TRIES: u32 = 20;
const LOCK_RETRY: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct RunFolder {
    pub id: String,
    pub path: PathBuf,
}

/// The right to run a run. It lasts until every process that shares the file has gone.
pub struct RunLock(pub File);

/// A run in one line.
pub struct Overview {
    /// The first one, or in a run that began with a draft, the latest.
    pub launch: Launch,
    pub started_at: u64,
    pub last_at: u64,
    pub status: Status,
    pub agents: AgentCounts,
    pub cost: Cost,
}

impl Overview {
    pub fn of(state: &RunState) -> Option<Self> {
        let launch = state.launch.clone()?;
        let mut agents = state.counts();
        // Each draft has a leg to itself, and one that only records new flags has no call.
        if launch.settings.drafting {
            agents = AgentCounts::default();
            state.all_calls().for_each(|call| agents.add(call));
        }
        let (started_at, last_at) = (state.first_at, state.last_at);
        Some(Self { launch, started_at, last_at, status: state.status(), agents, cost: state.ledger.billed })
    }

    pub fn to_json(&self, id: &str) -> serde_json::Value {
        let Self { launch, started_at, status, agents, cost, .. } = self;
        serde_json::json!({
            "runId": id,
            "name": launch.name,
            "status": status,
            "dryRun": launch.settings.dry_run,
            "agents": agents,
            "costUsd": cost,
            "startedAt": started_at,
            "workspace": launch.workspace.to_string_lossy(),
        })
    }
}

impl RunFolder {
    pub fn at(path: PathBuf) -> Self {
        Self { id: path.file_name().unwrap_or_default().to_string_lossy().into_owned(), path }
    }

    pub fn journal_path(&self) -> PathBuf {
        self.path.join("journal.db")
    }

    /// What agents see as `/tmp`.
    pub fn scratch_path(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// What a detached run would have printed.
    pub fn log_path(&self) -> PathBuf {
        self.path.join("log")
    }

    fn lock_path(&self) -> PathBuf {
        self.path.join("lock")
    }

    pub fn exists(&self) -> bool {
        self.journal_path().is_file()
    }

    pub fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&self.journal_path())?)
    }

    pub fn lock(&self) -> Result<RunLock> {
        let unusable = |error| {
            let cause = format!("cannot lock {}: {error}", self.lock_path().display());
            CommandError::failed(cause, "check that its disk is not full and that its folder can be written")
        };
        let file = File::options().create(true).append(true).open(self.lock_path()).map_err(unusable)?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(RunLock(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
        let id = &self.id;
        let remedy = format!("see it with `fanfold show {id}`, or end it with `fanfold pause {id}`");
        Err(CommandError::refused(format!("run {id} is already running"), remedy))
    }

    pub fn is_live(&self) -> bool {
        File::open(self.lock_path()).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn wait_until_ended(&self) {
        drop(File::open(self.lock_path()).and_then(|file| file.lock_shared()));
    }

    /// Kept as the lock's time, so that finding the latest run opens no journal.
    pub fn last_launched(&self) -> Option<SystemTime> {
        fs::metadata(self.lock_path()).and_then(|metadata| metadata.modified()).ok()
    }

    pub fn state(&self) -> Result<RunState> {
        let mut follower = Follower::new(self.clone())?;
        follower.poll()?;
        Ok(follower.into_state())
    }

    /// `None` for a run that was cut off before its first event.
    pub fn overview(&self) -> Result<Option<Overview>> {
        let Some((first, last)) = self.journal()?.bookends()? else { return Ok(None) };
        let Event::Launched(launch) = first.event else { return Ok(None) };
        Ok(match last.event {
            _ if launch.settings.drafting => Overview::of(&self.state()?),
            Event::Finished { status, agents, cost, .. } => {
                Some(Overview { launch: *launch, started_at: first.at, last_at: last.at, status, agents, cost })
            }
            _ => Overview::of(&self.state()?).map(|overview| Overview { launch: *launch, ..overview }),
        })
    }

    /// Gives the user back what a command had stashed when the run was killed. The caller holds the lock.
    pub fn rescue_stash(&self, ui: &Ui) -> Result<()> {
        let (id, home) = (&self.id, self.scratch_path().with_extension("git"));
        let checkouts = PrivateGit::rescue_stashes(&home).map_err(|error| {
            let cause = format!("run {id} holds stashed work, which may be yours and cannot be put back: {error}");
            CommandError::failed(cause, format!("mend that and try again, or delete {} to give it up", home.display()))
        })?;
        for checkout in checkouts {
            let checkout = clean(&checkout.to_string_lossy());
            ui.say(&format!("Run {id} was cut off with work stashed. It is now in `git stash list`, in {checkout}."));
        }
        Ok(())
    }

    /// Returns how many bytes that freed.
    pub fn remove(&self) -> io::Result<u64> {
        fanfold_workspace::remove_folder(&self.path)
    }
}

impl RunLock {
    pub fn mark_launched(&self) {
        drop(self.0.set_modified(SystemTime::now()));
    }
}
