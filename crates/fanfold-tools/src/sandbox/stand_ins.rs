//! What commands see in the place of files that rules hide.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use fanfold_core::Digest;
use fanfold_workspace::{Git, GitError, Repository};

use crate::bounds::Bounds;

/// Beside the temporary folder and not in it, where an agent could swap a stand-in for a link.
fn folder(bounds: &Bounds) -> io::Result<PathBuf> {
    let folder = bounds.scratch.with_extension("masks");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| folder)
}

/// Unlike `/dev/null`, it does not swallow writes, and git takes it for a file.
pub(super) fn empty_file(bounds: &Bounds) -> io::Result<PathBuf> {
    let file = folder(bounds)?.join("empty");
    File::options().create(true).append(true).open(&file).map(|_| file)
}

/// The place of git's index, and a copy in which the `hidden` files are marked to be skipped. Otherwise `git diff`
/// would take them for emptied or deleted, and print what they held.
pub(super) fn index(bounds: &Bounds, hidden: &[&Path]) -> Option<(PathBuf, PathBuf)> {
    let Repository { root, git_dir, .. } = hidden.first().and_then(|_| Repository::containing(&bounds.workspace))?;
    let hidden: Vec<_> = hidden.iter().filter_map(|path| path.strip_prefix(&root).ok()).collect();
    let index = git_dir.join("index");
    let found = index.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    if hidden.is_empty() || !bounds.zone(&index).is_open() {
        return None;
    }
    let (folder, modified) = (folder(bounds).ok()?, found.modified().ok()?);
    let copy = folder.join(Digest::of(format!("{:?}", (&index, found.ino(), modified, &hidden))).to_string());
    if !copy.exists() {
        let draft = copy.with_extension(fastrand::u64(..).to_string());
        // Away from the real files, so that no filter is run on them.
        let git = Git::new(&git_dir, &folder).with("GIT_INDEX_FILE", &draft);
        let made = fs::copy(&index, &draft)
            .and_then(|_| mark_skipped(&git, &hidden).map_err(io::Error::other))
            .and_then(|()| {
                // Git tells by this time which of the entries it must check against their files.
                File::open(&draft)?.set_modified(modified)?;
                fs::rename(&draft, &copy)
            });
        made.inspect_err(|_| _ = fs::remove_file(&draft)).ok()?;
    }
    Some((index, copy))
}

/// That copy, for all that rules hide now.
pub(crate) fn masked_index(bounds: &Bounds) -> Option<PathBuf> {
    let hidden: Vec<_> = bounds.fences.found(true).map(PathBuf::as_path).collect();
    index(bounds, &hidden).map(|(_, copy)| copy)
}

fn mark_skipped(git: &Git, paths: &[&Path]) -> Result<(), GitError> {
    let listing = ["ls-files", "-z", "--"].map(OsStr::new).into_iter().chain(paths.iter().map(|path| path.as_os_str()));
    let tracked = git.run(&listing.collect::<Vec<_>>())?;
    git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &tracked).map(drop)
}
