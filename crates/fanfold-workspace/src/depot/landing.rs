//! Bringing one snapshot's changes into a folder that others may have changed since.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Read, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Component, Path, PathBuf},
};

use rustix::fs::{AtFlags, FileType, readlinkat, renameat, statat, symlinkat, unlinkat};

use super::{Bundle, Depot, Sender, commit_id};
use crate::{GitError, create_in, entries, listing::Listing, open_exact, open_folder_creating, open_in};

#[derive(Debug, PartialEq)]
pub enum Landing {
    Landed,
    /// Somebody else has changed the same parts of these files.
    Conflict(Vec<PathBuf>),
}

#[derive(Clone, PartialEq)]
enum Node {
    Absent,
    File {
        bytes: Vec<u8>,
        executable: bool,
    },
    Link(Vec<u8>),
    /// A folder or a device is there, or a link or a file is on the way to it.
    Obstructed,
}

struct Change {
    path: PathBuf,
    before: Node,
    after: Node,
}

impl Sender {
    /// Makes all of a bundle's changes that are `allowed`, or none. Doing so a second time changes nothing.
    pub fn land(
        &mut self,
        top: &Path,
        bundle: &Bundle,
        allowed: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Landing, GitError> {
        self.depot.receive(bundle)?;
        let mut changes = self.depot.changes(&bundle.commit)?;
        changes.retain(|change| allowed(&top.join(&change.path)));
        // A file may take the place of a folder, or the other way round.
        changes.sort_by_key(|change| change.after != Node::Absent);
        let removed: Vec<_> = changes.iter().filter(|it| it.after == Node::Absent).map(|it| it.path.clone()).collect();
        let makes_way =
            |path: &Path| removed.iter().any(|it| it != path && (it.starts_with(path) || path.starts_with(it)));

        let (mut writes, mut conflicts) = (Vec::new(), Vec::new());
        for Change { path, before, after } in changes {
            let now = match Node::at(&top.join(&path))? {
                Node::Obstructed if after == Node::Absent || makes_way(&path) => Node::Absent,
                now => now,
            };
            match self.depot.merge(&before, &now, after)? {
                Some(merged) if merged == now => {}
                Some(after) => writes.push(Change { path, before: now, after }),
                None => conflicts.push(path),
            }
        }
        if !conflicts.is_empty() {
            return Ok(Landing::Conflict(conflicts));
        }
        for Change { path, before, after } in writes {
            if let Node::File { bytes, .. } = &after {
                Self::note_written(&self.notes, &top.join(&path), bytes)?;
            }
            if Node::at(&top.join(&path))? != before {
                return Ok(Landing::Conflict(vec![path]));
            }
            after.put(top, &path).map_err(|error| GitError(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(Landing::Landed)
    }
}

impl Depot {
    fn changes(&self, commit: &str) -> Result<Vec<Change>, GitError> {
        let garbled = || GitError("a snapshot holds something other than files under its folder".into());
        let before = format!("{}^", commit_id(commit)?);
        let listed = self.git().run(&["diff-tree", "-r", "-z", "--no-renames", &before, commit])?;
        let listed: Vec<_> = entries(&listed).collect();
        let (mut rows, mut ids) = (Vec::new(), String::new());
        for [fields, path] in listed.as_chunks().0 {
            let fields: Vec<_> = str::from_utf8(&fields[1..]).map_err(|_| garbled())?.split(' ').collect();
            let (&[old_mode, new_mode, old, new, _], path) = (&fields[..], Path::new(OsStr::from_bytes(path))) else {
                return Err(garbled());
            };
            if !path.components().all(|it| matches!(it, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
            {
                return Err(garbled());
            }
            ids += &format!("{old}\n{new}\n");
            rows.push((path, old_mode, new_mode));
        }
        let blobs = self.git().feed(&["cat-file", "--batch=%(objectsize)"], ids.as_bytes())?;
        let mut rest = &blobs[..];
        let mut next = |mode| {
            let (header, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
            rest = after;
            if mode == "000000" {
                return Some(Node::Absent);
            }
            let (bytes, after) = rest.split_at_checked(str::from_utf8(header).ok()?.trim().parse().ok()?)?;
            rest = after.get(1..)?;
            match mode {
                "120000" => Some(Node::Link(bytes.into())),
                "100644" | "100755" => Some(Node::File { bytes: bytes.into(), executable: mode == "100755" }),
                _ => None,
            }
        };
        let change =
            |(path, old, new): (&Path, _, _)| Some(Change { path: path.into(), before: next(old)?, after: next(new)? });
        rows.into_iter().map(change).collect::<Option<_>>().ok_or_else(garbled)
    }

    /// `None` if the changes from `base` to `ours` and to `theirs` cannot both be had.
    fn merge(&self, base: &Node, ours: &Node, theirs: Node) -> Result<Option<Node>, GitError> {
        if ours == base || *ours == theirs {
            return Ok(Some(theirs));
        }
        let (
            Node::File { bytes: base, executable: was },
            Node::File { bytes: ours, executable: is },
            Node::File { bytes: theirs, executable: will_be },
        ) = (base, ours, &theirs)
        else {
            return Ok(None);
        };
        let sides = [("ours", ours), ("base", base), ("theirs", theirs)];
        sides.iter().try_for_each(|(name, bytes)| fs::write(self.folder.join(name), bytes))?;
        // Its exit code counts the conflicts, and it refuses binary files.
        let merged = self.git().run(&["merge-file", "--stdout", "ours", "base", "theirs"]).ok();
        Ok(merged.map(|bytes| Node::File { bytes, executable: if was == will_be { *is } else { *will_be } }))
    }
}

impl Node {
    /// Follows no link.
    fn at(path: &Path) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let found =
            open_exact(parent).and_then(|folder| Ok((statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?, folder)));
        let (stat, folder) = match found {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::Absent),
            Err(_) => return Ok(Self::Obstructed),
        };
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Symlink => Self::Link(readlinkat(&folder, name, [])?.into_bytes()),
            FileType::RegularFile => {
                let mut bytes = Vec::new();
                open_in(&folder, name)?.read_to_end(&mut bytes)?;
                Self::File { bytes, executable: stat.st_mode & 0o100 != 0 }
            }
            // A snapshot has no trace of an empty folder.
            FileType::Directory if Listing::of(&open_in(&folder, name)?).0.is_empty() => Self::Absent,
            _ => Self::Obstructed,
        })
    }

    /// All at once, and through no link.
    fn put(&self, top: &Path, path: &Path) -> io::Result<()> {
        const DRAFT: &str = ".fanfold-landing.tmp";
        let whole = top.join(path);
        let (parent, name) = whole.parent().zip(whole.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = open_folder_creating(parent)?;
        let _ = unlinkat(&folder, DRAFT, AtFlags::empty());
        match self {
            Self::Link(target) => symlinkat(&target[..], &folder, DRAFT)?,
            Self::File { bytes, executable } => {
                let mut draft = create_in(&folder, DRAFT.as_ref())?;
                let before = open_in(&folder, name).and_then(|file| file.metadata()).ok().filter(fs::Metadata::is_file);
                let mode = before.map_or_else(|| draft.metadata(), Ok)?.permissions().mode();
                let mode = if *executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
                draft.set_permissions(PermissionsExt::from_mode(mode))?;
                draft.write_all(bytes)?;
                // The journal is about to say that this is done.
                draft.sync_data()?;
            }
            Self::Absent | Self::Obstructed => {
                unlinkat(&folder, name, AtFlags::empty())?;
                let mut emptied = parent.ancestors().take_while(|folder| *folder != top);
                let _ = emptied.try_for_each(fs::remove_dir);
                return Ok(());
            }
        }
        let _ = unlinkat(&folder, name, AtFlags::REMOVEDIR);
        Ok(renameat(&folder, DRAFT, &folder, name)?)
    }
}
