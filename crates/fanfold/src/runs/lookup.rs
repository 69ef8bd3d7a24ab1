//! From what the user typed to a run or a call.

use fanfold_core::{CallId, RunState};

use super::{Overview, RunFolder, Runs};
use crate::error::{CommandError, Result};

const MOST_CANDIDATES_SHOWN: usize = 8;

impl Runs {
    /// By its id, the start of its id, or the path of its folder.
    pub fn find(&self, name: &str) -> Result<RunFolder> {
        let exact = if name.contains('/') { self.cwd.join(name) } else { self.root.join(name) };
        if let Some(run) = exact.canonicalize().ok().map(RunFolder::at).filter(RunFolder::exists) {
            return Ok(run);
        }
        let mut matches = self.all();
        matches.retain(|run| !name.is_empty() && run.id.starts_with(name));
        match matches.len() {
            0 => Err(CommandError::refused(format!("there is no run `{name}`"), "see them with `fanfold runs`")),
            1 => Ok(matches.remove(0)),
            _ => Err(ambiguous(name, "runs", matches.iter().map(|run| run.id.clone()))),
        }
    }

    /// The named run, or else this folder's latest.
    pub fn find_or_latest(&self, name: Option<&str>) -> Result<RunFolder> {
        name.map_or_else(|| self.latest(|_| true), |name| self.find(name))
    }

    /// This folder's latest run that is `preferred`, or else its latest.
    pub fn latest(&self, preferred: impl Fn(&Overview) -> bool) -> Result<RunFolder> {
        let mut latest = None;
        for run in self.all() {
            match run.overview() {
                Ok(Some(overview)) if overview.launch.workspace == self.cwd && preferred(&overview) => return Ok(run),
                Ok(Some(overview)) if overview.launch.workspace == self.cwd => drop(latest.get_or_insert(run)),
                // It may be the one that is meant, and an older run must not be taken for it.
                Err(error) if latest.is_none() => {
                    return Err(CommandError::failed(error.detail.message, "name the run; see `fanfold runs`"));
                }
                _ => {}
            }
        }
        let none = || CommandError::refused("no run was started in this folder", "name one from `fanfold runs`");
        latest.ok_or_else(none)
    }
}

/// By its id, or by its label if that is the only call of the latest leg to have it.
pub fn find_call(state: &RunState, name: &str) -> Result<CallId> {
    let by_id = name.parse().ok().filter(|id| state.call(*id).is_some());
    let labelled = state.calls().filter(|call| call.asked.label.as_deref() == Some(name));
    match (by_id, &labelled.map(|call| call.id()).collect::<Vec<_>>()[..]) {
        (Some(id), _) if name.starts_with('c') => Ok(id),
        (_, &[id]) | (Some(id), []) => Ok(id),
        (None, []) => {
            Err(CommandError::refused(format!("this run has no call `{name}`"), "see them with `fanfold show`"))
        }
        (_, several) => Err(ambiguous(name, "calls", several.iter().map(CallId::to_string))),
    }
}

fn ambiguous(name: &str, things: &str, ids: impl ExactSizeIterator<Item = String>) -> CommandError {
    let cause = format!("`{name}` matches {} {things}", ids.len());
    CommandError::refused(
        cause,
        format!("give an id: {}", ids.take(MOST_CANDIDATES_SHOWN).collect::<Vec<_>>().join(", ")),
    )
}
