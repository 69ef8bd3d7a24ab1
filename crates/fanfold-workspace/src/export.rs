//! A commit's files exactly as git stores them. A checkout or an archive would obey attributes, and run filters.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{OpenOptionsExt, symlink},
    },
    path::{Component, Path},
};

use crate::{Git, GitError, entries};

const LINK_MODE: &str = "120000";
const EXECUTABLE_MODE: &str = "100755";
/// Keeps a large repository from being held in memory all at once.
const FILES_AT_ONCE: usize = 500;

struct Blob<'a> {
    mode: &'a str,
    id: &'a str,
    path: &'a Path,
}

impl Git {
    /// As [`Self::commit`], but a name with two meanings is refused, since the author of a pull request can call its
    /// branch `origin/main`.
    pub fn only_commit(&self, name: &str) -> Result<String, GitError> {
        let base = name.split(['~', '^']).next().unwrap_or(name);
        let places = ["refs", "refs/tags", "refs/heads", "refs/remotes"].map(|place| format!("{place}/{base}"));
        let listed = self.text(
            &["for-each-ref", "--format=%(refname)"].map(String::from).iter().chain(&places).collect::<Vec<_>>(),
        )?;
        let meanings: Vec<_> = listed.lines().filter(|found| places.iter().any(|place| place == found)).collect();
        if meanings.len() > 1 {
            return Err(GitError(format!("it could be {}", meanings.join(" or "))));
        }
        self.commit(name)?.ok_or_else(|| GitError("this repository has no such commit".into()))
    }

    /// Writes the commit's files into the empty folder `into`, leaving out submodules.
    pub fn export(&self, commit: &str, into: &Path) -> Result<(), GitError> {
        let listing = self.run(&["ls-tree", "-r", "-z", "--full-tree", commit])?;
        let blobs: Vec<_> = entries(&listing).filter_map(blob).collect();
        // Folders come first, so that nothing is written through a link.
        blobs.iter().filter_map(|blob| blob.path.parent()).try_for_each(|path| fs::create_dir_all(into.join(path)))?;
        for blobs in blobs.chunks(FILES_AT_ONCE) {
            let ids: String = blobs.iter().flat_map(|blob| [blob.id, "\n"]).collect();
            let objects = self.feed(&["cat-file", "--batch=%(objectsize)"], ids.as_bytes())?;
            let mut unread = &objects[..];
            blobs.iter().try_for_each(|blob| write(blob, &mut unread, into))?;
        }
        Ok(())
    }
}

/// Reads `MODE blob ID<tab>PATH`.
fn blob(entry: &[u8]) -> Option<Blob<'_>> {
    let (head, path) = entry.split_at(entry.iter().position(|byte| *byte == b'\t')?);
    let (mode, id) = str::from_utf8(head).ok()?.split_once(" blob ")?;
    let path = Path::new(OsStr::from_bytes(&path[1..]));
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    path.components().all(is_plain).then_some(Blob { mode, id, path })
}

/// Takes a line with the size, the content and a line end from `objects`.
fn write(blob: &Blob, objects: &mut &[u8], into: &Path) -> io::Result<()> {
    let mut header = String::new();
    objects.read_line(&mut header)?;
    let entry = header.trim_end().parse().ok().and_then(|size: usize| objects.split_off(..size + 1));
    let (_, content) = entry
        .and_then(<[u8]>::split_last)
        .ok_or_else(|| io::Error::other(format!("git lacks the content of {}", blob.path.display())))?;
    let path = into.join(blob.path);
    if blob.mode == LINK_MODE {
        return symlink(OsStr::from_bytes(content), path);
    }
    let mode = if blob.mode == EXECUTABLE_MODE { 0o755 } else { 0o644 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}
