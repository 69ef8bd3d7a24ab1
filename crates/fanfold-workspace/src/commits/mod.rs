//! Commits from inside a sandbox, where the real git directory is never writable.
//!
//! A command gets a private git directory in its place, which is brought up to date before and read back after. Git is
//! never run on that directory outside the sandbox: [`PrivateGit::EXPORT`] turns it into bytes, and those are checked.

mod import;
mod rescue;
mod stash;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use fanfold_core::Digest;
pub use import::Objection;

use crate::{
    Git, GitError, Repository,
    git::{IDENTITY, list_refs},
    store::{clear, copy_with_time},
    trees::Filters,
};

/// Parts of the real git directory that the private one shows, read-only, and the names that it gives them.
#[rustfmt::skip]
const LENT: [(&str, &str); 7] = [
    ("objects", "borrowed/objects"), ("lfs", "borrowed/lfs"), ("git-crypt", "git-crypt"), ("hooks", "hooks"),
    ("info", "info"), ("modules", "modules"), ("worktrees", "worktrees"),
];
const STASH: &str = "refs/stash";

/// For one command, while no other uses it. It lasts between commands, and with it a stash or a rebase under way.
pub struct PrivateGit {
    pub repository: Repository,
    pub path: PathBuf,
    git: Git,
    pub(crate) before: State,
}

#[derive(PartialEq)]
pub(crate) struct State {
    /// A reference's full name, or a commit.
    pub head: String,
    pub refs: BTreeMap<String, String>,
    /// As `ls-files --stage -z` prints it.
    pub index: Vec<u8>,
}

impl PrivateGit {
    /// A script to run in the sandbox, with the working tree as `$1` and [`Self::known`] as its input.
    pub const EXPORT: &str = r#"set -e; cd "$1"
        git symbolic-ref --quiet HEAD || git rev-parse --verify HEAD
        git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags
        git stash list --format='%H refs/stash'
        printf '\0'; git ls-files --stage -z; printf '\0'
        { git stash list --format=%H; cat; } | git pack-objects --quiet --revs --local --all --indexed-objects --stdout"#;

    /// Makes it, under `home`, as `repository` is now. `index` stands in for the real index, and `is_hidden` tells
    /// which of the real files agents may not read. `None` while the user is in the middle of a merge or the like.
    pub fn prepare(
        repository: Repository,
        home: &Path,
        index: Option<&Path>,
        is_hidden: impl Fn(&Path) -> bool,
    ) -> Result<Option<Self>, GitError> {
        if repository.is_busy() {
            return Ok(None);
        }
        let name = repository.tree_name().unwrap_or_else(|| repository.git_dir.display().to_string());
        let private = Self::at(home.join(Digest::of(name).to_string()), repository)?;
        private.renew(index, is_hidden)?;
        private.note_checkout()?;
        Ok(Some(private))
    }

    fn at(path: PathBuf, repository: Repository) -> Result<Self, GitError> {
        let git = repository.git().as_user();
        let before = State { head: head(&git)?, refs: git.refs()?, index: git.run(&["ls-files", "--stage", "-z"])? };
        Ok(Self { path, repository, git, before })
    }

    /// Each real folder that is to be mounted inside it, and where commands find that.
    pub fn loans(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let Repository { git_dir, common_dir, .. } = &self.repository;
        LENT.iter().map(|(real, name)| (common_dir.join(real), git_dir.join(name))).filter(|(real, _)| real.is_dir())
    }

    /// The history that need not be exported.
    pub fn known(&self) -> String {
        self.before.refs.values().map(String::as_str).chain(self.before.commit()).map(|id| format!("^{id}\n")).collect()
    }

    /// A command may have left a link at any name here, so each is removed before it is written.
    fn renew(&self, index: Option<&Path>, is_hidden: impl Fn(&Path) -> bool) -> Result<(), GitError> {
        let Repository { git_dir, common_dir, .. } = &self.repository;
        let folder = |path: PathBuf| match path.symlink_metadata() {
            Ok(found) if found.is_dir() => Ok(path),
            _ => clear(&path).and_then(fs::create_dir).map(|()| path),
        };
        fs::create_dir_all(&self.path)?;
        let fresh = |name: &str| clear(self.path.join(name));
        let stash = self.top_of_stash().map(|id| format!("{id} {STASH}\n"));
        for name in ["refs", "borrowed"].into_iter().chain(LENT.map(|(_, name)| name)) {
            fs::create_dir(fresh(name)?)?;
        }
        let info = folder(folder(self.path.join("objects"))?.join("info"))?;
        // Only from an absolute path does git-lfs find the objects that lie beside them.
        fs::write(clear(info.join("alternates"))?, git_dir.join(LENT[0].1).as_os_str().as_encoded_bytes())?;
        fresh("commondir")?;
        fresh("index.lock")?;

        let head = &self.before.head;
        fs::write(fresh("HEAD")?, format!("{}{head}\n", if head.starts_with("refs/") { "ref: " } else { "" }))?;
        fs::write(fresh("packed-refs")?, list_refs(&self.before.refs) + &stash.unwrap_or_default())?;

        let mut copies = vec![
            (index.map_or_else(|| git_dir.join("index"), Path::to_owned), "index".to_owned()),
            (common_dir.join("shallow"), "shallow".into()),
            (common_dir.join("config"), "inherited".into()),
        ];
        let names = git_dir.read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        copies.extend(names.filter(|name| name.starts_with("sharedindex.")).map(|name| (git_dir.join(&name), name)));
        for (real, name) in copies {
            let copy = fresh(&name)?;
            if real.is_file() && (name == "index" || !is_hidden(&real)) {
                copy_with_time(&real, &copy)?;
            }
        }
        Ok(fs::write(fresh("config")?, self.config()?)?)
    }

    /// Git takes a directory's format from its own config alone, so what is inherited does not change that.
    fn config(&self) -> Result<String, GitError> {
        let format = self.git.text(&["rev-parse", "--show-object-format"])?;
        let (name, email) = IDENTITY;
        let user = if self.git.knows_user()? { String::new() } else { format!("[user]\nname={name}\nemail={email}\n") };
        // The real config may be hidden from agents, and their commits must be encrypted all the same.
        let filters = Filters::among(&self.git.config()?).config();
        // Signing keys are hidden from agents.
        Ok(format!(
            "[include]\npath=inherited\n[core]\nrepositoryformatversion=1\nbare=false\nfsmonitor=false\n\
             [extensions]\nobjectformat={format}\n[commit]\ngpgsign=false\n[tag]\ngpgsign=false\n\
             [lfs]\nskipdownloaderrors=true\n[gc]\nauto=0\n[maintenance]\nauto=false\n{user}{filters}"
        ))
    }

    /// A file of fanfold's own, beside the directory and so out of reach.
    fn note(&self, name: &str) -> PathBuf {
        self.path.with_extension(name)
    }
}

fn head(git: &Git) -> Result<String, GitError> {
    match git.ask(&["symbolic-ref", "--quiet", "HEAD"], &[])? {
        (true, name) => Ok(String::from_utf8_lossy(&name).trim_end().to_owned()),
        _ => git.text(&["rev-parse", "--verify", "HEAD"]),
    }
}
