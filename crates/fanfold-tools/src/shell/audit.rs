//! Noticing when a command does what a mount cannot prevent: making a protected file, or replacing a link to one.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::hints::Hint;
use crate::{
    bounds::{Bounds, Zone},
    sandbox::Frame,
    stamp::Stamp,
};

/// The state of each sensitive path that exists and that the sandbox does not hold in place.
pub(super) struct Audit(BTreeMap<PathBuf, Entry>);

#[derive(PartialEq)]
struct Entry {
    inode: u64,
    is_link: bool,
    /// Left out for a folder, whose times change whenever its owner works in it.
    version: Option<Stamp>,
}

impl Audit {
    pub fn new(bounds: &Bounds, protected: &BTreeSet<PathBuf>, frame: &Frame) -> Self {
        let rules = bounds.rules();
        let hidden =
            rules.iter().filter(|(path, zone)| *zone == Zone::Hidden && bounds.zone_around(path) == Zone::Writable);
        let is_held = |path: &Path| {
            let mut held = frame.read_only.iter().chain(&frame.masked);
            held.any(|outer| path == outer || path.starts_with(outer) && !bounds.workspace.starts_with(outer))
        };
        let paths =
            protected.iter().map(PathBuf::as_path).chain(hidden.map(|rule| rule.0)).filter(|path| !is_held(path));
        Self(paths.filter_map(|path| Some((path.to_owned(), entry(path)?))).collect())
    }

    pub fn since(&self, earlier: &Self, bounds: &Bounds) -> Vec<Hint> {
        let changed = self.0.iter().filter(|(path, entry)| earlier.0.get(*path) != Some(entry));
        let unlinked = earlier.0.iter().filter(|(path, entry)| entry.is_link && !self.0.contains_key(*path));
        let paths: BTreeSet<_> = changed.chain(unlinked).map(|(path, _)| path.as_path()).collect();
        let outermost = paths.iter().filter(|path| !path.ancestors().skip(1).any(|outer| paths.contains(outer)));
        let report = |path: &&Path| {
            let shown = bounds.show(path);
            format!(
                "{shown} was created or replaced while a command ran; it can decide what runs outside the sandbox, so check it before you use this folder"
            )
        };
        outermost.map(|path| (report(path), None)).collect()
    }
}

fn entry(path: &Path) -> Option<Entry> {
    let metadata = path.symlink_metadata().ok()?;
    let version = (!metadata.is_dir()).then(|| Stamp::of(&metadata));
    Some(Entry { inode: metadata.ino(), is_link: metadata.is_symlink(), version })
}
