//! Snapshots of workspaces, each sent as what it adds to those before it.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use super::{Depot, history::History, mirror::Mirror};
use crate::{GitError, Repository, paths};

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
    /// Snapshots, each of whose bundles needs only the one before.
    chain: Vec<String>,
    pub(super) sources: HashMap<PathBuf, Source>,
    /// The history cannot be bundled, as in a partial clone, so files go alone.
    without_history: Option<GitError>,
}

pub(super) struct Source {
    pub mirror: Mirror,
    history: Option<History>,
    tracked: BTreeSet<PathBuf>,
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
    pub fn new(depot: Depot) -> Self {
        Self { depot, chain: Vec::new(), sources: HashMap::new(), without_history: None }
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
        let mut source = self.sources.remove(top).unwrap_or_else(|| Source {
            mirror: Mirror::new(&self.depot, top),
            history: None,
            tracked: BTreeSet::new(),
            latest: None,
        });
        let repository = Repository::at(top);
        let history = repository.as_ref().map(History::of).transpose()?.unwrap_or_default();
        if let (Some(repository), true) = (&repository, source.history.as_ref() != Some(&history)) {
            source.tracked = paths(&repository.git().run(&["ls-files", "-z"])?).map(|path| top.join(path)).collect();
            source
                .mirror
                .also
                .extend(source.tracked.iter().filter_map(|path| Some(path.strip_prefix(top).ok()?.into())));
            source.latest = None;
            let objects = repository.common_dir.join("objects");
            self.depot.add_lines("objects/info/alternates", objects.to_str().into_iter())?;
            self.depot.note_shallow(&history)?;
        }
        let Source { mirror, tracked, .. } = &mut source;
        let tree = mirror.tree(&|path| wanted(path) && (!holds_secrets(path) || tracked.contains(path)))?;
        let (chain, bundle) = match source.latest.take().filter(|(latest, _)| *latest == tree) {
            Some((_, chain)) => (chain, None),
            None => self.extend(&tree, &history).map(|bundle| (self.chain.clone(), Some(bundle)))?,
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
        let bundle = |history: &History| {
            let tips = history.tips(depot)?;
            depot.bundle(depot.commit(tree, known.into_iter().chain(tips.iter().map(|it| &**it)), &history.0)?, known)
        };
        let whole = self.without_history.take().map_or_else(|| bundle(history), Err);
        let bundle = whole.or_else(|error| {
            self.without_history = Some(error);
            bundle(&History::default())
        })?;
        self.chain.push(bundle.commit.clone());
        Ok(bundle)
    }
}

/// Such a file is meant to be ignored, and a folder with no `.gitignore` must not give it away.
pub fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name == ".env" || name == ".envrc" || name.starts_with(".env.")) && !name.ends_with(".example")
}
