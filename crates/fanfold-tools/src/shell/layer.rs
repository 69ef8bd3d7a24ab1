//! Holding a command to a call's `files`. Mounts cannot express globs, so the command writes to an overlay on the
//! workspace, and only what the claim covers is then carried over. A read-only command gets one too, which tells
//! what it tried to change. Build output stays behind, as [`Leftovers`](super::Leftovers) for the next command.

use std::{
    collections::BTreeSet,
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Once, OnceLock},
    time::SystemTime,
};

use fanfold_core::Footprint;
use fanfold_workspace::{
    Alteration, Altered, Interest, Role, open_folder_creating, overlay_changes, remove_folder, unlock_folders,
};

use super::leftovers::Output;
use crate::{Access, bounds::Bounds, files, rejection::Rejection};

/// Why a command that is held to its `files` could not write even those.
pub const NO_LAYERS: &str = "commands with `files` cannot write the workspace here, though Edit and Write can; that \
                             takes Linux, bubblewrap 0.11 or later, and a FANFOLD_HOME on a disk that can hold an overlay";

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
    /// What it took over from earlier layers.
    pub(super) inherited: Vec<PathBuf>,
    /// What a later command may take over, once this one has ended.
    pub(super) output: OnceLock<Vec<Output>>,
}

/// What is asked while a layer is compared with the workspace.
struct Survey<'a> {
    layer: &'a Layer,
    /// The shell's, so that all its agents share one listing of git's index.
    shared: &'a Bounds,
    listed: Once,
}

#[derive(Default)]
pub(super) struct Carried {
    pub wrote: BTreeSet<String>,
    /// Why not all was kept that the command meant to change.
    pub refusal: Option<String>,
    /// What became of the build output.
    pub remark: Option<String>,
}

impl Layer {
    pub fn new(bounds: Arc<Bounds>, access: Access) -> Result<Self, Rejection> {
        let folder = home(&bounds.scratch).join(format!("{:016x}", fastrand::u64(..)));
        let layer = Self { bounds, access, folder, inherited: Vec::new(), output: OnceLock::new() };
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
    pub(super) fn carry_over(&self, shared: &Bounds) -> Carried {
        let bounds = &*self.bounds;
        unlock_folders(&self.folder);
        let survey = Survey { layer: self, shared, listed: Once::new() };
        let changes = match overlay_changes(&self.upper(), &bounds.workspace, &survey) {
            Ok(changes) => changes,
            Err(error) => {
                let refusal = Some(format!("none of the command's changes were kept, since {error}"));
                return Carried { refusal, ..Carried::default() };
            }
        };
        let (claimed, unclaimed): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|change| change.how != Alteration::Unexamined && self.claims(&change.path, is_folder(change)));
        let (mut strays, output): (Vec<_>, Vec<_>) = unclaimed.into_iter().partition(|it| it.role == Role::Source);
        let is_touched = strays.extract_if(.., |change| change.how == Alteration::Touched).count() > 0;
        let (wrote, faults) = if self.access.read_only {
            let refusal = names(&strays).map(|names| format!("this agent is read-only, and cannot change {names}"));
            (BTreeSet::new(), Vec::from_iter(refusal))
        } else {
            self.keep(claimed, &strays, is_touched)
        };
        let remark = if faults.is_empty() && !is_touched {
            let paths = outermost(&output);
            self.output.get_or_init(|| paths.iter().map(|path| Output::at(path, &bounds.workspace)).collect());
            let new: Vec<_> = output.into_iter().filter(|it| !self.has_inherited(&it.path)).collect();
            names(&new)
                .map(|names| format!("Not saved in the workspace, and seen only by this call's commands: {names}"))
        } else {
            // Builds go by times, and would take what they made from the undone change for fresh.
            names(&output).map(|names| format!("Not kept, since it may come from a change that was undone: {names}"))
        };
        Carried { wrote, refusal: (!faults.is_empty()).then(|| faults.join("; ")), remark }
    }

    fn has_inherited(&self, path: &Path) -> bool {
        self.inherited.iter().any(|known| path.starts_with(known))
    }

    fn claims(&self, path: &Path, is_folder: bool) -> bool {
        !self.access.read_only && self.bounds.claims(path, is_folder)
    }

    /// Makes the claimed changes. Gives what was written, and what went wrong.
    fn keep(&self, claimed: Vec<&Altered>, strays: &[&Altered], is_touched: bool) -> (BTreeSet<String>, Vec<String>) {
        let bounds = &*self.bounds;
        let mut faults = Vec::from_iter(names(strays).map(|names| bounds.outside_claim(&names)));
        let (allowed, barred): (Vec<_>, Vec<_>) =
            claimed.into_iter().partition(|change| bounds.may_replace(&change.path));
        faults.extend(names(&barred).map(|names| format!("{names} is protected, whatever `files` says")));

        // A removal may be one half of a move, and its other half refused.
        let keeps_removed = !faults.is_empty();
        let is_removal = |change: &Altered| matches!(change.how, Alteration::Removed | Alteration::FolderRemoved);
        let mut wrote = BTreeSet::new();
        for change in allowed.into_iter().filter(|change| !(keeps_removed && is_removal(change))) {
            match self.apply(change, keeps_removed || is_touched) {
                Ok(()) if is_folder(change) || change.role == Role::Ignored || change.how == Alteration::Touched => {}
                Ok(()) => drop(wrote.insert(change.path.to_string_lossy().into_owned())),
                Err(error) => faults.push(format!("{} could not be changed: {error}", change.path.display())),
            }
        }
        faults.truncate(MOST_NAMED);
        faults.extend(keeps_removed.then(|| "the command's other writes were kept, and it removed nothing".into()));
        (if wrote.len() > MOST_RECORDED { [Footprint::ANYWHERE.into()].into() } else { wrote }, faults)
    }

    /// Builds go by times. Source is dated now, so that whatever was built without it is stale. Output keeps its own
    /// time, unless it `may_be_false`, having been built with a change that is not kept.
    fn apply(&self, change: &Altered, may_be_false: bool) -> io::Result<()> {
        let target = self.bounds.workspace.join(&change.path);
        match change.how {
            Alteration::Written | Alteration::Touched => {
                let source = self.upper().join(&change.path);
                let modified = match change.role {
                    Role::Source | Role::Litter => None,
                    Role::Ignored if may_be_false => Some(SystemTime::UNIX_EPOCH),
                    Role::Ignored => Some(source.symlink_metadata()?.modified()?),
                };
                files::copy_over(&source, &target, modified)
            }
            Alteration::FolderMade => open_folder_creating(&target).map(drop),
            Alteration::Removed | Alteration::FolderRemoved => files::remove(&target, is_folder(change)),
            Alteration::Unexamined => Ok(()),
        }
    }
}

impl Interest for Survey<'_> {
    fn reaches_into(&self, folder: &Path) -> bool {
        self.layer.claims(folder, true)
    }

    fn wants_whole(&self, folder: &Path) -> bool {
        let (Layer { bounds, access, .. }, name) = (self.layer, folder.to_string_lossy());
        let claim = bounds.setup.guards.claim.as_ref().filter(|_| !access.read_only);
        claim.is_some_and(|claim| claim.takes_in(&name) || claim.singles_out(&name))
    }

    fn is_tracked(&self, path: &Path) -> bool {
        let Bounds { tracked, workspace, .. } = self.shared;
        self.listed.call_once(|| tracked.refresh(workspace));
        tracked.has(&workspace.join(path))
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        let _ = remove_folder(&self.folder);
    }
}

/// Removes the layers that a killed process left. Call it only while no command runs with this [`Setup::scratch`].
///
/// [`Setup::scratch`]: crate::Setup::scratch
pub fn remove_layers(scratch: &Path) {
    let _ = remove_folder(&home(scratch));
}

/// Beside the temporary folder and not in it, where other agents could write.
fn home(scratch: &Path) -> PathBuf {
    scratch.with_extension("layers")
}

fn is_folder(change: &Altered) -> bool {
    matches!(change.how, Alteration::FolderMade | Alteration::FolderRemoved)
}

fn outermost<'a>(changes: &[&'a Altered]) -> Vec<&'a Path> {
    let mut paths: Vec<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
    paths.sort_unstable();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// The outermost paths, as a list in words.
fn names(changes: &[&Altered]) -> Option<String> {
    let paths = outermost(changes);
    let named: Vec<_> = paths.iter().take(MOST_NAMED).map(|path| path.to_string_lossy()).collect();
    let more = if paths.len() > MOST_NAMED { format!(" and {} more", paths.len() - MOST_NAMED) } else { String::new() };
    (!paths.is_empty()).then(|| named.join(", ") + &more)
}
