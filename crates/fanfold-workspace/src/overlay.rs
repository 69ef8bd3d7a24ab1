//! Reading what a command did from the upper folder of a Linux overlay, once that is unmounted.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::FileType;

use crate::{
    exact::open_exact,
    ignores::{Ignores, OwnRules},
    listing::{Listing, MAX_DEPTH},
};

/// Build output, whether or not a project has thought to ignore it.
const CACHES: [&str; 2] = ["__pycache__", "node_modules"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// A file or a link.
    Written,
    Removed,
    FolderMade,
    FolderRemoved,
}

#[derive(Debug)]
pub struct Altered {
    /// From the root.
    pub path: PathBuf,
    pub how: Alteration,
    /// Git ignores it, or it is in a cache.
    pub ignored: bool,
}

struct Comparison<'a> {
    upper: &'a Path,
    root: &'a Path,
    wanted: &'a dyn Fn(&Path) -> bool,
    found: Vec<Altered>,
}

/// What `upper` changes in `root`, in an order in which it can be done. Both have their links resolved. An ignored
/// folder that is not `wanted` counts as one change.
pub fn overlay_changes(upper: &Path, root: &Path, wanted: &dyn Fn(&Path) -> bool) -> io::Result<Vec<Altered>> {
    let mut comparison = Comparison { upper, root, wanted, found: Vec::new() };
    comparison.folder(Path::new(""), &Ignores::above(root), false, false)?;
    Ok(comparison.found)
}

/// Lets the owner into every folder, which the kernel and commands may have closed, so that all can be read and removed.
pub fn unlock_folders(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        pending.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
}

impl Comparison<'_> {
    /// In a folder that was `replaced`, whatever the upper one lacks is gone.
    fn folder(&mut self, path: &Path, outer: &Ignores, ignored: bool, replaced: bool) -> io::Result<()> {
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
            let ignored = ignored || rules.ignore(&place.join(name), was_folder || is_folder) || self.is_cache(&path);
            let altered = |how| Altered { path: path.clone(), how, ignored };
            if ignored && (was_folder || is_folder) && !(self.wanted)(&path) {
                self.found.push(altered(Alteration::FolderMade));
                continue;
            }
            if was_folder && !is_folder {
                self.folder(&path, &rules, ignored, true)?;
                self.found.push(altered(Alteration::FolderRemoved));
            } else if old.is_some() && !was_folder && (is_folder || new.is_none()) {
                self.found.push(altered(Alteration::Removed));
            }
            if is_folder {
                self.found.extend((!was_folder).then(|| altered(Alteration::FolderMade)));
                self.folder(&path, &rules, ignored, replaced)?;
            } else if new.is_some() && !(old == new && self.is_same(&path).unwrap_or(false)) {
                self.found.push(altered(Alteration::Written));
            }
        }
        Ok(())
    }

    fn is_cache(&self, path: &Path) -> bool {
        let is_tagged = |top: &Path| open_exact(&top.join(path).join("CACHEDIR.TAG")).is_ok();
        CACHES.iter().any(|name| path.ends_with(name)) || is_tagged(self.upper) || is_tagged(self.root)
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
