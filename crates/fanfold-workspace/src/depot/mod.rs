//! Carrying a folder to another machine as git bundles, and its changes back.
//!
//! A *snapshot* is a commit of a folder's files exactly as they are, made in a [`Depot`] so that the user's repository
//! is only ever read. A [`Sender`] takes them of a workspace, and a [`Replica`] is a folder that is set to one.

mod history;
mod landing;
mod mirror;
mod replica;
mod sender;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use landing::Landing;
pub use replica::Replica;
pub use sender::{Bundle, Sender, holds_secrets, top_folder};

use crate::{Git, GitError};

/// A bundle passes through memory.
const MAX_BYTES: u64 = 2 << 30;
/// Outranks every `.gitattributes`, so that files travel byte for byte.
const NO_CONVERSION: &str = "* -text -eol -filter -ident -working-tree-encoding\n";
/// Fixed, so that equal snapshots have one name.
const SIGNATURE: &str = "fanfold <> 0 +0000";

/// A private repository of snapshots. Every method blocks.
#[derive(Clone)]
pub struct Depot {
    folder: PathBuf,
}

impl Depot {
    /// One that has been opened before.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// Creates it if need be.
    pub fn open(folder: &Path) -> Result<Self, GitError> {
        lay_out(folder)?;
        fs::write(folder.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(folder.join("info/attributes"), NO_CONVERSION)?;
        Ok(Self::at(folder))
    }

    /// Takes in a bundle, whose parent must be here already.
    pub fn receive(&self, bundle: &Bundle) -> Result<(), GitError> {
        let file = self.folder.join(format!("{}.bundle", commit_id(&bundle.commit)?));
        fs::write(&file, &bundle.bytes)?;
        let received = self.git().run(&["bundle".as_ref(), "unbundle".as_ref(), file.as_os_str()]);
        fs::remove_file(file)?;
        received?;
        self.note_shallow(&self.history_of(&bundle.commit)?)
    }

    /// What a snapshot changed, for `git apply`.
    pub fn patch(&self, commit: &str) -> Result<Vec<u8>, GitError> {
        self.git().run(&["diff-tree", "--patch", "--binary", "--no-commit-id", commit_id(commit)?])
    }

    fn git(&self) -> Git {
        Git::new(&self.folder, &self.folder)
    }

    fn commit<'a>(&self, tree: &str, parents: impl Iterator<Item = &'a str>, text: &str) -> Result<String, GitError> {
        let parents: String = parents.map(|parent| format!("parent {parent}\n")).collect();
        let object = format!("tree {tree}\n{parents}author {SIGNATURE}\ncommitter {SIGNATURE}\n\n{text}");
        let id = self.git().feed(&["hash-object", "-w", "-t", "commit", "--stdin"], object.as_bytes())?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// All that `commit` needs, for someone who has `known`.
    fn bundle(&self, commit: String, known: Option<&str>) -> Result<Bundle, GitError> {
        let name = format!("refs/heads/{commit}");
        fs::write(self.folder.join(&name), format!("{commit}\n"))?;
        let range = known.map_or_else(|| name.clone(), |known| format!("{known}..{name}"));
        let bytes = self.git().run(&["bundle", "create", "--quiet", "-", &range]);
        fs::remove_file(self.folder.join(name))?;
        Ok(Bundle { commit, bytes: bytes.and_then(|bytes| within_limit(bytes.len() as u64).map(|()| bytes))? })
    }
}

/// The folders of a git directory.
fn lay_out(git_dir: &Path) -> std::io::Result<()> {
    ["objects/info", "refs/heads", "info"].into_iter().try_for_each(|folder| fs::create_dir_all(git_dir.join(folder)))
}

/// It comes from another machine, and goes in a path and a command line.
fn commit_id(text: &str) -> Result<&str, GitError> {
    let is_id = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(text).ok_or_else(|| GitError("a snapshot's name is not a commit's id".into()))
}

fn within_limit(bytes: u64) -> Result<(), GitError> {
    let too_large = || format!("it is over {} GiB; list what need not travel in .gitignore", MAX_BYTES >> 30);
    if bytes > MAX_BYTES { Err(GitError(too_large())) } else { Ok(()) }
}
