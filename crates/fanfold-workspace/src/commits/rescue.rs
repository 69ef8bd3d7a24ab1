//! A run that is killed during a command never imports what that command stashed, which may be the user's own work.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{PrivateGit, STASH};
use crate::{
    GitError, Repository,
    exact::settings_text,
    open_exact,
    repository::commit_id,
    store::{clear, inside},
};

/// The note that names the user's checkout. A worktree's private directory has none.
const CHECKOUT: &str = "checkout";

impl PrivateGit {
    pub(super) fn note_checkout(&self) -> io::Result<()> {
        if self.repository.tree_name().is_some() {
            return Ok(());
        }
        fs::write(self.note(CHECKOUT), self.repository.root.as_os_str().as_bytes())
    }

    /// Adds to the user's stash each entry that only a private directory under `home` has, and gives the checkouts
    /// that got any. No command may be running.
    pub fn rescue_stashes(home: &Path) -> Result<Vec<PathBuf>, GitError> {
        let mut checkouts = Vec::new();
        for note in inside(home).filter(|path| path.extension().is_some_and(|it| it == CHECKOUT)) {
            let path = note.canonicalize()?.with_extension("");
            let noted = fs::read_to_string(path.with_extension("stash")).unwrap_or_default();
            let log = open_exact(&path.join("logs").join(STASH)).ok().and_then(settings_text).unwrap_or_default();
            let entries = log.lines().rev().filter_map(|line| commit_id(line.split(' ').nth(1)?));
            let mut entries: Vec<_> = entries.filter(|id| !noted.contains(id)).collect();
            if entries.is_empty() {
                continue;
            }
            let root = PathBuf::from(OsStr::from_bytes(&fs::read(&note)?));
            let gone = || GitError(format!("{} is no longer a repository", root.display()));
            let private = Self::at(path, Repository::at(&root).ok_or_else(gone)?)?;
            private.import_objects(&entries)?;
            private.import_large_files()?;
            // Nothing is dropped, since the command may have been halfway through taking an entry back.
            entries.extend(noted.lines().map(str::to_owned));
            private.keep_stash(&entries)?;
            checkouts.push(root);
        }
        Ok(checkouts)
    }

    /// Git is shown a copy of the objects alone, with none of the links, alternates or config that a command may have left.
    fn import_objects(&self, commits: &[String]) -> Result<(), GitError> {
        let (objects, copy) = (self.path.join("objects"), clear(self.note("objects"))?);
        for path in inside(&objects).filter(|folder| !folder.ends_with("info")).flat_map(|folder| inside(&folder)) {
            if let (Ok(mut file), Ok(name), true) = (open_exact(&path), path.strip_prefix(&objects), path.is_file()) {
                fs::create_dir_all(copy.join(name).with_file_name(""))?;
                io::copy(&mut file, &mut File::create(copy.join(name))?)?;
            }
        }
        fs::create_dir_all(copy.join("info"))?;
        fs::write(copy.join("info/alternates"), self.repository.common_dir.join("objects").as_os_str().as_bytes())?;
        let wanted = commits.join("\n") + "\n" + &self.known();
        let arguments = ["pack-objects", "--quiet", "--revs", "--local", "--stdout"];
        let pack = self.git.clone().with("GIT_OBJECT_DIRECTORY", &copy).feed(&arguments, wanted.as_bytes());
        clear(copy)?;
        self.git.durable().feed(&["unpack-objects", "-q", "--strict"], &pack?).map(drop)
    }
}
