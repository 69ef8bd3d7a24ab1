//! A folder that is set to one snapshot after another. Ignored files stay, so that builds in it stay warm.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{Bundle, Depot, commit_id, history::History, mirror::Mirror};
use crate::{GitError, Repository, paths, store::clear};

pub struct Replica {
    depot: Depot,
    mirror: Mirror,
    /// The snapshot that the folder was last seen to hold.
    latest: Option<Snapshot>,
}

struct Snapshot {
    commit: String,
    tree: String,
    history: History,
}

impl Replica {
    pub fn create(depot: &Depot, top: &Path) -> Result<Self, GitError> {
        fs::create_dir_all(top)?;
        Ok(Self { depot: depot.clone(), mirror: Mirror::new(depot, &top.canonicalize()?), latest: None })
    }

    pub fn top(&self) -> &Path {
        &self.mirror.top
    }

    /// Gives the folder the files and the history of `commit`, which is `origin` or descends from it. The latest
    /// changes here must have been [taken](Self::take_changes).
    pub fn set(&mut self, origin: &str, commit: &str) -> Result<(), GitError> {
        if self.latest.as_ref().is_some_and(|latest| latest.commit == commit) {
            return Ok(());
        }
        let git = &self.mirror.git;
        git.run(&["read-tree", "--reset", "-u", commit_id(commit)?])?;
        self.mirror.files = paths(&git.run(&["ls-files", "-z"])?).map(Path::to_owned).collect();

        let history = self.depot.history_of(commit)?;
        clear(self.top().join(".git"))?;
        if history.has_commits() {
            let origin = if origin == commit { history.clone() } else { self.depot.history_of(origin)? };
            history.write(self.top(), &self.depot, &self.mirror.index, &origin)?;
        }
        self.latest = Some(Snapshot { commit: commit.into(), tree: git.text(&["write-tree"])?, history });
        Ok(())
    }

    /// What has changed since the last time, if anything has. Ignored files count only if they are among `written`.
    pub fn take_changes(&mut self, written: impl IntoIterator<Item = PathBuf>) -> Result<Option<Bundle>, GitError> {
        let before = self.latest.take().ok_or_else(|| GitError("the folder holds no snapshot".into()))?;
        let inside = written.into_iter().filter_map(|path| Some(path.strip_prefix(&self.mirror.top).ok()?.to_owned()));
        let is_plain = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        self.mirror.also = inside.filter(is_plain).collect();
        let (tree, history) = (self.mirror.tree(&|_| true)?, self.take_commits(&before.history)?);
        if tree == before.tree && history.is_none() {
            self.latest = Some(before);
            return Ok(None);
        }
        let known = Some((&*before.commit, &before.history));
        let bundle = self.depot.snapshot(&tree, history.as_ref().unwrap_or(&before.history), known)?;
        self.latest =
            Some(Snapshot { commit: bundle.commit.clone(), tree, history: history.unwrap_or(before.history) });
        Ok(Some(bundle))
    }

    /// The history, if it has changed, with its new objects copied to the depot.
    fn take_commits(&self, before: &History) -> Result<Option<History>, GitError> {
        let Some(repository) = Repository::at(self.top()).filter(|_| before.has_commits()) else { return Ok(None) };
        let history = History::of(&repository, &|_| true)?.with_stash(&repository)?;
        if history.agrees_with(before) || !history.has_commits() {
            return Ok(None);
        }
        self.depot.unpack(&history.pack_since(before, &repository.git())?)?;
        Ok(Some(history))
    }
}
