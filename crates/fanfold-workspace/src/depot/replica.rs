//! A folder that is set to one snapshot after another. Ignored files stay, so that builds in it stay warm.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{Bundle, Depot, commit_id, mirror::Mirror};
use crate::{Git, GitError, Repository, head, paths};

pub struct Replica {
    depot: Depot,
    mirror: Mirror,
    /// The snapshot that the folder was last seen to hold, and its tree.
    latest: Option<(String, String)>,
    /// The commit that was checked out then.
    head: Option<String>,
}

impl Replica {
    pub fn create(depot: &Depot, top: &Path) -> Result<Self, GitError> {
        fs::create_dir_all(top)?;
        Ok(Self { depot: depot.clone(), mirror: Mirror::new(depot, &top.canonicalize()?), latest: None, head: None })
    }

    pub fn top(&self) -> &Path {
        &self.mirror.top
    }

    /// Whether somebody has committed here, or checked out another commit.
    pub fn has_moved(&self) -> bool {
        self.head_now() != self.head
    }

    fn head_now(&self) -> Option<String> {
        Repository::at(self.top()).and_then(|_| head(self.top()))
    }

    /// Gives the folder the files of `commit`, which is `origin` or descends from it, and the history of `origin`. The
    /// latest changes here must have been [taken](Self::take_changes).
    pub fn set(&mut self, origin: &str, commit: &str) -> Result<(), GitError> {
        if self.latest.as_ref().is_some_and(|(latest, _)| latest == commit) && !self.has_moved() {
            return Ok(());
        }
        let (git, git_dir) = (&self.mirror.git, self.top().join(".git"));
        git.run(&["read-tree", "--reset", "-u", commit_id(commit)?])?;
        self.mirror.files = paths(&git.run(&["ls-files", "-z"])?).map(Path::to_owned).collect();

        let history = self.depot.history_of(origin)?;
        drop(fs::remove_dir_all(&git_dir));
        if history.has_commits() {
            history.write(&git_dir, &self.depot)?;
            // Beginning from the mirror's index spares the first `git status` from reading every file.
            fs::copy(&self.mirror.index, git_dir.join("index"))?;
            Git::new(&git_dir, self.top()).run(&["read-tree", "--reset", "HEAD"])?;
        }
        self.head = self.head_now();
        self.latest = Some((commit.into(), git.text(&["write-tree"])?));
        Ok(())
    }

    /// What has changed since the last time, if anything has. Ignored files count only if they are among `written`.
    pub fn take_changes(&mut self, written: impl IntoIterator<Item = PathBuf>) -> Result<Option<Bundle>, GitError> {
        let (parent, before) = self.latest.take().ok_or_else(|| GitError("the folder holds no snapshot".into()))?;
        let inside = written.into_iter().filter_map(|path| Some(path.strip_prefix(&self.mirror.top).ok()?.to_owned()));
        let is_plain = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        self.mirror.also = inside.filter(is_plain).collect();
        let tree = self.mirror.tree(&|_| true)?;
        let bundle = (tree != before)
            .then(|| self.depot.bundle(self.depot.commit(&tree, [&*parent].into_iter(), "")?, Some(&parent)))
            .transpose()?;
        self.latest = Some((bundle.as_ref().map_or(parent, |bundle| bundle.commit.clone()), tree));
        Ok(bundle)
    }
}
