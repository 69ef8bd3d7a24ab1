//! The names in one open folder.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    os::unix::ffi::OsStrExt,
};

use rustix::fs::{AtFlags, Dir, FileType, statat};

/// Each level of a walk holds a descriptor and a stack frame, which a planted tree must not exhaust.
pub(crate) const MAX_DEPTH: usize = 100;

/// In order of name. A folder that cannot be read is empty.
pub(crate) struct Listing(pub Vec<(OsString, FileType)>);

impl Listing {
    pub fn of(folder: &File) -> Self {
        let mut entries = Vec::new();
        for entry in Dir::read_from(folder).into_iter().flatten().map_while(Result::ok) {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                kind => kind,
            };
            entries.push((name.to_owned(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self(entries)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.binary_search_by(|entry| entry.0.as_os_str().cmp(name.as_ref())).is_ok()
    }
}
