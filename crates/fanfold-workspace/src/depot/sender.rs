//! Snapshots of workspaces, each sent as what it adds to those before it.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Depot, history::History, mirror::Mirror};
use crate::{GitError, Repository, entries};

/// Keeps a machine that joins late from fetching thousands of bundles.
const LONGEST_CHAIN: usize = 32;
/// A run may have thousands of worktrees, and each source holds a list of files.
const MOST_SOURCES: usize = 64;

pub struct Bundle {
    /// The snapshot that it brings.
    pub commit: String,
    pub bytes: Vec<u8>,
}

pub struct Sender {
    pub(super) depot: Depot,
    /// A folder that outlasts the depot.
    pub(super) notes: PathBuf,
    /// Snapshots, each of whose bundles needs only the one before.
    chain: Vec<String>,
    sources: HashMap<PathBuf, Source>,
    /// The history cannot be bundled, as in a partial clone, so files go alone.
    without_history: Option<GitError>,
}

struct Source {
    mirror: Mirror,
    history: Option<History>,
    tracked: BTreeSet<PathBuf>,
    /// Those of them in which git sees no change: submodules, and what is marked so, as in a sparse checkout.
    overlooked: BTreeSet<PathBuf>,
    settings: String,
    /// How much of the list of written files it has taken in.
    noted: u64,
    /// The latest tree, and the chain that ends in it.
    latest: Option<(String, Vec<String>)>,
}

/// What must travel for work in `workspace`: the repository that tracks it, or else the folder alone.
pub fn top_folder(workspace: &Path) -> PathBuf {
    let tracks_it = |repository: &Repository| {
        let listed = || repository.git().run(&["ls-files".as_ref(), "--".as_ref(), workspace.as_os_str()]);
        repository.root == workspace || listed().is_ok_and(|files| !files.is_empty())
    };
    Repository::containing(workspace).filter(tracks_it).map_or_else(|| workspace.into(), |repository| repository.root)
}

impl Sender {
    pub fn new(depot: Depot, notes: &Path) -> Self {
        Self { depot, notes: notes.into(), chain: Vec::new(), sources: HashMap::new(), without_history: None }
    }

    /// Why snapshots go without the repository's history, if they do.
    pub fn lack(&self) -> Option<&GitError> {
        self.without_history.as_ref()
    }

    /// Takes a snapshot of the `wanted` files under `top`. Gives the snapshots whose bundles bring it, itself last, and
    /// its own bundle if that is new.
    pub fn pack(
        &mut self,
        top: &Path,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Result<(Vec<String>, Option<Bundle>), GitError> {
        if self.sources.len() >= MOST_SOURCES {
            self.sources.clear();
        }
        let repository = Repository::at(top);
        let mut source = self.sources.remove(top).unwrap_or_else(|| Source {
            mirror: Mirror::new(&self.depot, top),
            history: None,
            tracked: BTreeSet::new(),
            overlooked: BTreeSet::new(),
            settings: repository.as_ref().map_or_default(settings),
            noted: 0,
            latest: None,
        });
        let history = repository.as_ref().map(|it| History::of(it, wanted)).transpose()?.unwrap_or_default();
        if let (Some(repository), true) = (&repository, source.history.as_ref() != Some(&history)) {
            (source.tracked, source.overlooked) = tracked_files(repository)?;
            source.mirror.also.extend(source.tracked.iter().cloned());
            source.latest = None;
            let objects = repository.common_dir.join("objects");
            self.depot.add_lines("objects/info/alternates", objects.to_str().into_iter())?;
            self.depot.note_shallow(&history)?;
        }
        let Source { mirror, tracked, overlooked, settings, noted, latest, .. } = &mut source;
        mirror.also.extend(self.written_since(noted, top)?);
        let is_tracked = |path: &Path| path.strip_prefix(top).is_ok_and(|path| tracked.contains(path));
        let tree = mirror.tree(&|path| wanted(path) && (!holds_secrets(path) || is_tracked(path)))?;
        let (chain, bundle) = match latest.take().filter(|(latest, _)| *latest == tree) {
            Some((_, chain)) => (chain, None),
            None => {
                let withheld = tracked.difference(&mirror.files).filter(|path| !wanted(&top.join(path)));
                let withheld = withheld.chain(&*overlooked).map(PathBuf::as_path);
                let bundle = self.extend(&tree, &history.clone().with_remarks(settings, withheld))?;
                (self.chain.clone(), Some(bundle))
            }
        };
        self.sources
            .insert(top.into(), Source { history: Some(history), latest: Some((tree, chain.clone())), ..source });
        Ok((chain, bundle))
    }

    fn extend(&mut self, tree: &str, history: &History) -> Result<Bundle, GitError> {
        if self.chain.len() >= LONGEST_CHAIN {
            self.chain.truncate(1);
        }
        let (depot, known) = (&self.depot, self.chain.last().map(String::as_str));
        let sent = known.map(|commit| depot.history_of(commit)).transpose()?;
        let bundle = |history: &History| depot.snapshot(tree, history, known.zip(sent.as_ref()));
        let whole = self.without_history.take().map_or_else(|| bundle(history), Err);
        let bundle = whole.or_else(|error| {
            self.without_history = Some(error);
            bundle(&History::default())
        })?;
        self.chain.push(bundle.commit.clone());
        Ok(bundle)
    }
}

/// Those that decide what a commit holds. The rest of the config stays, since it may hold a login.
fn settings(repository: &Repository) -> String {
    let keys = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode|symlinks))$";
    repository.git().as_user().text(&["config", "--get-regexp", keys]).unwrap_or_default()
}

/// All of them, and the overlooked ones.
fn tracked_files(repository: &Repository) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>), GitError> {
    let (mut all, mut overlooked) = (BTreeSet::new(), BTreeSet::new());
    for entry in entries(&repository.git().run(&["ls-files", "-v", "--stage", "-z"])?) {
        let path = entry.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default();
        let path = PathBuf::from(OsStr::from_bytes(path));
        if matches!(entry[0], b'S' | b's' | b'h') || entry.starts_with(b"H 160000") {
            overlooked.insert(path.clone());
        }
        all.insert(path);
    }
    Ok((all, overlooked))
}

/// Such a file is meant to be ignored, and a folder with no `.gitignore` must not give it away.
pub fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name == ".env" || name == ".envrc" || name.starts_with(".env.")) && !name.ends_with(".example")
}
