//! What `fanfold.once()` remembers across a series. Only the run whose turn it is writes here.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use fanfold_core::{
    Action, Backend, Call, CallId, Cause, Ending, Failure, Footprint, Halt, Host, Job, Pause, Plan, Refusal, Turn,
};
use rusqlite::{Connection, params};
use serde_json::Value;

use super::Series;
use crate::{error::Result, runs::RunFolder, store::database};

/// A row is a step of `fanfold.once()`, in which `run` left the item `taken`, `handled` or `dropped`.
const TABLE: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS items (key TEXT, run TEXT, call INTEGER, step TEXT NOT NULL, \
    PRIMARY KEY (key, run, call)) WITHOUT ROWID";

pub struct Memory {
    connection: Connection,
    /// By a run's folder. Since it is not their turn, this holds for as long as it matters.
    waiting: HashMap<String, bool>,
}

impl Memory {
    pub fn open(series: &Series) -> Result<Self> {
        Ok(Self { connection: database(&series.folder.path, "memory.db", TABLE)?, waiting: HashMap::new() })
    }

    pub fn count(&self) -> Result<u64> {
        let sql = "SELECT count(DISTINCT key) FROM items WHERE step = 'handled'";
        Ok(self.connection.query_row(sql, [], |row| row.get::<_, u32>(0))?.into())
    }

    pub fn clear(&self) -> Result<()> {
        Ok(self.connection.execute_batch("DELETE FROM items")?)
    }

    /// The steps that a resume of `run` must not replay: those of each item that it dropped, which it has to take up
    /// again, and of each that another run has taken over, which would be handled twice.
    pub fn outdated(&mut self, run: &str) -> Result<Vec<CallId>> {
        let sql = "SELECT key, call, dropped FROM (SELECT key, call, max(step = 'handled') OVER item AS handled, \
                   max(step = 'dropped') OVER item AS dropped FROM items WHERE run = ? \
                   WINDOW item AS (PARTITION BY key)) WHERE NOT handled";
        let unfinished: Vec<(String, u32, bool)> =
            self.connection.prepare(sql)?.query_map([run], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let mut outdated = Vec::new();
        for (key, call, is_dropped) in unfinished {
            outdated.extend((is_dropped || self.is_anothers(&key, run)?).then_some(CallId(call)));
        }
        Ok(outdated)
    }

    /// Whether another run has handled the item, or is part of the way through it and waits for a person.
    fn is_anothers(&mut self, key: &str, run: &str) -> Result<bool> {
        let mut others = self.connection.prepare_cached(
            "SELECT run, max(step = 'handled') AS handled FROM items WHERE key = ? AND run != ? GROUP BY run \
             HAVING handled OR NOT max(step = 'dropped')",
        )?;
        for other in others.query_map([key, run], |row| <(String, bool)>::try_from(row))? {
            let (other, handled) = other?;
            if handled || *self.waiting.entry(other).or_insert_with_key(|path| is_waiting(&RunFolder::at(path.into())))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the item is this run's to handle.
    fn take_up(&mut self, key: &str, run: &str, call: CallId) -> Result<bool> {
        let is_free = !self.is_anothers(key, run)?;
        let sql = "DELETE FROM items WHERE key = ? AND run = ? AND (step = 'dropped' OR step = 'taken' AND NOT ?)";
        self.connection.execute(sql, params![key, run, is_free])?;
        if is_free {
            self.note(key, run, call, "taken")?;
        }
        Ok(is_free)
    }

    fn note(&self, key: &str, run: &str, call: CallId, step: &str) -> Result<()> {
        // Only the loss of `handled` would have work paid for twice, so only that is worth a wait for the disk.
        self.connection.pragma_update(None, "synchronous", if step == "handled" { "FULL" } else { "NORMAL" })?;
        self.connection.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", params![key, run, call.0, step])?;
        Ok(())
    }
}

/// It has paused on a question, answered since or not, or it has been resumed and waits for its turn.
fn is_waiting(run: &RunFolder) -> bool {
    run.state().is_ok_and(|state| match &state.ending {
        None | Some(Ending::Paused(Pause::Question)) => true,
        Some(Ending::Paused(_)) => state.open_questions().next().is_some(),
        Some(_) => false,
    })
}

/// Does the steps of `fanfold.once()`, and passes every other call on.
pub struct Remembering {
    pub memory: Arc<Mutex<Memory>>,
    /// The run's folder.
    pub run: String,
    pub rest: Arc<dyn Backend>,
}

#[async_trait]
impl Backend for Remembering {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        self.rest.plan(call)
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let (key, outcome) = match job.call.step.as_deref() {
            Some(Action::Once { key }) => (key.clone(), None),
            Some(Action::Handled { key }) => (key.clone(), Some("handled")),
            Some(Action::Dropped { key }) => (key.clone(), Some("dropped")),
            _ => return self.rest.run(job, host).await,
        };
        host.record(Turn::Task(job.call.prompt.clone()), Footprint::default());
        // A resume must find the step that the memory names.
        host.durable().await?;
        let (memory, run, call) = (self.memory.clone(), self.run.clone(), job.id);
        let step = tokio::task::spawn_blocking(move || {
            let mut memory = memory.lock().expect("no step panics");
            match outcome {
                Some(outcome) => memory.note(&key, &run, call, outcome).map(|()| Value::Null),
                None => memory.take_up(&key, &run, call).map(Value::from),
            }
        });
        let done = step.await.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
        Ok(done.map_err(|error| Failure::new(Cause::StepError, error.detail.message))?)
    }
}
