//! Replacing a file all at once, without following a link and without losing another writer's change.

use std::{
    fs::{File, Metadata, Permissions},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use fanfold_workspace::{create_in, open_exact, open_folder_creating, open_in};
use rustix::{
    fs::{AtFlags, renameat, symlinkat, unlinkat},
    io::Errno,
};

use super::{regular, replace::MAX_EDITED_BYTES, unreadable};
use crate::{rejection::Rejection, stamp::Stamp};

/// A file that a command rewrites without pause would otherwise be tried for ever.
const MAX_TRIES: usize = 8;

/// Agents take turns at a file. Paths share these locks by hash.
static TURNS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

pub(super) enum Before<'a> {
    Missing,
    TooLarge,
    Bytes(&'a [u8]),
}

/// Gives the file what `change` makes of it. Returns whether that was any different, and what `change` had to say.
pub(super) fn update<T>(
    path: &Path,
    shown: &str,
    change: impl Fn(Before) -> Result<(Vec<u8>, T), Rejection>,
) -> Result<(bool, T), Rejection> {
    let turn = BuildHasherDefault::<DefaultHasher>::default().hash_one(path) as usize % TURNS.len();
    let _turn = TURNS[turn].lock().unwrap_or_else(PoisonError::into_inner);
    for _ in 0..MAX_TRIES {
        let (metadata, bytes) = match open_exact(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => (None, None),
            opened => {
                let (file, metadata) = regular(opened, shown)?;
                let bytes = (metadata.len() <= MAX_EDITED_BYTES as u64).then(|| read_all(file));
                (Some(metadata), bytes.transpose().map_err(|error| unreadable(&error, shown))?)
            }
        };
        let unread = if metadata.is_some() { Before::TooLarge } else { Before::Missing };
        let (after, report) = change(bytes.as_deref().map_or(unread, Before::Bytes))?;
        if bytes.as_ref() == Some(&after) {
            return Ok((false, report));
        }
        if metadata.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
            return Err(Rejection::Failed(format!(
                "{shown} is marked read-only. If it should change, chmod it first."
            )));
        }
        let swapped = swap(path, &after[..], metadata.as_ref());
        if swapped
            .map_err(|error| Rejection::Failed(format!("Could not write {shown}, which is as it was: {error}.")))?
        {
            return Ok((true, report));
        }
    }
    Err(Rejection::Failed(format!("Something else keeps changing {shown}, so it was left alone. Try again.")))
}

fn read_all(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_EDITED_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns false, having changed nothing, if a command has changed the file since `before`.
fn swap(path: &Path, mut content: impl Read, before: Option<&Metadata>) -> io::Result<bool> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    let folder = open_folder_creating(parent)?;
    let draft_name = draft_name();
    let mut draft = create_in(&folder, draft_name.as_ref())?;
    let mut finish = || {
        if let Some(before) = before {
            // Only root can give a file away, and others lose nothing by failing to.
            let _ = fchown(&draft, Some(before.uid()), Some(before.gid()));
            draft.set_permissions(before.permissions())?;
        }
        io::copy(&mut content, &mut draft)?;
        if before.is_some() {
            // A power cut must leave the old content or the new.
            rustix::fs::fsync(&draft)?;
        }
        let now = open_in(&folder, name).and_then(|file| file.metadata()).ok();
        if now.as_ref().map(Stamp::of) != before.map(Stamp::of) {
            return Ok(false);
        }
        renameat(&folder, &draft_name, &folder, name)?;
        Ok(true)
    };
    let finished = finish();
    if !matches!(finished, Ok(true)) {
        let _ = unlinkat(&folder, &draft_name, AtFlags::empty());
    }
    finished
}

fn draft_name() -> String {
    format!(".fanfold-{:016x}.tmp", fastrand::u64(..))
}

/// Puts a copy of a file or a link in the place of whichever is at `path`. A file is dated `modified`, or else now.
pub(crate) fn copy_over(source: &Path, path: &Path, modified: Option<SystemTime>) -> io::Result<()> {
    if let Ok(target) = source.read_link() {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let (folder, draft) = (open_folder_creating(parent)?, draft_name());
        symlinkat(target, &folder, &draft)?;
        let placed = renameat(&folder, &draft, &folder, name);
        return Ok(placed.inspect_err(|_| _ = unlinkat(&folder, &draft, AtFlags::empty()))?);
    }
    let (source, before) = (open_exact(source)?, open_exact(path).and_then(|file| file.metadata()).ok());
    if !swap(path, &source, before.as_ref())? {
        return Err(io::Error::other("something else was changing it"));
    }
    let copy = open_exact(path)?;
    modified.map_or(Ok(()), |time| copy.set_modified(time))?;
    copy.set_permissions(Permissions::from_mode(source.metadata()?.mode() & 0o777))
}

/// Removes a file, a link, or a folder if that is empty.
pub(crate) fn remove(path: &Path, is_folder: bool) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    match unlinkat(open_exact(parent)?, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() }) {
        Ok(()) | Err(Errno::NOENT | Errno::NOTEMPTY) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
