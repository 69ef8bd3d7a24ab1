//! Opening the very path that was checked, in a tree that commands are changing.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, OwnedFd},
    path::{Component, Path},
};

use rustix::{
    fs::{CWD, Mode, OFlags, mkdirat, openat},
    io::Errno,
};

/// Without these, opening a FIFO would wait for a writer, and a terminal could become ours.
const HARMLESS: OFlags = OFlags::CLOEXEC.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);
/// No ignore or config file is this long, and a planted one must not fill the memory.
const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// Opens an absolute path for reading, and fails if any part of it is a symbolic link.
pub fn open_exact(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::ResolveFlags;
        match rustix::fs::openat2(CWD, path, HARMLESS, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // Old kernels lack the call, and old container runtimes forbid it.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return Ok(opened?.into()),
        }
    }
    open_stepwise(path)
}

fn open_stepwise(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    const PASSAGE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(HARMLESS);
    #[cfg(not(target_os = "linux"))]
    const PASSAGE: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(HARMLESS);

    let mut folder: OwnedFd = openat(CWD, "/", PASSAGE, Mode::empty())?;
    for part in path.parent().unwrap_or(path).components().filter(|part| *part != Component::RootDir) {
        folder = openat(&folder, part.as_os_str(), PASSAGE, Mode::empty())?;
    }
    open_in(&folder, path.file_name().unwrap_or(".".as_ref()))
}

/// Opens one name in a folder for reading, and fails if it is a symbolic link.
pub fn open_in(folder: impl AsFd, name: impl AsRef<Path>) -> io::Result<File> {
    Ok(openat(folder, name.as_ref(), HARMLESS | OFlags::NOFOLLOW, Mode::empty())?.into())
}

/// Opens a folder, making it and those above it as needed. Fails at any link.
pub fn open_folder_creating(path: &Path) -> io::Result<File> {
    match (open_exact(path), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            let parent = open_folder_creating(parent)?;
            match mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open_in(&parent, name),
                Err(error) => Err(error.into()),
            }
        }
        (opened, _) => opened,
    }
}

/// Fails if the name is taken, even by a link.
pub fn create_in(folder: &File, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::from_raw_mode(0o666))?.into())
}

/// The text of one of git's small files, through any links.
pub(crate) fn read_settings(path: &Path) -> Option<String> {
    settings_text(rustix::fs::open(path, HARMLESS, Mode::empty()).ok()?.into())
}

pub(crate) fn settings_text(file: File) -> Option<String> {
    file.metadata().ok().filter(|metadata| metadata.is_file())?;
    let mut bytes = Vec::new();
    file.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes).ok()?;
    Some(fanfold_core::decode_text(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned()))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_link_anywhere_in_the_path_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        fs::write(root.join("real/file"), "").unwrap();
        symlink("real", root.join("link")).unwrap();
        symlink("file", root.join("real/link")).unwrap();
        for open in [open_exact, open_stepwise] {
            assert!(open(&root.join("real/file")).is_ok());
            assert!(open(Path::new("/")).is_ok());
            assert!(open(&root.join("link/file")).is_err());
            assert!(open(&root.join("real/link")).is_err());
        }
    }
}
