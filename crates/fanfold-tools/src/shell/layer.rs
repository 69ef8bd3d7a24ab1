//! Holding a command to a call's `files`. Mounts cannot express globs, so the command writes to an overlay on the
//! workspace, and only what the claim covers is then carried over. A read-only command gets one too, which tells
//! what it tried to change.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use fanfold_core::Footprint;
use fanfold_workspace::{Alteration, Altered, overlay_changes, unlock_folders};

use crate::{Access, bounds::Bounds, files, rejection::Rejection};

const MOST_NAMED: usize = 10;
/// More paths than this would swell the journal.
const MOST_RECORDED: usize = 200;

/// One command's overlay, which is removed when this is dropped.
pub(crate) struct Layer {
    /// The call's own, which hold its claim.
    pub bounds: Arc<Bounds>,
    /// The call's own. If it is read-only, nothing is carried over.
    pub access: Access,
    folder: PathBuf,
}

#[derive(Default)]
pub(super) struct Carried {
    pub wrote: BTreeSet<String>,
    /// Why not all was kept that the command meant to change.
    pub refusal: Option<String>,
    /// Names the build output that was dropped.
    pub remark: Option<String>,
}

impl Layer {
    /// Beside the temporary folder and not in it, where other agents could write.
    pub fn new(bounds: Arc<Bounds>, access: Access) -> Result<Self, Rejection> {
        let folder = bounds.scratch.with_extension("masks").join(format!("layer-{:016x}", fastrand::u64(..)));
        let layer = Self { bounds, access, folder };
        for folder in [layer.upper(), layer.work()] {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.map_err(|error| Rejection::Failed(format!("Could not create {}: {error}", folder.display())))?;
        }
        Ok(layer)
    }

    pub fn upper(&self) -> PathBuf {
        self.folder.join("upper")
    }

    pub fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    /// Blocks. Call it once the command has ended.
    pub(super) fn carry_over(&self) -> Carried {
        let bounds = &*self.bounds;
        unlock_folders(&self.folder);
        let claims = |path: &Path, is_folder| !self.access.read_only && bounds.claims(path, is_folder);
        let changes = match overlay_changes(&self.upper(), &bounds.workspace, &|path| claims(path, true)) {
            Ok(changes) => changes,
            Err(error) => {
                let refusal = Some(format!("none of the command's changes were kept, since {error}"));
                return Carried { refusal, ..Carried::default() };
            }
        };
        let (claimed, unclaimed): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| claims(&change.path, is_folder(change)));
        let (output, strays): (Vec<_>, Vec<_>) = unclaimed.into_iter().partition(|change| change.ignored);
        if self.access.read_only {
            let refusal = names(&strays).map(|names| format!("this agent is read-only, and cannot change {names}"));
            return Carried { refusal, ..Carried::default() };
        }
        let mut faults = Vec::from_iter(names(&strays).map(|names| bounds.outside_claim(&names)));
        let (allowed, barred): (Vec<_>, Vec<_>) =
            claimed.into_iter().partition(|change| bounds.may_replace(&change.path));
        faults.extend(names(&barred).map(|names| format!("{names} is protected, whatever `files` says")));

        // A removal may be one half of a move, and its other half refused.
        let keeps_removed = !faults.is_empty();
        let is_removal = |change: &Altered| matches!(change.how, Alteration::Removed | Alteration::FolderRemoved);
        let mut wrote = BTreeSet::new();
        for change in allowed.into_iter().filter(|change| !(keeps_removed && is_removal(change))) {
            match self.apply(change) {
                Ok(()) if is_folder(change) || change.ignored => {}
                Ok(()) => drop(wrote.insert(change.path.to_string_lossy().into_owned())),
                Err(error) => faults.push(format!("{} could not be changed: {error}", change.path.display())),
            }
        }
        faults.truncate(MOST_NAMED);
        faults.extend(keeps_removed.then(|| "the command's other writes were kept, and it removed nothing".into()));
        Carried {
            wrote: if wrote.len() > MOST_RECORDED { [Footprint::ANYWHERE.into()].into() } else { wrote },
            refusal: (!faults.is_empty()).then(|| faults.join("; ")),
            remark: names(&output).map(|names| format!("Not kept, being ignored and not among your files: {names}")),
        }
    }

    fn apply(&self, change: &Altered) -> io::Result<()> {
        let target = self.bounds.workspace.join(&change.path);
        match change.how {
            Alteration::Written => files::copy_over(&self.upper().join(&change.path), &target),
            Alteration::FolderMade => files::open_folder_creating(&target).map(drop),
            Alteration::Removed | Alteration::FolderRemoved => files::remove(&target, is_folder(change)),
        }
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        unlock_folders(&self.folder);
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn is_folder(change: &Altered) -> bool {
    matches!(change.how, Alteration::FolderMade | Alteration::FolderRemoved)
}

/// The outermost paths, as a list in words.
fn names(changes: &[&Altered]) -> Option<String> {
    let mut paths: Vec<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
    paths.sort_unstable();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let named: Vec<_> = paths.iter().take(MOST_NAMED).map(|path| path.to_string_lossy()).collect();
    let more = if paths.len() > MOST_NAMED { format!(" and {} more", paths.len() - MOST_NAMED) } else { String::new() };
    (!paths.is_empty()).then(|| named.join(", ") + &more)
}
