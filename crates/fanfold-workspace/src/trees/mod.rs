//! Worktrees. A [`Tree`] is a line of work, kept on a branch of the user's repository. While calls work in it, it has a
//! [`Folder`] from a [`Pool`]: a repository of fanfold's own making, which borrows the user's objects.
//!
//! A folder's git directory is as far out of a sandbox's reach as the user's, and filters run outside the tree. Nothing
//! here enters a nested repository. So no file that an agent leaves in a tree can have git run anything.

mod checkout;
mod filters;
mod merge;
mod pool;
mod save;

use std::path::{Path, PathBuf};

pub(crate) use filters::Filters;
pub use merge::Merge;
pub use pool::{Folder, Pool};
use serde::{Deserialize, Serialize};

use crate::{Git, GitError, Repository, paths, store};

/// Keeps a branch's name within what a file system takes.
const MAX_SLUG_CHARACTERS: usize = 48;

/// The user's repository.
pub struct Origin {
    pub repository: Repository,
    git: Git,
    config: Vec<(String, String)>,
    filters: Filters,
    /// What every tree's branch begins with.
    prefix: &'static str,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree {
    /// Where this is recorded, which also tells one tree from all others.
    #[serde(skip)]
    record: PathBuf,
    pub branch: String,
    /// Where it started.
    pub base: String,
    /// All its work. Unless this is `head`, it is a commit of what the tree has as uncommitted changes.
    pub tip: String,
    head: String,
    /// The git tree that its index holds, while it has uncommitted changes.
    staged: Option<String>,
    last_merge: Option<merge::Intent>,
}

impl Tree {
    /// Its branch is made with its first change.
    pub fn new(record: PathBuf, branch: String, base: String) -> Self {
        Self { record, branch, tip: base.clone(), head: base.clone(), base, staged: None, last_merge: None }
    }

    pub fn load(record: &Path) -> Result<Option<Self>, GitError> {
        Ok(store::load(record)?.map(|tree| Self { record: record.to_owned(), ..tree }))
    }

    pub fn keep(&self) -> Result<(), GitError> {
        Ok(store::keep(&self.record, self)?)
    }

    /// Makes its uncommitted changes part of its history, since other work is about to build on them.
    pub fn seal(&mut self) -> Result<(), GitError> {
        if self.head == self.tip {
            return Ok(());
        }
        self.move_to(self.tip.clone());
        self.keep()
    }

    fn move_to(&mut self, commit: String) {
        (self.head, self.tip, self.staged) = (commit.clone(), commit, None);
    }
}

impl Origin {
    pub fn open(repository: Repository) -> Result<Self, GitError> {
        let git = repository.git().as_user().signed()?;
        let config = git.config()?;
        // Git cannot have a branch and a folder of branches by one name.
        let prefix = if git.commit("refs/heads/fanfold")?.is_some() { "fanfold-" } else { "fanfold/" };
        Ok(Self { filters: Filters::among(&config), repository, git, config, prefix })
    }

    pub fn branch_name(&self, run: &str, id: &str, title: Option<&str>) -> String {
        let title: String = title.unwrap_or_default().chars().take(MAX_SLUG_CHARACTERS).collect();
        let words = title.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
        words.fold(format!("{}{run}/{id}", self.prefix), |name, word| format!("{name}-{}", word.to_lowercase()))
    }

    pub fn commit(&self, name: &str) -> Result<Option<String>, GitError> {
        self.git.commit(name)
    }

    pub fn uncommitted(&self) -> Result<Vec<String>, GitError> {
        let listing = self.git.run(&["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"])?;
        Ok(names(&listing).iter().filter_map(|entry| Some(entry.get(3..)?.to_owned())).collect())
    }

    /// Takes up what has been committed on the tree's branch from outside.
    pub fn follow(&self, tree: &mut Tree) -> Result<(), GitError> {
        match self.commit(&format!("refs/heads/{}", tree.branch))? {
            Some(commit) if commit != tree.tip => {
                tree.move_to(commit);
                tree.keep()
            }
            _ => Ok(()),
        }
    }

    pub fn changed(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        Ok(names(&self.git.run(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to])?))
    }

    pub fn patch(&self, tree: &Tree) -> Result<String, GitError> {
        let patch = self.git.run(&["diff-tree", "-r", "-p", "-M", &tree.base, &tree.tip])?;
        Ok(String::from_utf8_lossy_owned(patch))
    }

    /// A branch that someone else has moved or checked out is theirs, so the tree then takes another.
    fn advance(&self, tree: &mut Tree, commit: &str) -> Result<(), GitError> {
        let name = format!("refs/heads/{}", tree.branch);
        let found = self.git.text(&["for-each-ref", "--format=%(objectname)%(worktreepath)", &name])?;
        if found.starts_with(commit) {
            return Ok(());
        }
        // An attempt that was cut off may have moved it without recording that, which costs only a spare branch.
        if !found.is_empty() && found != tree.tip {
            tree.branch = format!("{}-{}", tree.branch, &commit[..8]);
        }
        self.set_branch(&tree.branch, commit)
    }

    fn set_branch(&self, name: &str, commit: &str) -> Result<(), GitError> {
        let name = format!("refs/heads/{name}");
        self.git.durable().run(&["update-ref", "--create-reflog", "-m", "fanfold: saved", &name, commit]).map(drop)
    }
}

fn names(listing: &[u8]) -> Vec<String> {
    paths(listing).map(|path| path.to_string_lossy().into_owned()).collect()
}
