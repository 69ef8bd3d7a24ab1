//! Which coding programs a test can reach: those installed for it, and never the user's own.

use std::{
    env, fs,
    io::ErrorKind,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use fanfold_core::Digest;

/// fanfold takes either as a provider if it is on the `PATH`, and it may be signed in to the user's account.
pub(crate) const CODING_PROGRAMS: [&str; 2] = ["claude", "codex"];

/// A program or file that `scripts/test-peers` installed. Tests that call this are marked `#[ignore]`.
#[track_caller]
pub fn peer(name: &str) -> PathBuf {
    let folder = env::var_os("FANFOLD_TEST_PEERS").expect("FANFOLD_TEST_PEERS is not set: run scripts/test-peers");
    let path = Path::new(&folder).join(name);
    assert!(path.exists(), "{} is missing: run scripts/test-peers", path.display());
    path
}

/// `folder`, or if it holds any of `hidden`, a folder of links to the rest of it.
pub(crate) fn without(folder: &Path, hidden: &[&str]) -> PathBuf {
    if !hidden.iter().any(|name| folder.join(name).exists()) {
        return folder.to_owned();
    }
    // Beside the test's binary, since a sandbox would hide a folder under `/tmp`.
    let name = format!("path-{}", Digest::of(format!("{folder:?} {hidden:?}")));
    let links = env::current_exe().expect("the path of this test").with_file_name(name);
    fs::create_dir_all(&links).expect("a folder beside this test");
    let entries = folder.read_dir().expect("a folder on the PATH").flatten();
    for entry in entries.filter(|entry| !hidden.iter().any(|name| entry.file_name() == *name)) {
        if let Err(error) = symlink(entry.path(), links.join(entry.file_name())) {
            assert_eq!(error.kind(), ErrorKind::AlreadyExists, "cannot link to {:?}", entry.path());
        }
    }
    links
}

#[test]
fn a_folder_is_seen_without_its_coding_programs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("git"), "").unwrap();
    assert_eq!(without(folder.path(), &CODING_PROGRAMS), folder.path());

    fs::write(folder.path().join("codex"), "").unwrap();
    let links = without(folder.path(), &CODING_PROGRAMS);
    let names: Vec<_> = links.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    fs::remove_dir_all(links).unwrap();
    assert_eq!(names, ["git"]);
}
