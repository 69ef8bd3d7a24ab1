//! Recording the state of a tree, reusing what is known of it.

use std::{
    ffi::OsStr,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::fs::{AtFlags, FileType, statat};

use crate::{
    exact::open_in,
    ignores::{Ignores, OwnRules},
    listing::{Listing, MAX_DEPTH},
    watch::Watch,
};

/// Past this many files and folders, a scan would cost more time and memory than knowing what changed is worth.
pub(crate) const MAX_ENTRIES: usize = 400_000;
/// How long a file can go on changing with no change in its times: a kernel tick, or two seconds on FAT.
const FINE_TICK: Duration = Duration::from_millis(30);
const COARSE_TICK: Duration = Duration::from_secs(3);
/// A larger file that was just written is not read to see whether it changes again. It is taken to.
const MAX_COMPARED_BYTES: u64 = 16 << 20;

/// Folders that did not change are shared between scans, which makes comparing those scans cheap.
#[derive(Default)]
pub(crate) struct Folder {
    /// In order of name.
    pub entries: Vec<(Box<OsStr>, Entry)>,
    /// These two cover all the levels below too.
    pub landmarks: Vec<PathBuf>,
    pub size: usize,
    own_rules: OwnRules,
    rules: Ignores,
}

pub(crate) enum Entry {
    Folder(Arc<Folder>),
    File(Version),
}

#[derive(Clone, Copy)]
pub(crate) struct Version {
    /// The scan that first saw the file as it is.
    pub since: u32,
    stamp: u64,
    /// A hash of the content, kept while the file is so new that another write could leave the same stamp.
    unsettled: Option<u64>,
}

impl Folder {
    pub fn get(&self, name: &OsStr) -> Option<&Entry> {
        let index = self.entries.binary_search_by(|entry| (*entry.0).cmp(name)).ok()?;
        Some(&self.entries[index].1)
    }
}

pub(crate) struct TooLarge;

pub(crate) struct Scan<'a> {
    pub number: u32,
    pub skip: &'a [PathBuf],
    pub landmarks: &'a [&'a str],
    pub watch: &'a mut Watch,
    pub room: usize,
}

/// Where a folder stands in a scan.
pub(crate) struct Position<'a> {
    pub path: &'a Path,
    pub depth: usize,
    pub outer_rules: &'a Ignores,
    pub before: Option<&'a Folder>,
    /// Nothing above has changed in a way that makes `before` unfit for reuse.
    pub reusable: bool,
}

impl Scan<'_> {
    pub fn folder(&mut self, open: &File, at: Position) -> Result<Arc<Folder>, TooLarge> {
        self.watch.add(open, at.path);
        let listing = Listing::of(open);
        let own_rules = OwnRules::of(open, &listing);
        let same_rules = at.before.filter(|before| at.reusable && before.own_rules == own_rules);
        let rules = same_rules.map_or_else(|| at.outer_rules.within(at.path, &own_rules), |same| same.rules.clone());
        let mut folder = Folder { own_rules, rules, ..Folder::default() };

        for (name, kind) in listing.0 {
            let path = at.path.join(&name);
            if self.skip.contains(&path) {
                continue;
            }
            if self.landmarks.iter().any(|landmark| name == *landmark) {
                folder.landmarks.push(path.clone());
            }
            if name == ".git" || folder.rules.ignore(&path, kind.is_dir()) {
                continue;
            }
            self.spend(1)?;
            let before = at.before.and_then(|before| before.get(&name));
            let entry = if kind.is_dir() {
                let before = if let Some(Entry::Folder(inner)) = before { Some(inner) } else { None };
                let reusable = same_rules.is_some() && !self.watch.was_replaced(&path);
                let inner = match before {
                    Some(before) if reusable && self.watch.is_quiet(&path) => {
                        self.spend(before.size)?;
                        before.clone()
                    }
                    _ if at.depth == MAX_DEPTH => return Err(TooLarge),
                    _ => {
                        let Ok(inner) = open_in(open, &name) else { continue };
                        let (depth, before) = (at.depth + 1, before.map(Arc::as_ref));
                        self.folder(
                            &inner,
                            Position { path: &path, depth, outer_rules: &folder.rules, before, reusable },
                        )?
                    }
                };
                folder.size += inner.size;
                folder.landmarks.extend_from_slice(&inner.landmarks);
                Entry::Folder(inner)
            } else {
                let before = if let Some(Entry::File(version)) = before { Some(*version) } else { None };
                let Some(version) = self.file(open, &name, kind, before) else { continue };
                Entry::File(version)
            };
            folder.size += 1;
            folder.entries.push((name.into_boxed_os_str(), entry));
        }
        folder.entries.shrink_to_fit();
        Ok(Arc::new(folder))
    }

    fn spend(&mut self, entries: usize) -> Result<(), TooLarge> {
        self.room = self.room.checked_sub(entries).ok_or(TooLarge)?;
        Ok(())
    }

    fn file(&self, folder: &File, name: &OsStr, kind: FileType, before: Option<Version>) -> Option<Version> {
        let now = SystemTime::now();
        let stat = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let times = (stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec);
        let stamp = hash((times, stat.st_size, stat.st_ino, stat.st_mode));
        let changed_at = UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
        let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { FINE_TICK };
        let content = || match kind {
            FileType::RegularFile if stat.st_size as u64 > MAX_COMPARED_BYTES => hash(self.number),
            FileType::RegularFile => content_hash(folder, name),
            _ => hash(rustix::fs::readlinkat(folder, name, []).ok()),
        };
        Some(Version::next(before, self.number, stamp, changed_at + tick > now, content))
    }
}

impl Version {
    fn next(before: Option<Self>, scan: u32, stamp: u64, is_new: bool, content: impl FnOnce() -> u64) -> Self {
        let before = before.filter(|before| before.stamp == stamp);
        let content = (is_new || before.is_some_and(|before| before.unsettled.is_some())).then(content);
        let same = before.filter(|before| before.unsettled.is_none() || before.unsettled == content);
        Self { since: same.map_or(scan, |same| same.since), stamp, unsettled: content.filter(|_| is_new) }
    }
}

fn content_hash(folder: &File, name: &OsStr) -> u64 {
    let mut bytes = Vec::new();
    let read = open_in(folder, name).and_then(|file| file.take(MAX_COMPARED_BYTES).read_to_end(&mut bytes));
    hash((read.is_ok(), bytes))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_write_within_one_tick_is_told_by_content() {
        let first = Version::next(None, 1, 7, true, || 100);
        assert_eq!(Version::next(Some(first), 2, 7, true, || 100).since, 1);
        assert_eq!(Version::next(Some(first), 2, 7, true, || 200).since, 2);
        assert_eq!(Version::next(Some(first), 2, 7, false, || 200).since, 2);
    }

    #[test]
    fn a_settled_file_is_not_read_again() {
        let first = Version::next(None, 1, 7, true, || 100);
        let settled = Version::next(Some(first), 2, 7, false, || 100);
        assert_eq!(Version::next(Some(settled), 3, 7, false, || unreachable!()).since, 1);
        assert_eq!(Version::next(Some(settled), 3, 8, false, || unreachable!()).since, 3);
    }
}
