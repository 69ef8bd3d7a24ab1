//! Reading what a command did from the upper folder of a Linux overlay, once that is unmounted.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use fanfold_core::wildcard;
use rustix::fs::FileType;

use crate::{
    exact::open_exact,
    ignores::{Ignores, OwnRules},
    listing::{Listing, MAX_DEPTH},
};

/// Build output, whether or not a project has thought to ignore it.
const CACHES: [&str; 6] = ["__pycache__", "node_modules", ".venv", ".tox", ".hypothesis", ".gradle"];
/// What builds and tests leave lying about. A `*` stands for the start or the end of a name. Names that people also give
/// to source, such as `build` and `coverage`, do not belong here.
#[rustfmt::skip]
const LITTER: &[&str] = &[
    "*.class", "*.egg-info", "*.gcda", "*.gcno", "*.o", "*.profraw", "*.pyc", "*.tsbuildinfo", ".coverage", ".coverage.*",
    ".eslintcache", ".nyc_output", ".phpunit.result.cache", "a.out", "coverage.out", "coverage.xml", "htmlcov",
    "junit.xml", "lcov.info",
];
/// Litter only while they are new. Tools also write them out again unchanged.
const LOCKS: &[&str] = &["Cargo.lock", "package-lock.json", "pnpm-lock.yaml", "poetry.lock", "uv.lock", "yarn.lock"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// A file or a link.
    Written,
    /// Written, and then as it was before.
    Touched,
    Removed,
    FolderMade,
    FolderRemoved,
    /// A folder of output that was not looked into.
    Unexamined,
}

/// What a path is to the project. What git tracks is source, and all else ranks at least as high as its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Source,
    /// Git would show it, but it has the name of a build's by-product.
    Litter,
    /// Git ignores it, or it is in a cache.
    Ignored,
}

/// Which folders of output to look into.
pub trait Interest {
    fn reaches_into(&self, folder: &Path) -> bool;
    /// Asked of a cache or a new ignored folder, of which a part is worse than none.
    fn wants_whole(&self, folder: &Path) -> bool;
    /// Whether git tracks it, or anything in it.
    fn is_tracked(&self, path: &Path) -> bool;
}

#[derive(Debug)]
pub struct Altered {
    /// From the root.
    pub path: PathBuf,
    pub how: Alteration,
    pub role: Role,
}

struct Comparison<'a> {
    upper: &'a Path,
    root: &'a Path,
    interest: &'a dyn Interest,
    found: Vec<Altered>,
}

/// What `upper` changes in `root`, in an order in which it can be done. Both have their links resolved.
pub fn overlay_changes(upper: &Path, root: &Path, interest: &dyn Interest) -> io::Result<Vec<Altered>> {
    let mut comparison = Comparison { upper, root, interest, found: Vec::new() };
    comparison.folder(Path::new(""), &Ignores::above(root), Role::Source, false)?;
    Ok(comparison.found)
}

impl Comparison<'_> {
    /// In a folder that was `replaced`, whatever the upper one lacks is gone.
    fn folder(&mut self, path: &Path, outer: &Ignores, rank: Role, replaced: bool) -> io::Result<()> {
        if path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
        }
        let place = self.root.join(path);
        let (lower, upper) = (open_folder(&place), open_folder(&self.upper.join(path)));
        let [before, after] = [&lower, &upper].map(|it| it.as_ref().map_or(Listing(Vec::new()), Listing::of));
        let rules = lower.map_or_else(|| outer.clone(), |lower| outer.within(&place, &OwnRules::of(&lower, &before)));
        let replaced = replaced || upper.as_ref().is_none_or(is_opaque);
        let entries = after.0.iter().chain(before.0.iter().filter(|_| replaced));
        for name in entries.map(|(name, _)| name.as_os_str()).collect::<BTreeSet<_>>() {
            // A removal is marked by a device, and pipes and sockets are not worth keeping.
            let new = kind(&after, name).filter(|kind| kind.is_dir() || kind.is_file() || kind.is_symlink());
            let (old, path) = (kind(&before, name), path.join(name));
            let [was_folder, is_folder] = [old, new].map(|kind| kind.is_some_and(FileType::is_dir));
            let has_folder = was_folder || is_folder;
            let is_cache = rank < Role::Ignored && self.is_cache(&path);
            let own_rank = if is_cache || rules.ignore(&place.join(name), has_folder) {
                Role::Ignored
            } else if is_among(LITTER, name) || old.is_none() && is_among(LOCKS, name) {
                rank.max(Role::Litter)
            } else {
                rank
            };
            let role = if own_rank > Role::Source && self.interest.is_tracked(&path) { Role::Source } else { own_rank };
            let altered = |how| Altered { path: path.clone(), how, role };
            let is_all_or_none = is_cache || !was_folder && role == Role::Ignored && rank < role;
            let is_wanted =
                || if is_all_or_none { self.interest.wants_whole(&path) } else { self.interest.reaches_into(&path) };
            if role > Role::Source && has_folder && !is_wanted() {
                self.found.push(altered(Alteration::Unexamined));
                continue;
            }
            if was_folder && !is_folder {
                self.folder(&path, &rules, own_rank, true)?;
                self.found.push(altered(Alteration::FolderRemoved));
            } else if old.is_some() && !was_folder && (is_folder || new.is_none()) {
                self.found.push(altered(Alteration::Removed));
            }
            if is_folder {
                self.found.extend((!was_folder).then(|| altered(Alteration::FolderMade)));
                self.folder(&path, &rules, own_rank, replaced)?;
            } else if new.is_some() && !(old == new && self.is_same(&path).unwrap_or(false)) {
                self.found.push(altered(Alteration::Written));
            } else if new.is_some() && !is_among(LOCKS, name) {
                self.found.push(altered(Alteration::Touched));
            }
        }
        Ok(())
    }

    fn is_cache(&self, path: &Path) -> bool {
        CACHES.iter().any(|name| path.ends_with(name))
            || [self.upper, self.root].iter().any(|top| is_tagged_cache(&top.join(path)))
    }

    /// Opening a file for writing is enough to copy it up.
    fn is_same(&self, path: &Path) -> io::Result<bool> {
        let (old, new) = (self.root.join(path), self.upper.join(path));
        if let Ok(target) = new.read_link() {
            return Ok(old.read_link()? == target);
        }
        let (mut old, new) = (open_exact(&old)?, open_exact(&new)?);
        let shape = |file: &File| file.metadata().map(|metadata| (metadata.len(), metadata.mode()));
        if shape(&old)? != shape(&new)? {
            return Ok(false);
        }
        let (mut new, mut block) = (BufReader::new(new), Vec::new());
        while let read @ [_, ..] = new.fill_buf()? {
            block.resize(read.len(), 0);
            old.read_exact(&mut block)?;
            if block != read {
                return Ok(false);
            }
            new.consume(block.len());
        }
        Ok(true)
    }
}

/// Whether the folder's maker, such as Cargo, has marked it as holding only what it can make again.
fn is_tagged_cache(folder: &Path) -> bool {
    open_exact(&folder.join("CACHEDIR.TAG")).is_ok()
}

fn is_among(patterns: &[&str], name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    patterns.iter().any(|pattern| wildcard(pattern, &name))
}

fn open_folder(path: &Path) -> Option<File> {
    open_exact(path).ok().filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_dir()))
}

fn kind(listing: &Listing, name: &OsStr) -> Option<FileType> {
    listing.0.binary_search_by(|entry| entry.0.as_os_str().cmp(name)).ok().map(|index| listing.0[index].1)
}

/// How the kernel marks a folder that was removed and made again.
fn is_opaque(folder: &File) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(folder, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}
