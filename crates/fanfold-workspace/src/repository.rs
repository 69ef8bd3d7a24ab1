//! Finding a git repository and its commit, from its files, so that nothing that its config names is run.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use crate::exact::read_settings;

/// Git's own limit on references that name references, which stops a cycle.
const MAX_SYMBOLIC_DEPTH: usize = 5;

/// In the git directory of a worktree that fanfold has made.
pub(crate) const TREE_MARK: &str = "fanfold-tree";

/// What the user may be in the middle of.
const UNDER_WAY: [&str; 5] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// One working tree. Its git directories have their links resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub root: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds objects, branches and config. It differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose top folder is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_dir = match dot_git.metadata().ok()?.is_dir() {
            true => dot_git,
            false => root.join(read_settings(&dot_git)?.strip_prefix("gitdir:")?.trim()),
        };
        let git_dir = git_dir.canonicalize().ok().filter(|dir| dir.join("HEAD").symlink_metadata().is_ok())?;
        let common_dir = match read_settings(&git_dir.join("commondir")) {
            Some(text) => git_dir.join(text.trim()).canonicalize().ok().filter(|dir| is_git_directory(dir))?,
            None => git_dir.clone(),
        };
        Some(Self { root: root.into(), git_dir, common_dir })
    }

    pub fn containing(dir: &Path) -> Option<Self> {
        std::path::absolute(dir).ok()?.ancestors().find_map(Self::at)
    }

    /// The one of fanfold's worktrees that holds `dir`. It is the outermost, since an agent could imitate one inside it.
    pub fn tree_containing(dir: &Path) -> Option<Self> {
        dir.ancestors().filter_map(Self::at).filter(|found| found.tree_name().is_some()).last()
    }

    /// If this is one of fanfold's worktrees, what tells it from all others.
    pub fn tree_name(&self) -> Option<String> {
        read_settings(&self.git_dir.join(TREE_MARK))
    }

    /// The git directory whose objects such a worktree borrows.
    pub fn lender(&self) -> Option<PathBuf> {
        let objects = self.tree_name().and_then(|_| read_settings(&self.git_dir.join("objects/info/alternates")))?;
        Path::new(objects.trim()).parent()?.canonicalize().ok().filter(|dir| is_git_directory(dir))
    }

    /// Whether a merge, rebase or the like is unfinished here. A commit from elsewhere would spoil it.
    pub(crate) fn is_busy(&self) -> bool {
        UNDER_WAY.iter().any(|name| self.git_dir.join(name).exists())
    }

    fn head(&self) -> Option<String> {
        if self.common_dir.join("reftable").is_dir() {
            return self.head_from_git();
        }
        let mut value = read_settings(&self.git_dir.join("HEAD"))?;
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            let Some(name) = value.strip_prefix("ref:").map(str::trim) else { return commit_id(&value) };
            if !name.starts_with("refs/") || name.contains("..") {
                return None;
            }
            value = read_settings(&self.common_dir.join(name)).or_else(|| self.packed(name))?;
        }
        None
    }

    fn packed(&self, name: &str) -> Option<String> {
        let path = Some(self.common_dir.join("packed-refs")).filter(|path| path.is_file())?;
        BufReader::new(File::open(path).ok()?)
            .split(b'\n')
            .map_while(Result::ok)
            .find_map(|line| String::from_utf8(line.strip_suffix(name.as_bytes())?.strip_suffix(b" ")?.to_vec()).ok())
    }

    /// Only git reads reftables. Resolving a name touches no object and no index, so it starts no hook or filter.
    fn head_from_git(&self) -> Option<String> {
        commit_id(&self.git().text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok()?)
    }
}

pub(crate) fn commit_id(text: &str) -> Option<String> {
    let id = text.trim();
    (matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.into())
}

/// Whether git would take `dir` for a repository's own directory, whatever its name.
pub fn is_git_directory(dir: &Path) -> bool {
    dir.join("HEAD").is_file()
        && (dir.join("objects").is_dir() && dir.join("refs").is_dir() || dir.join("commondir").is_file())
}

/// The top folder of the working tree that holds `dir`.
pub fn repository_root(dir: &Path) -> Option<PathBuf> {
    Repository::containing(dir).map(|repository| repository.root)
}

/// The commit that is checked out. `None` outside git, and before the first commit.
pub fn head(dir: &Path) -> Option<String> {
    Repository::containing(dir)?.head()
}
