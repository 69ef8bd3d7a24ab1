//! Carrying a folder to another machine as git bundles, and its changes back.
//!
//! A *snapshot* is a commit of a folder's files exactly as they are, made in a [`Depot`] so that the user's repository
//! is only ever read. A [`Sender`] takes them of a workspace, and a [`Replica`] is a folder that is set to one.

mod commits;
mod history;
mod landing;
mod mirror;
mod replica;
mod sender;
mod written;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use history::History;
pub use landing::Landing;
pub use replica::Replica;
pub use sender::{Bundle, Sender, holds_secrets, top_folder};

use crate::{Git, GitError};

/// A bundle passes through memory.
const MAX_BYTES: u64 = 2 << 30;
/// A smaller pack is kept as single objects, since git slows down with thousands of packs.
const SMALL_PACK_BYTES: usize = 64 << 10;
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
        // `git bundle unbundle` would walk the whole history for each one.
        let header = bundle.bytes.array_windows().position(|pair| pair == b"\n\n");
        self.unpack(&bundle.bytes[header.ok_or_else(|| GitError("a bundle is cut short".into()))? + 2..])?;
        self.note_shallow(&self.history_of(&bundle.commit)?)
    }

    fn unpack(&self, pack: &[u8]) -> Result<(), GitError> {
        let arguments: &[_] = if pack.len() < SMALL_PACK_BYTES {
            &["unpack-objects", "-q"]
        } else {
            &["index-pack", "--stdin", "--fix-thin"]
        };
        self.git().feed(arguments, pack).map(drop)
    }

    /// What a snapshot changed, for `git apply`.
    pub fn patch(&self, commit: &str) -> Result<Vec<u8>, GitError> {
        self.git().run(&["diff-tree", "--patch", "--binary", &format!("{}^", commit_id(commit)?), commit])
    }

    fn git(&self) -> Git {
        Git::new(&self.folder, &self.folder)
    }

    fn write_commit(&self, object: &[u8]) -> Result<String, GitError> {
        self.git().feed_for_text(&["hash-object", "-w", "-t", "commit", "--stdin"], object)
    }

    fn commit<'a>(&self, tree: &str, parents: impl Iterator<Item = &'a str>, text: &str) -> Result<String, GitError> {
        let parents: String = parents.map(|parent| format!("parent {parent}\n")).collect();
        self.write_commit(
            format!("tree {tree}\n{parents}author {SIGNATURE}\ncommitter {SIGNATURE}\n\n{text}").as_bytes(),
        )
    }

    /// Makes one, and bundles it for someone who has the `known` snapshot, which is its first parent.
    fn snapshot(&self, tree: &str, history: &History, known: Option<(&str, &History)>) -> Result<Bundle, GitError> {
        let is_known = known.is_some_and(|(_, known)| known == history);
        let (tips, others) = if is_known { Default::default() } else { history.tips(self)? };
        let (known, sent) = known.map_or_default(|(commit, history)| (Some(commit), history.objects()));
        let commit = self.commit(tree, known.into_iter().chain(tips.iter().map(String::as_str)), &history.0)?;

        // A bundle needs a reference, and two folders may be taking the same snapshot.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("refs/heads/{}", COUNT.fetch_add(1, Ordering::Relaxed));
        fs::write(self.folder.join(&name), format!("{commit}\n"))?;
        let wanted = others.iter().filter(|id| !sent.contains(id.as_str())).chain([&name]).map(|id| format!("{id}\n"));
        let walk: String = wanted.chain(known.map(|id| format!("^{id}\n"))).collect();
        let bytes = self.git().feed(&["bundle", "create", "--quiet", "-", "--stdin"], walk.as_bytes());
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
