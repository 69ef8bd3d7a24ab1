//! Telling that a file has changed, without reading it.

use std::{fs::Metadata, os::unix::fs::MetadataExt, path::Path};

/// It goes by the time of change, which no program can set back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    changed_at: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), changed_at: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    /// Of a link itself, and `None` if nothing is there.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }
}
