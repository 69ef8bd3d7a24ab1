//! A stash in the user's checkout can hold the user's own work, so each entry is kept in their stash too.

use std::fs;

use super::{PrivateGit, STASH};
use crate::{Git, GitError, exact::settings_text, git::REFLOG_MESSAGE, open_exact, repository::commit_id};

impl PrivateGit {
    /// The newest entry. The private directory has a later one than the note if the run was killed during a command.
    pub(super) fn top_of_stash(&self) -> Option<String> {
        let left = self.path.canonicalize().and_then(|path| open_exact(&path.join(STASH))).ok().and_then(settings_text);
        commit_id(left.or_else(|| fs::read_to_string(self.note("stash")).ok())?.lines().next()?)
    }

    /// `entries` are newest first, and their objects have been imported.
    pub(super) fn keep_stash(&self, entries: &[String]) -> Result<(), GitError> {
        let noted = fs::read_to_string(self.note("stash")).unwrap_or_default();
        if self.repository.tree_name().is_none() {
            for new in entries.iter().rev().filter(|id| !noted.contains(*id)) {
                self.git.durable().store_in_stash(new)?;
            }
            for gone in noted.lines().filter(|id| !entries.iter().any(|entry| entry == id)) {
                self.git.drop_from_stash(gone)?;
            }
        }
        Ok(fs::write(self.note("stash"), entries.join("\n"))?)
    }
}

impl Git {
    /// Newest first.
    pub(crate) fn stash(&self) -> Result<Vec<String>, GitError> {
        Ok(self.text(&["stash", "list", "--format=%H"])?.lines().map(str::to_owned).collect())
    }

    pub(crate) fn store_in_stash(&self, commit: &str) -> Result<(), GitError> {
        self.clone().signed()?.run(&["stash", "store", "-m", REFLOG_MESSAGE, commit]).map(drop)
    }

    /// Does nothing if it is not there.
    pub(crate) fn drop_from_stash(&self, commit: &str) -> Result<(), GitError> {
        let Some(place) = self.stash()?.iter().position(|entry| entry == commit) else { return Ok(()) };
        self.run(&["stash", "drop", "--quiet", &format!("stash@{{{place}}}")]).map(drop)
    }
}
