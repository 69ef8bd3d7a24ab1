//! What agents may read but not change, even in a writable folder, because it would later run outside the sandbox.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use fanfold_workspace::{Repository, find_landmarks, is_git_directory};

use super::{Bounds, Place, credentials::moved, fold_case, real_path};

/// The names by which such things are found. `HEAD` gives away a git directory under another name.
pub(crate) const LANDMARKS: &[&str] = &[".git", "HEAD", ".claude", ".mcp.json", "fanfold.toml"];

/// These matter when the home folder is writable.
#[rustfmt::skip]
const START_UP_FILES: &[&str] = &[
    ".gitconfig", ".config/git", ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".zshenv",
    ".zshrc", ".zprofile", ".zlogin", ".config/fish", ".config/autostart", ".config/systemd", "Library/LaunchAgents",
];

#[derive(Default)]
pub(crate) struct Protected(Mutex<Option<Known>>);

struct Known {
    landmarks: BTreeSet<PathBuf>,
    paths: Arc<BTreeSet<PathBuf>>,
}

impl Protected {
    /// Every protected path in a writable folder as things are now, present or not, given some more landmarks. Links
    /// are listed along with where they lead.
    pub fn refresh(&self, bounds: &Bounds, more: &[PathBuf]) -> Arc<BTreeSet<PathBuf>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut landmarks = known.take().map_or_else(|| survey(bounds), |known| known.landmarks);
        landmarks.extend(more.iter().cloned());
        let paths = Arc::new(expand(bounds, &landmarks));
        known.insert(Known { landmarks, paths }).paths.clone()
    }

    pub(super) fn covers(&self, bounds: &Bounds, place: &Place) -> bool {
        if [&place.host, &place.named].into_iter().any(|path| has_protected_name(path, &bounds.workspace)) {
            return true;
        }
        let latest = self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|known| known.paths.clone());
        let (target, in_workspace) = (fold_case(&place.host), place.host.starts_with(&bounds.workspace));
        // Worktrees are often kept inside a bare repository.
        let encloses_workspace = |path: &Path| bounds.workspace.parent().is_some_and(|parent| parent.starts_with(path));
        let paths = latest.unwrap_or_else(|| self.refresh(bounds, &[]));
        paths.iter().any(|path| target.starts_with(fold_case(path)) && !(in_workspace && encloses_workspace(path)))
    }
}

/// Whatever the case, since a Linux machine can have a file system that ignores it too.
fn has_protected_name(path: &Path, workspace: &Path) -> bool {
    let folded = fold_case(path);
    let inside = fold_case(path.strip_prefix(workspace).unwrap_or(path));
    inside.ancestors().any(|folder| folder.ends_with(".git") || folder.ends_with(".claude/agents"))
        || folded.ends_with(".mcp.json")
        || folded.ends_with("fanfold.toml")
        || is_settings(&folded) && folded.parent().is_some_and(|folder| folder.ends_with(".claude"))
}

fn is_settings(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|n| n.starts_with("settings") && n.ends_with(".json"))
}

fn survey(bounds: &Bounds) -> BTreeSet<PathBuf> {
    let closed = bounds.closed();
    let found = bounds.writable_roots().flat_map(|root| find_landmarks(root, LANDMARKS, &closed));
    // Settings above a writable folder can be links into it, and the folder can itself be `.claude` or `.git`.
    let tops = bounds.writable_roots().flat_map(Path::ancestors);
    let usual = tops.flat_map(|top| LANDMARKS.iter().map(move |name| (top, top.join(name))));
    let usual = usual.filter(|(top, path)| bounds.is_writable(top) || path.symlink_metadata().is_ok());
    found.chain(usual.map(|(_, path)| path)).collect()
}

fn expand(bounds: &Bounds, landmarks: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let home = bounds.home.as_deref();
    let mut git_configs = vec![PathBuf::from("/etc/gitconfig")];
    git_configs.extend(home.into_iter().flat_map(|home| [home.join(".gitconfig"), home.join(".config/git/config")]));
    git_configs.extend(moved(&bounds.setup, "XDG_CONFIG_HOME").map(|config| config.join("git/config")));
    git_configs.extend(moved(&bounds.setup, "GIT_CONFIG_GLOBAL"));

    let mut named = vec![bounds.helper.clone()];
    named.extend(bounds.fences.found(false).cloned());
    named.extend_from_slice(&bounds.setup.guards.server_scripts);
    for hook in &bounds.setup.guards.hooks {
        // The folder too, since scripts load what lies beside them.
        named.extend(hook.scripts.iter().map(|script| script.0.clone()).chain([hook.folder.join(".claude/hooks")]));
    }
    named.extend(home.into_iter().flat_map(|home| START_UP_FILES.iter().map(|file| home.join(file))));
    for landmark in landmarks {
        let folder = landmark.parent().unwrap_or(landmark);
        if landmark.ends_with("HEAD") {
            named.extend(is_git_directory(folder).then(|| folder.to_owned()));
        } else if landmark.ends_with(".claude") {
            // A definition holds an agent's limits, so rewriting one would widen that agent.
            named.extend(["settings.json", "settings.local.json", "agents"].map(|name| landmark.join(name)));
            let files = landmark.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            named.extend(files.filter(|file| is_settings(file)));
        } else {
            named.push(landmark.clone());
        }
        if let Some(repository) = landmark.ends_with(".git").then(|| Repository::at(folder)).flatten() {
            named.extend(repository.trusted_paths(home, &git_configs));
            named.extend([repository.git_dir, repository.common_dir]);
        }
    }
    let links: Vec<_> = named.iter().filter(|path| path.is_symlink()).cloned().collect();
    let resolved = named.iter().filter(|path| !path.starts_with("/proc")).map(|path| real_path(path));
    resolved.chain(links).filter(|path| bounds.is_writable(path)).collect()
}
