//! The files that git tracks, which are all that a quarantined agent may read, and are never taken for build output.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use fanfold_workspace::{Repository, paths};

use crate::stamp::Stamp;

/// Empty until it is refreshed, outside git, and if git cannot be run.
#[derive(Default)]
pub(crate) struct Tracked(RwLock<Listed>);

#[derive(Default)]
struct Listed {
    /// Of the index that the files were read from.
    stamp: Option<Stamp>,
    files: BTreeSet<PathBuf>,
}

impl Tracked {
    /// Blocks, and runs git if the index has changed.
    pub fn refresh(&self, workspace: &Path) {
        let Some(repository) = Repository::containing(workspace) else { return };
        let stamp = repository.git_dir.join("index").metadata().ok().as_ref().map(Stamp::of);
        if self.0.read().unwrap_or_else(PoisonError::into_inner).stamp != stamp {
            let listed = list(&repository).map_or_default(|files| Listed { stamp, files });
            *self.0.write().unwrap_or_else(PoisonError::into_inner) = listed;
        }
    }

    /// Whether this real path is a tracked file, or a folder with one in it.
    pub fn has(&self, path: &Path) -> bool {
        let listed = self.0.read().unwrap_or_else(PoisonError::into_inner);
        listed.files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
    }
}

fn list(repository: &Repository) -> Option<BTreeSet<PathBuf>> {
    let names = repository.git().run(&["ls-files", "-z"]).ok()?;
    Some(paths(&names).map(|name| repository.root.join(name)).collect())
}
