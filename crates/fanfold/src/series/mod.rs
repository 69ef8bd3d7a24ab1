//! Recurring runs. A series is a folder that outlasts its process: what it has handled and spent, and whose turn it is.

mod goal;
mod keeper;
mod memory;
mod turn;

use std::{fs, io, path::PathBuf};

use fanfold_core::{Cost, Digest, Settings};
pub use keeper::keep;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use turn::Turn;

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    purse::Purse,
    runs::{Notify, RunFolder, RunLock},
    store::{self, unwritable},
};

const PLAN: &str = "plan.json";
const STANDING: &str = "standing.json";

pub struct Series {
    /// It is laid out as a run's, with a lock that shows it live, a socket that stops it, and a log.
    pub folder: RunFolder,
}

/// All that each run is started from.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub file: String,
    pub source: String,
    pub script_path: Option<PathBuf>,
    pub args: Option<Value>,
    pub settings: Settings,
    pub count: Option<u64>,
    pub goal: Option<String>,
    pub notify: Option<Notify>,
}

/// How a series is doing, for other terminals.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Standing {
    pub workflow: String,
    pub workspace: PathBuf,
    pub every_ms: u64,
    pub daily_usd: Cost,
    /// Since it was last started.
    pub runs: u64,
    pub last_run: Option<String>,
    /// `None` while a run is under way.
    pub next_at: Option<u64>,
    /// Why it ended.
    pub ending: Option<String>,
}

impl Series {
    pub fn at(machine: &Machine, id: &str) -> Self {
        Self { folder: RunFolder::at(machine.state.join("series").join(id)) }
    }

    /// The same command in the same folder is the same series. With other args, one key may mean another item.
    pub fn usual_id(machine: &Machine, workflow: &str, args: Option<&Value>) -> String {
        let digest = Digest::of(serde_json::json!([machine.cwd.to_string_lossy(), workflow, args]).to_string());
        let words = workflow.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut words: Vec<_> = words.take(3).map(|word| format!("{word:.16}")).collect();
        words.push(format!("{:.8}", digest.to_string()));
        words.join("-")
    }

    pub fn all(machine: &Machine) -> Vec<(Self, Standing)> {
        let entries = fs::read_dir(machine.state.join("series")).into_iter().flatten().flatten();
        let series = entries.map(|entry| Self { folder: RunFolder::at(entry.path()) });
        let mut all: Vec<_> = series.filter_map(|series| series.standing().ok().map(|it| (series, it))).collect();
        all.sort_by_cached_key(|(series, _)| std::cmp::Reverse(series.folder.last_launched()));
        all
    }

    pub fn id(&self) -> &str {
        &self.folder.id
    }

    /// The right to start its runs.
    pub fn lock(&self) -> Result<RunLock> {
        let RunFolder { id, path } = &self.folder;
        store::private_folder(path).map_err(|error| unwritable(path, &error))?;
        let lock = self.folder.lock().map_err(|error| {
            if !self.folder.is_live() {
                return error;
            }
            let remedy = format!("see it with `fanfold series`, or end it with `fanfold stop {id}`");
            CommandError::refused(format!("the series {id} is already running"), remedy)
        })?;
        lock.mark_launched();
        Ok(lock)
    }

    /// The caller holds its lock.
    pub fn begin(&self, plan: &Plan, standing: &Standing) -> Result<()> {
        self.write(PLAN, plan)?;
        self.write(STANDING, standing)
    }

    /// The ceiling that it was last started with, which may not be the one that an older run remembers.
    pub fn daily(&self) -> Option<Cost> {
        self.standing().ok().map(|standing| standing.daily_usd)
    }

    pub fn standing(&self) -> Result<Standing> {
        self.read(STANDING)
    }

    pub fn purse(&self) -> Result<Purse> {
        Purse::open(&self.folder.path)
    }

    /// How many items it has handled.
    pub fn handled(&self) -> Result<u64> {
        memory::Memory::open(self)?.count()
    }

    /// Its next run takes every item for new. What it has spent still counts.
    pub fn forget(&self) -> Result<()> {
        memory::Memory::open(self)?.clear()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.folder.path.join(name);
        fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)).map_err(|error| {
            CommandError::failed(format!("cannot read {}: {error}", path.display()), "start the series again")
        })
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.folder.path.join(name);
        let json = serde_json::to_vec(value).map_err(io::Error::from);
        json.and_then(|json| store::replace(&path, &json)).map_err(|error| unwritable(&path, &error))
    }
}
