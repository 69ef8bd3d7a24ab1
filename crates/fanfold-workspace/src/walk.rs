//! Going through the files of a tree.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::FileType;

use crate::{
    exact::{open_exact, open_in},
    ignores::{Ignores, OwnRules},
    listing::{Listing, MAX_DEPTH},
};

/// Where the search for landmarks gives up, so that a workspace such as `/` does not hold up the first command.
const MAX_SURVEYED: usize = 1_000_000;

/// The files and links under a folder that git would not ignore, in path order.
///
/// Every step is taken from an open folder and follows no link, so a command that swaps a folder for a link meanwhile
/// cannot lead the walk elsewhere.
pub struct Walk<Wanted> {
    levels: Vec<Level>,
    wanted: Wanted,
}

struct Level {
    folder: Arc<File>,
    path: PathBuf,
    rules: Ignores,
    rest: std::vec::IntoIter<(OsString, FileType)>,
}

pub struct Found {
    pub path: PathBuf,
    pub is_link: bool,
    folder: Arc<File>,
}

impl Found {
    pub fn open(&self) -> io::Result<File> {
        open_in(&self.folder, self.path.file_name().unwrap_or_default())
    }
}

impl Level {
    fn new(folder: File, path: PathBuf, outer: &Ignores) -> Self {
        let listing = Listing::of(&folder);
        let rules = outer.within(&path, &OwnRules::of(&folder, &listing));
        Self { folder: Arc::new(folder), path, rules, rest: listing.0.into_iter() }
    }
}

impl<Wanted: FnMut(&Path, bool) -> bool> Walk<Wanted> {
    /// `root` has its links resolved. `wanted` is asked about each path, and told whether that is a folder.
    pub fn new(root: &Path, wanted: Wanted) -> io::Result<Self> {
        Ok(Self { levels: vec![Level::new(open_exact(root)?, root.into(), &Ignores::above(root))], wanted })
    }
}

impl<Wanted: FnMut(&Path, bool) -> bool> Iterator for Walk<Wanted> {
    type Item = Found;

    fn next(&mut self) -> Option<Found> {
        loop {
            let depth = self.levels.len();
            let level = self.levels.last_mut()?;
            let Some((name, kind)) = level.rest.next() else {
                self.levels.pop();
                continue;
            };
            let (path, is_folder) = (level.path.join(&name), kind.is_dir());
            if name == ".git" || !(self.wanted)(&path, is_folder) || level.rules.ignore(&path, is_folder) {
                continue;
            }
            if kind.is_file() || kind.is_symlink() {
                return Some(Found { path, is_link: kind.is_symlink(), folder: level.folder.clone() });
            }
            if is_folder
                && depth < MAX_DEPTH
                && let Ok(folder) = open_in(&level.folder, &name)
            {
                let inner = Level::new(folder, path, &level.rules);
                self.levels.push(inner);
            }
        }
    }
}

/// Everything under `root` that has one of `names`, ignored or not, nearest first. Leaves out installed packages and
/// folders that are tagged as caches, which builds must be free to delete.
pub fn find_landmarks(root: &Path, names: &[&str], skip: &[PathBuf]) -> Vec<PathBuf> {
    let (mut found, mut seen) = (Vec::new(), 0);
    let mut queue = VecDeque::from([root.to_owned()]);
    while let Some(path) = queue.pop_front().filter(|_| seen < MAX_SURVEYED) {
        let Ok(folder) = open_exact(&path) else { continue };
        let listing = Listing::of(&folder);
        if listing.has("CACHEDIR.TAG") && path != root {
            continue;
        }
        seen += listing.0.len();
        for (name, kind) in listing.0 {
            if names.iter().any(|landmark| name == *landmark) {
                found.push(path.join(&name));
            }
            if kind.is_dir() && name != ".git" && name != "node_modules" {
                queue.extend(Some(path.join(name)).filter(|inner| !skip.contains(inner)));
            }
        }
    }
    found
}
