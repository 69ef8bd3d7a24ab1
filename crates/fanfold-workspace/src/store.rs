//! Small files of fanfold's own, and of the git directories that it makes.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::remove_folder;

/// Removes whatever is at `path`, following no link, and gives the path back.
pub(crate) fn clear<P: AsRef<Path>>(path: P) -> io::Result<P> {
    match path.as_ref().symlink_metadata() {
        Ok(found) if found.is_dir() => drop(remove_folder(path.as_ref())?),
        Ok(_) => fs::remove_file(&path)?,
        Err(_) => {}
    }
    Ok(path)
}

/// Nothing, if the folder cannot be read.
pub(crate) fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Git tells by an index's time which of its entries it must check against their files.
pub(crate) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to)?;
    File::open(to)?.set_modified(modified)
}

/// `None` if there is no such file.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

/// Atomic and durable.
pub(crate) fn keep(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("draft"));
    fs::create_dir_all(folder)?;
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}
