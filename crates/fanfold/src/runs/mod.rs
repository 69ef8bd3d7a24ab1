//! The runs on this machine. Each is a folder that holds all it needs, so a copy of it resumes elsewhere.

mod clock;
pub mod control;
mod folder;
mod follow;
mod lookup;
mod notify;
mod script;
mod standing;
pub mod steer;
pub mod transcript;

use std::{cmp::Reverse, fs, path::PathBuf};

pub use clock::Clock;
use fanfold_engine::Journal;
pub use folder::{Overview, RunFolder, RunLock};
pub use follow::Follower;
pub use lookup::find_call;
pub use notify::{Notifier, Notify};
pub use standing::{Pace, Stance, Standing, elapsed};

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    store,
};

/// No letters that look like digits. Ids are random from the first character, so a short prefix names one.
const ID_ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 10;

pub struct Runs {
    root: PathBuf,
    cwd: PathBuf,
}

impl Runs {
    pub fn new(machine: &Machine) -> Self {
        Self { root: machine.state.join("runs"), cwd: machine.cwd.clone() }
    }

    pub fn create(&self) -> Result<(RunFolder, RunLock, Journal)> {
        let id: String =
            (0..ID_LENGTH).map(|_| char::from(ID_ALPHABET[fastrand::usize(..ID_ALPHABET.len())])).collect();
        let run = RunFolder::at(self.root.join(id));
        store::private_folder(&run.path).map_err(|error| {
            let cause = format!("cannot make a folder for the run in {}: {error}", self.root.display());
            CommandError::failed(cause, store::REMEDY)
        })?;
        let prepare = || Ok((run.lock()?, Journal::create(&run.journal_path())?));
        let (lock, journal) = prepare().inspect_err(|_: &CommandError| drop(run.remove()))?;
        Ok((run, lock, journal))
    }

    /// The most recently launched or resumed first.
    pub fn all(&self) -> Vec<RunFolder> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut runs: Vec<_> = entries.map(|entry| RunFolder::at(entry.path())).filter(RunFolder::exists).collect();
        runs.sort_by_cached_key(|run| Reverse(run.last_launched()));
        runs
    }
}
