//! The folders in which trees are checked out, shared by all runs on one repository.
//!
//! A lock keeps a folder to one live run. A mark, set before any call works there and cleared once the work is on its
//! branch, keeps it to one tree even after a crash.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use fanfold_core::Digest;
use serde::{Deserialize, Serialize};

use super::{Origin, Tree};
use crate::{
    Git, GitError, Repository, paths, remove_folder,
    store::{self, inside},
};

const LEASE: &str = "lease.json";

pub struct Pool {
    path: PathBuf,
    origin: PathBuf,
}

/// Held for as long as this lives.
pub struct Folder {
    /// The top of the working tree.
    pub root: PathBuf,
    pub(super) path: PathBuf,
    pub(super) lease: Lease,
    /// The tip and head that the files are known to stand for.
    pub(super) shows: Option<(String, String)>,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lease {
    origin: PathBuf,
    /// The record of the latest tree to work here.
    tenant: PathBuf,
    /// That tree, for as long as the folder may hold work that its branch does not.
    pub unsaved: Option<Tree>,
    /// Stands for the set-up that has been done here.
    pub set_up: Option<Digest>,
}

impl Pool {
    /// `home` holds the pools of all repositories.
    pub fn new(home: &Path, origin: &Origin) -> Self {
        let origin = origin.repository.root.clone();
        Self { path: home.join(&Digest::of(origin.as_os_str().as_encoded_bytes()).to_string()[..12]), origin }
    }

    /// The folder in which a run that was cut off left work of this tree's.
    pub fn abandoned_by(&self, tree: &Tree) -> Result<Option<Folder>, GitError> {
        let is_its = |(_, lease): &(_, Lease)| lease.tenant == tree.record && lease.unsaved.is_some();
        let Some((path, _)) = leases(&self.path).find(is_its) else { return Ok(None) };
        // Others take the lock only to look, or to save the work.
        let lock = lock_file(&path)?;
        lock.lock()?;
        Ok(Some(Folder::held(path, lock, &self.origin)?).filter(Folder::is_unsaved))
    }

    /// A free folder: for choice the one that the tree had last, with its build output. Failing any, a new one.
    pub fn take(&self, tree: &Tree) -> Result<Folder, GitError> {
        let own = leases(&self.path).filter(|(_, lease)| lease.tenant == tree.record).map(|(path, _)| path);
        let mut candidates = own.chain((1..).map(|number: u32| self.path.join(number.to_string())));
        loop {
            let path = candidates.next().expect("numbers do not run out");
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            if let Some(folder) = Folder::try_hold(path, &self.origin)?.filter(|folder| !folder.is_unsaved()) {
                return Ok(folder);
            }
        }
    }

    /// Saves what runs that were cut off have left in any pool under `home`, if `is_over` says of a tree's record that
    /// its run will not go on. Gives the branches that now hold it.
    pub fn salvage(home: &Path, is_over: impl Fn(&Path) -> bool) -> Result<Vec<String>, GitError> {
        let mut branches = Vec::new();
        for (path, lease) in all_leases(home).filter(|(_, lease)| lease.unsaved.is_some() && is_over(&lease.tenant)) {
            // Without the objects that it borrows, there is nowhere to save it.
            let Some(repository) = Repository::at(&lease.origin) else { continue };
            let Some(mut folder) = Folder::try_hold(path, &lease.origin)? else { continue };
            let Some(marked) = folder.lease.unsaved.clone() else { continue };
            let spare = Tree { record: folder.path.join("tree.json"), ..marked };
            let mut tree = Tree::load(&folder.lease.tenant)?.unwrap_or(spare);
            let saved = folder.save(&Origin::open(repository)?, &mut tree)?;
            branches.extend(saved.into_iter().map(|(name, _)| name));
        }
        Ok(branches)
    }

    /// Empties the folders that hold no unsaved work and have been idle for `age`. Gives their number and size.
    pub fn sweep(home: &Path, age: Duration, only_count: bool) -> Result<(usize, u64), GitError> {
        let (mut count, mut bytes) = (0, 0);
        for (path, lease) in all_leases(home) {
            let idle = path.join(LEASE).metadata()?.modified()?.elapsed().unwrap_or_default();
            let folder = Folder::try_hold(path, &lease.origin)?;
            let Some(folder) = folder.filter(|folder| idle >= age && !folder.is_unsaved()) else { continue };
            count += 1;
            if !only_count {
                // The lock's file stays, or two runs could each lock one of that name.
                fs::remove_file(folder.path.join(LEASE))?;
                bytes += if folder.root.exists() { remove_folder(&folder.root)? } else { 0 };
            }
        }
        Ok((count, bytes))
    }
}

impl Folder {
    fn try_hold(path: PathBuf, origin: &Path) -> io::Result<Option<Self>> {
        let lock = lock_file(&path)?;
        match lock.try_lock() {
            Ok(()) => Self::held(path, lock, origin).map(Some),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn held(path: PathBuf, lock: File, origin: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let lease = Lease { origin: origin.to_owned(), ..store::load(&path.join(LEASE))?.unwrap_or_default() };
        // Some builds take the project's name from its folder.
        let root = path.join("files").join(origin.file_name().unwrap_or("project".as_ref()));
        Ok(Self { root, path, lease, shows: None, _lock: lock })
    }

    pub fn is_unsaved(&self) -> bool {
        self.lease.unsaved.is_some()
    }

    pub fn is_set_up(&self, setup: Digest) -> bool {
        self.lease.set_up == Some(setup)
    }

    pub fn note_set_up(&mut self, setup: Digest) -> Result<(), GitError> {
        self.lease.set_up = Some(setup);
        self.keep_lease()
    }

    /// Call it before anything works in the folder.
    pub fn mark_unsaved(&mut self, tree: &Tree) -> Result<(), GitError> {
        (self.lease.tenant, self.lease.unsaved) = (tree.record.clone(), Some(tree.clone()));
        self.keep_lease()
    }

    pub(super) fn keep_lease(&self) -> Result<(), GitError> {
        Ok(store::keep(&self.path.join(LEASE), &self.lease)?)
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.root.join(".git")
    }

    /// It finds the user's list of files to ignore and runs their filters, but heeds no other config of theirs.
    pub(super) fn git(&self, origin: &Origin) -> io::Result<Git> {
        let nowhere = self.path.join("empty");
        fs::create_dir_all(&nowhere)?;
        let git = Git::new(&self.git_dir(), &self.root).as_user();
        let git = git.with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1");
        Ok(origin.filters.apply(git, &origin.repository, &nowhere))
    }

    /// The folders of the submodules that nothing has cloned. Git does not see what is written there.
    pub(super) fn hollow_submodules(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        if !self.root.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listing = git.run(&["ls-files", "-z", "--format=%(objectmode)/%(path)"])?;
        let folders = paths(&listing).filter_map(|entry| Some(self.root.join(entry.strip_prefix("160000").ok()?)));
        Ok(folders.filter(|it| it.is_dir() && is_direct(it) && !it.join(".git").exists()).collect())
    }
}

/// Whether it is there, with no link on the way.
pub(super) fn is_direct(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

fn lock_file(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join("lock"))
}

/// Read without the locks, so each may be out of date.
fn leases(pool: &Path) -> impl Iterator<Item = (PathBuf, Lease)> + use<> {
    inside(pool).filter_map(|path| store::load(&path.join(LEASE)).ok().flatten().map(|lease| (path, lease)))
}

fn all_leases(home: &Path) -> impl Iterator<Item = (PathBuf, Lease)> {
    inside(home).flat_map(|pool| leases(&pool))
}
