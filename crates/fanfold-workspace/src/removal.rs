//! Removing folders that commands have worked in. Build tools and the kernel leave some read-only, or closed.

use std::{
    fs::{self, DirEntry, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Follows no link. Returns how many bytes that freed.
pub fn remove_folder(path: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    if path.symlink_metadata()?.is_dir() {
        unlock(path, |file| bytes += file.metadata().map_or(0, |metadata| metadata.len()));
    }
    fs::remove_dir_all(path).map(|()| bytes)
}

/// Lets the owner into every folder, so that all can be read and removed.
pub fn unlock_folders(top: &Path) {
    unlock(top, drop);
}

/// Passes by what it cannot reach, such as a path too long to name, which may be removable all the same.
fn unlock(top: &Path, mut each_file: impl FnMut(DirEntry)) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path())
            } else {
                each_file(entry)
            }
        }
    }
}

#[test]
fn a_folder_goes_however_closed_or_deep_and_what_it_links_to_stays() {
    let scratch = tempfile::tempdir().unwrap();
    let [top, other] = ["top", "other"].map(|name| scratch.path().join(name));
    fs::create_dir_all(top.join("closed")).unwrap();
    fs::create_dir_all(other.join("kept")).unwrap();
    fs::write(top.join("closed/file"), "12345").unwrap();
    fs::set_permissions(top.join("closed"), Permissions::from_mode(0o000)).unwrap();
    std::os::unix::fs::symlink("../other", top.join("link")).unwrap();
    let (mut deepest, name) = (fs::File::open(&top).unwrap(), "n".repeat(200));
    for _ in 0..30 {
        rustix::fs::mkdirat(&deepest, &name, rustix::fs::Mode::RWXU).unwrap();
        deepest = crate::open_in(&deepest, &name).unwrap();
    }
    assert_eq!(remove_folder(&top).unwrap(), ("12345".len() + "../other".len()) as u64);
    assert!(!top.exists() && other.join("kept").exists());
}
