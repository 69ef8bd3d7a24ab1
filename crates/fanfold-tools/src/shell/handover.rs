//! Files in the run's temporary folder, through which agents hand work to each other.
//!
//! Builds fill that folder with files of no interest, so only those that a command names count as touched.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use fanfold_core::Footprint;

use crate::bounds::Bounds;

/// Each costs two looks at the file system.
const MAX_PATHS: usize = 32;

type Stamp = Option<(u64, u64, i64, i64)>;

/// Each named path as a footprint has it, where it is, and how it was before the command.
pub(super) struct Handover(Vec<(String, PathBuf, Stamp)>);

impl Handover {
    pub fn before(bounds: &Bounds, command: &str) -> Self {
        let plain = command.replace(['"', '\''], "").replace("${TMPDIR}", Footprint::TEMPORARY);
        let words = plain.split(|character: char| character.is_whitespace() || ";|&<>()=`,".contains(character));
        let named = words.filter(|word| word.starts_with("/tmp/") || word.starts_with(Footprint::TEMPORARY));
        let places = named.take(MAX_PATHS).filter_map(|word| bounds.for_reading(word).ok());
        let traced = places.filter_map(|place| Some((bounds.trace(&place)?, place.host)));
        let temporary = traced.filter(|(name, _)| name.starts_with(Footprint::TEMPORARY));
        Self(temporary.map(|(name, path)| (name, path.clone(), stamp(&path))).collect())
    }

    pub fn after(self, footprint: &mut Footprint) {
        for (name, path, before) in self.0 {
            if stamp(&path) != before {
                footprint.wrote.insert(name.clone());
            }
            footprint.read.insert(name);
        }
    }
}

fn stamp(path: &Path) -> Stamp {
    path.symlink_metadata().ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}
