//! Measuring what changed in a workspace between two moments.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use fanfold_core::Footprint;

use crate::{
    exact::open_exact,
    ignores::Ignores,
    scan::{Entry, Folder, MAX_ENTRIES, Position, Scan, TooLarge},
    watch::Watch,
};

/// A smaller tree is scanned in less time than the kernel takes to tear its watches down.
const WORTH_WATCHING: usize = 1_000;
/// More changed paths than this would swell the journal, so folders stand in for them.
const MAX_CHANGES: usize = 200;

/// Takes snapshots of one tree, for any number of threads. Ignored files and `.git` are not part of it.
pub struct Tracker {
    root: PathBuf,
    skip: Vec<PathBuf>,
    landmarks: &'static [&'static str],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    scans: u32,
    /// With the time at which its scan began.
    latest: Option<(Instant, Snapshot)>,
    watch: Option<Watch>,
    outer_rules: Option<Ignores>,
    too_large: bool,
}

/// A tree at one moment. Holds nothing if the tree could not be scanned.
#[derive(Clone)]
pub struct Snapshot(Option<Arc<Folder>>);

impl Tracker {
    /// `root` and `skip` have their links resolved. Snapshots note where the names in `landmarks` occur.
    pub fn new(root: PathBuf, mut skip: Vec<PathBuf>, landmarks: &'static [&'static str]) -> Self {
        skip.retain(|path| path.starts_with(&root));
        Self { root, skip, landmarks, state: Mutex::default() }
    }

    /// Blocks. Callers that arrive during one scan share the next.
    pub fn snapshot(&self) -> Snapshot {
        let asked = Instant::now();
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        match &state.latest {
            Some((began, snapshot)) if *began > asked || state.too_large => snapshot.clone(),
            _ => {
                let latest = (Instant::now(), Snapshot(self.scan(&mut state)));
                state.latest.insert(latest).1.clone()
            }
        }
    }

    fn scan(&self, state: &mut State) -> Option<Arc<Folder>> {
        let before = state.latest.take().and_then(|(_, snapshot)| snapshot.0);
        if state.watch.is_none() && before.as_ref().is_some_and(|before| before.size >= WORTH_WATCHING) {
            state.watch = Some(Watch::start());
        }
        let mut unwatched = Watch::default();
        let watch = state.watch.as_mut().unwrap_or(&mut unwatched);
        watch.catch_up();
        if before.is_some() && watch.is_quiet(&self.root) {
            return before;
        }
        state.scans += 1;
        let outer_rules = state.outer_rules.get_or_insert_with(|| Ignores::above(&self.root));
        let top = Position { path: &self.root, depth: 0, outer_rules, before: before.as_deref(), reusable: true };
        let mut scan =
            Scan { number: state.scans, skip: &self.skip, landmarks: self.landmarks, watch, room: MAX_ENTRIES };
        match scan.folder(&open_exact(&self.root).ok()?, top) {
            Ok(folder) => Some(folder),
            Err(TooLarge) => {
                (state.too_large, state.watch) = (true, None);
                None
            }
        }
    }
}

impl Snapshot {
    /// The files created, modified or deleted since an earlier snapshot, as a [`Footprint`] names them.
    pub fn changes_since(&self, earlier: &Self) -> BTreeSet<String> {
        let (Some(before), Some(after)) = (&earlier.0, &self.0) else { return [Footprint::ANYWHERE.into()].into() };
        let mut changes = Vec::new();
        compare(before, after, Path::new(""), &mut changes);
        let mut depth = changes.iter().map(|path| path.iter().count()).max().unwrap_or(0);
        changes.sort_unstable();
        while changes.len() > MAX_CHANGES {
            depth -= 1;
            changes.iter_mut().for_each(|path| *path = path.iter().take(depth).collect());
            changes.dedup();
        }
        changes.iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }

    /// Where the tracker's landmarks are, even ignored ones, but not those inside an ignored folder.
    pub fn landmarks(&self) -> &[PathBuf] {
        self.0.as_ref().map_or(&[], |folder| &folder.landmarks)
    }
}

fn compare(before: &Folder, after: &Folder, path: &Path, changes: &mut Vec<PathBuf>) {
    if std::ptr::eq(before, after) {
        return;
    }
    for (name, old) in &before.entries {
        match (old, after.get(name)) {
            (Entry::File(old), Some(Entry::File(new))) if old.since == new.since => {}
            (Entry::Folder(old), Some(Entry::Folder(new))) => compare(old, new, &path.join(&**name), changes),
            (Entry::File(_), Some(Entry::File(_))) => changes.push(path.join(&**name)),
            (old, new) => [Some(old), new].into_iter().flatten().for_each(|e| list(e, path.join(&**name), changes)),
        }
    }
    for (name, new) in after.entries.iter().filter(|(name, _)| before.get(name).is_none()) {
        list(new, path.join(&**name), changes);
    }
}

fn list(entry: &Entry, path: PathBuf, files: &mut Vec<PathBuf>) {
    match entry {
        Entry::File(_) => files.push(path),
        Entry::Folder(folder) => folder.entries.iter().for_each(|(name, inner)| list(inner, path.join(&**name), files)),
    }
}
