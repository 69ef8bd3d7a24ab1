//! Merging. The result is worked out among git's objects, so a conflict leaves no trace in any folder.

use std::{collections::BTreeSet, fs::File, path::Path, thread::sleep, time::Duration};

use fanfold_core::CallId;
use serde::{Deserialize, Serialize};

use super::{Origin, Tree, names};
use crate::{GitError, Objection};

/// The user may commit between working a merge out and applying it.
const TRIES: u32 = 8;
/// Editors and shell prompts lock the index for a moment whenever files change.
const LOCK_WAIT: Duration = Duration::from_millis(400);

pub enum Merge {
    Done {
        commit: String,
        files: Vec<String>,
    },
    /// Nothing was changed, because of these paths.
    Blocked {
        paths: Vec<String>,
        message: String,
    },
}

/// Recorded before a merge is applied, so that a call that was cut off finds its own merge and gives the same answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Intent {
    call: CallId,
    tip: String,
    onto: String,
    commit: String,
}

impl Origin {
    pub fn merge_into_tree(
        &self,
        call: CallId,
        source: &mut Tree,
        target: &mut Tree,
        message: Option<&str>,
    ) -> Result<Merge, GitError> {
        let merge = self.work_out(call, source, &target.tip, message)?;
        if let Merge::Done { commit, .. } = &merge
            && !self.git.contains(&target.tip, commit)?
        {
            self.advance(target, commit)?;
            target.move_to(commit.clone());
            target.keep()?;
        }
        Ok(merge)
    }

    /// Merges into whatever the user has checked out. `start` is the commit at which the run began.
    pub fn merge_into_checkout(
        &self,
        call: CallId,
        source: &mut Tree,
        start: &str,
        message: Option<&str>,
        objection: Objection,
    ) -> Result<Merge, GitError> {
        // Another run would take this one's merge, while it is being applied, for uncommitted changes.
        let turn = File::open(&self.repository.git_dir)?;
        // A file system that cannot lock a folder still has git's own lock.
        drop(turn.lock());
        let head = || self.commit("HEAD")?.ok_or_else(|| GitError("your checkout has no commit to merge into".into()));
        for tries_left in (0..TRIES).rev() {
            let onto = head()?;
            if let Some(message) = self.unready(source, start, &onto)? {
                return Ok(Merge::Blocked { paths: Vec::new(), message });
            }
            let merge = self.work_out(call, source, &onto, message)?;
            let Merge::Done { commit, files } = &merge else { return Ok(merge) };
            if self.git.contains(&onto, commit)? {
                return Ok(merge);
            }
            let (paths, reasons): (Vec<_>, Vec<_>) =
                files.iter().filter_map(|file| Some((file.clone(), objection(Path::new(file))?))).unzip();
            if let Some(message) = reasons.into_iter().next() {
                return Ok(Merge::Blocked { paths, message });
            }
            let (paths, message) = (self.in_the_way(&onto, files)?, "your checkout has uncommitted changes to");
            if !paths.is_empty() {
                return Ok(Merge::Blocked { message: format!("{message} {}", paths.join(", ")), paths });
            }
            let careful = ["--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", "--no-squash"];
            let arguments = [&["merge", "--ff-only", "--quiet"][..], &careful, &[commit]].concat();
            // Git finishes even if this process is killed. With the lock as its input, a resume waits for that.
            match self.git.durable().feed_file(&arguments, turn.try_clone()?) {
                Ok(()) => return Ok(merge),
                Err(_) if head()? != onto => {}
                Err(GitError(message)) if tries_left > 0 && message.contains("index.lock") => sleep(LOCK_WAIT),
                Err(GitError(message)) => {
                    return match self.in_the_way(&onto, files)?.join(", ") {
                        changed if changed.is_empty() => Ok(Merge::Blocked { paths, message }),
                        changed => Err(GitError(format!("it may be half done, so look at {changed}. {message}"))),
                    };
                }
            }
        }
        Err(GitError("your checkout kept moving to other commits during the merge".into()))
    }

    /// Why the user's checkout, which is at `onto`, is no place for this tree's work.
    fn unready(&self, source: &Tree, start: &str, onto: &str) -> Result<Option<String>, GitError> {
        if self.repository.is_busy() && !self.git.contains(onto, &source.tip)? {
            return Ok(Some("your checkout is in the middle of a merge or rebase; finish that first".into()));
        }
        let has_left = !self.git.contains(onto, start)? && self.git.contains(&source.tip, start)?;
        Ok(has_left.then(|| {
            let (start, branch) = (&start[..8], &source.branch);
            format!(
                "your checkout has left the commit at which the run began ({start}), and merging {branch} would bring \
                 that in too; check out a branch that has it"
            )
        }))
    }

    fn work_out(&self, call: CallId, source: &mut Tree, onto: &str, message: Option<&str>) -> Result<Merge, GitError> {
        if self.git.contains(onto, &source.tip)? {
            return Ok(match &source.last_merge {
                Some(it) if it.call == call && it.tip == source.tip && self.git.contains(onto, &it.commit)? => {
                    Merge::Done { commit: it.commit.clone(), files: self.changed(&it.onto, &it.commit)? }
                }
                _ => Merge::Done { commit: onto.to_owned(), files: Vec::new() },
            });
        }
        let commit = if message.is_none() && self.git.contains(&source.tip, onto)? {
            source.tip.clone()
        } else {
            let arguments = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, &source.tip];
            let (is_clean, listing) = self.git.ask(&arguments, &[])?;
            let listing = names(&listing);
            let (files, conflicts) = listing.split_first().ok_or_else(|| GitError("git merge-tree failed".into()))?;
            if !is_clean {
                let message = format!("{} conflicts in {}", source.branch, conflicts.join(", "));
                return Ok(Merge::Blocked { paths: conflicts.to_vec(), message });
            }
            let message = message.map_or_else(|| format!("Merge branch '{}'", source.branch), str::to_owned);
            let arguments = ["commit-tree", files, "-p", onto, "-p", &source.tip];
            self.git.durable().feed_for_text(&arguments, format!("{}\n", message.trim_end()).as_bytes())?
        };
        source.move_to(source.tip.clone());
        source.last_merge = Some(Intent { call, tip: source.tip.clone(), onto: onto.into(), commit: commit.clone() });
        source.keep()?;
        Ok(Merge::Done { files: self.changed(onto, &commit)?, commit })
    }

    /// Those of `files` that the user has staged, changed or deleted, or has untracked or ignored files in place of.
    fn in_the_way(&self, head: &str, files: &[String]) -> Result<Vec<String>, GitError> {
        let touched: BTreeSet<_> = self.uncommitted()?.into_iter().collect();
        let tracked: BTreeSet<_> =
            names(&self.git.run(&["ls-tree", "-r", "-z", "--name-only", head])?).into_iter().collect();
        let is_file = |path: &Path| self.repository.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let is_untracked = |path: &Path| is_file(path) && path.to_str().is_some_and(|it| !tracked.contains(it));
        let holds_changes = |file: &str| {
            let folder = format!("{file}/");
            touched.range(folder.clone()..).next().is_some_and(|first| first.starts_with(&folder))
        };
        let is_blocked = |file: &&String| {
            touched.contains(*file) || holds_changes(file) || Path::new(file).ancestors().any(is_untracked)
        };
        Ok(files.iter().filter(is_blocked).cloned().collect())
    }
}
