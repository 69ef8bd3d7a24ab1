//! An index that follows a folder, so that a snapshot reads only the files that have changed.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use fanfold_core::Digest;

use super::{Depot, within_limit};
use crate::{Git, GitError, Walk, exact::open_exact};

pub(super) struct Mirror {
    pub top: PathBuf,
    pub git: Git,
    pub index: PathBuf,
    /// What the index holds.
    pub files: BTreeSet<PathBuf>,
    /// What the next snapshot takes as well, although git would ignore it.
    pub also: BTreeSet<PathBuf>,
}

impl Mirror {
    /// `top` has its links resolved.
    pub fn new(depot: &Depot, top: &Path) -> Self {
        let index = depot.folder.join(format!("index-{}", Digest::of(top.as_os_str().as_bytes())));
        for left_over in [index.clone(), index.with_extension("lock")] {
            drop(fs::remove_file(left_over));
        }
        let git = Git::new(&depot.folder, top).with("GIT_INDEX_FILE", &index);
        Self { top: top.into(), git, index, files: BTreeSet::new(), also: BTreeSet::new() }
    }

    /// The id of a tree of the files that are `wanted`. One that was taken before stays, even if it is ignored.
    pub fn tree(&mut self, wanted: &dyn Fn(&Path) -> bool) -> Result<String, GitError> {
        let walk = Walk::new(&self.top, |path, _| wanted(path))?;
        let mut files: BTreeSet<PathBuf> =
            walk.filter_map(|found| Some(found.path.strip_prefix(&self.top).ok()?.into())).collect();
        let is_wanted = |path: &&PathBuf| {
            let path = self.top.join(path);
            path.ancestors().take_while(|step| *step != self.top).all(|step| !step.ends_with(".git") && wanted(step))
                && path.parent().is_some_and(|folder| open_exact(folder).is_ok())
                && path.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_symlink())
        };
        let kept = self.files.union(&self.also).filter(|path| !files.contains(*path)).filter(is_wanted);
        files.extend(kept.cloned().collect::<Vec<_>>());
        let sizes = files.iter().filter_map(|path| Some(self.top.join(path).symlink_metadata().ok()?.len()));
        within_limit(sizes.sum())?;

        self.git
            .update_index(&["--force-remove"], self.files.difference(&files).map(|it| it.as_os_str().as_bytes()))?;
        self.git.update_index(&["--add", "--remove", "--replace"], files.iter().map(|it| it.as_os_str().as_bytes()))?;
        (self.files, self.also) = (files, BTreeSet::new());
        self.git.text(&["write-tree"])
    }
}
