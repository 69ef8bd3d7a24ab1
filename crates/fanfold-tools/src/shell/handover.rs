//! Files in the run's temporary folder, through which agents hand work to each other.
//!
//! Builds fill that folder with files of no interest, so only those that a command names count as touched.

use std::path::PathBuf;

use fanfold_core::Footprint;

use crate::{bounds::Bounds, stamp::Stamp};

/// Each costs two looks at the file system.
const MAX_PATHS: usize = 32;

/// Each named path as a footprint has it, where it is, and how it was before the command.
pub(super) struct Handover(Vec<(String, PathBuf, Option<Stamp>)>);

impl Handover {
    pub fn before(bounds: &Bounds, command: &str) -> Self {
        let plain = command.replace(['"', '\''], "").replace("${TMPDIR}", Footprint::TEMPORARY);
        let words = plain.split(|character: char| character.is_whitespace() || ";|&<>()=`,".contains(character));
        let named = words.filter(|word| word.starts_with("/tmp/") || word.starts_with(Footprint::TEMPORARY));
        let places = named.take(MAX_PATHS).filter_map(|word| bounds.for_reading(word).ok());
        let traced = places.filter_map(|place| Some((bounds.trace(&place)?, place.host)));
        let temporary = traced.filter(|(name, _)| name.starts_with(Footprint::TEMPORARY));
        Self(temporary.map(|(name, path)| (name, path.clone(), Stamp::at(&path))).collect())
    }

    pub fn after(self, footprint: &mut Footprint) {
        for (name, path, before) in self.0 {
            if Stamp::at(&path) != before {
                footprint.wrote.insert(name.clone());
            }
            footprint.read.insert(name);
        }
    }
}
