//! A stash in the user's checkout can hold the user's own work, so each entry is kept in their stash too.

use std::fs;

use super::{PrivateGit, STASH, import::REFLOG_MESSAGE};
use crate::{GitError, exact::settings_text, open_exact, repository::commit_id};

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
                self.git.clone().signed()?.durable().run(&["stash", "store", "-m", REFLOG_MESSAGE, new])?;
            }
            for gone in noted.lines().filter(|id| !entries.iter().any(|entry| entry == id)) {
                let real = self.git.text(&["stash", "list", "--format=%H"])?;
                if let Some(place) = real.lines().position(|id| id == gone) {
                    self.git.run(&["stash", "drop", "--quiet", &format!("stash@{{{place}}}")])?;
                }
            }
        }
        Ok(fs::write(self.note("stash"), entries.join("\n"))?)
    }
}
