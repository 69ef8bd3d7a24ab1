//! Taking over what a command did in a private git directory: all of it, or none.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use super::{PrivateGit, STASH, State, head};
use crate::{
    Git, GitError, entries,
    git::{BRANCHES, Index, REFLOG_MESSAGE, TAGS, index_by_path, parse_refs},
    open_exact,
    repository::commit_id,
    store::inside,
};

/// The mode of a nested repository, in which git would later run whatever that one's config names.
const GITLINK: &[u8] = b"160000";
/// Where a pack says how many objects it holds.
const PACK_COUNT: std::ops::Range<usize> = 8..12;

/// Why an agent may not change this path, which is relative to the top of the working tree.
pub type Objection<'a> = &'a dyn Fn(&Path) -> Option<String>;

struct Export<'a> {
    after: State,
    /// Newest first.
    stash: Vec<String>,
    pack: &'a [u8],
}

struct Move<'a> {
    name: &'a str,
    old: Option<&'a str>,
    new: Option<&'a str>,
}

impl PrivateGit {
    /// Applies what [`Self::EXPORT`] printed to the real repository. The error says why nothing was.
    pub fn import(&self, export: &[u8], objection: Objection) -> Result<(), GitError> {
        let Export { after, stash, pack } =
            parse(export).ok_or_else(|| GitError("git's state could not be read back".into()))?;
        if pack.get(PACK_COUNT) != Some(&[0; 4]) {
            self.git.durable().feed(&["unpack-objects", "-q", "--strict"], pack)?;
        }
        self.import_large_files()?;
        self.keep_stash(&stash)?;
        let moves = self.moves(&after);
        let (old_index, new_index) = (index_by_path(&self.before.index), index_by_path(&after.index));
        let staged =
            old_index.keys().chain(new_index.keys()).filter(|path| old_index.get(*path) != new_index.get(*path));
        let staged: BTreeSet<_> = staged.copied().collect();
        if moves.is_empty() && staged.is_empty() && after.head == self.before.head {
            return Ok(());
        }

        let tips = moves.iter().filter_map(|it| it.new).chain(after.commit());
        let walk = tips.map(|id| format!("{id}\n")).collect::<String>() + &self.known();
        let commits = self.git.feed(&["rev-list", "--stdin"], format!("{walk}\n").as_bytes())?;
        self.judge_commits(&commits, &after, objection)?;
        for path in &staged {
            let is_link =
                |index: &Index| index.get(path).is_some_and(|all| all.iter().any(|it| it.starts_with(GITLINK)));
            judge(path, is_link(&new_index) && !is_link(&old_index), objection)?;
        }
        self.check_staged(staged.iter().filter_map(|path| new_index.get(path)).flatten())?;
        let made = fs::read_to_string(self.note("made")).unwrap_or_default();
        moves.iter().try_for_each(|it| self.judge_move(it, &made.lines().collect()))?;

        let mut made = File::options().create(true).append(true).open(self.note("made"))?;
        let branches = moves.iter().filter(|it| it.old.is_none()).map(|it| format!("{}\n", it.name));
        made.write_all(&[commits, branches.collect::<String>().into_bytes()].concat())?;
        self.move_refs(&moves, &after)?;
        self.stage(&staged, &old_index, &new_index)
    }

    /// A commit has only a pointer to each. Git-lfs works their names out afresh, so none can pass for another.
    pub(super) fn import_large_files(&self) -> Result<(), GitError> {
        let private = self.path.canonicalize()?;
        let real = self.repository.lender().unwrap_or_else(|| self.repository.common_dir.clone());
        for object in inside(&private.join("lfs/objects")).flat_map(|it| inside(&it)).flat_map(|it| inside(&it)) {
            let is_new = object.strip_prefix(&private).is_ok_and(|it| !real.join(it).exists());
            if is_new && let Some(file) = open_exact(&object).ok().filter(|_| object.is_file()) {
                Git::new(&real, &real).as_user().feed_file(&["lfs", "clean"], file)?;
            }
        }
        Ok(())
    }

    fn moves<'a>(&'a self, after: &'a State) -> Vec<Move<'a>> {
        let names: BTreeSet<_> = self.before.refs.keys().chain(after.refs.keys()).collect();
        let names = names.into_iter().filter(|name| name.starts_with(BRANCHES) || name.starts_with(TAGS));
        let id = |state: &'a State, name| state.refs.get(name).map(String::as_str);
        let moves = names.map(|name| Move { name, old: id(&self.before, name), new: id(after, name) });
        moves.filter(|it| it.old != it.new).collect()
    }

    /// Each new commit counts, and so does the whole step from the old `HEAD` to the new.
    fn judge_commits(&self, commits: &[u8], after: &State, objection: Objection) -> Result<(), GitError> {
        let step = after.commit().zip(self.before.commit()).map(|(new, old)| format!("{new} {old}\n"));
        let arguments = ["diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-commit-id", "--no-renames"];
        let changes = self.git.feed(&arguments, &[commits, step.unwrap_or_default().as_bytes()].concat())?;
        let mut fields = entries(&changes);
        while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
            // A colon for each parent, then the mode in each parent, then the new mode.
            let parents = change.iter().take_while(|byte| **byte == b':').count();
            let link = change[parents..].split(|byte| *byte == b' ').position(|mode| mode == GITLINK);
            judge(path, link == Some(parents), objection)?;
        }
        Ok(())
    }

    /// An index that names a missing object would keep the user from committing.
    fn check_staged<'a>(&self, entries: impl Iterator<Item = &'a &'a [u8]>) -> Result<(), GitError> {
        let files = entries.filter(|entry| !entry.starts_with(GITLINK));
        let ids = files.filter_map(|entry| entry.split(|byte| *byte == b' ').nth(1));
        let ids: Vec<_> = ids.flat_map(|id| [id, b"\n"].concat()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let kinds = self.git.feed(&["cat-file", "--batch-check=%(objecttype)"], &ids)?;
        let is_whole = String::from_utf8_lossy(&kinds).lines().all(|kind| kind == "blob");
        is_whole.ok_or_else(|| GitError("it stages a file whose content git does not have".into()))
    }

    /// `made` has the commits and references that agents of this run have made, which they may also drop.
    fn judge_move(&self, Move { name, old, new }: &Move, made: &BTreeSet<&str>) -> Result<(), GitError> {
        // A worktree's references are its own copies.
        let Some(old) = old.filter(|_| self.repository.tree_name().is_none()) else { return Ok(()) };
        let is_allowed = match new {
            Some(new) if name.starts_with(BRANCHES) => {
                self.git.text(&["rev-list", old, "--not", new])?.lines().all(|dropped| made.contains(dropped))
            }
            _ => made.contains(name),
        };
        if !is_allowed {
            return Err(GitError(format!("it rewrites or deletes {name}, and agents may only add to your history")));
        }
        let place = self.git.text(&["for-each-ref", "--format=%(worktreepath)", name])?;
        if *name != self.before.head && !place.is_empty() {
            return Err(GitError(format!("it moves {name}, which is checked out in {place}")));
        }
        Ok(())
    }

    /// Each moves only from where it was before the command, so a commit of the user's meanwhile is not lost.
    fn move_refs(&self, moves: &[Move], after: &State) -> Result<(), GitError> {
        if head(&self.git)? != self.before.head {
            return Err(GitError("something else was checked out while the command ran".into()));
        }
        let orders = moves.iter().map(|Move { name, old, new }| match (old, new) {
            (Some(old), Some(new)) => format!("update {name} {new} {old}\n"),
            (Some(old), None) => format!("delete {name} {old}\n"),
            (None, new) => format!("create {name} {}\n", new.unwrap_or_default()),
        });
        if !moves.is_empty() {
            let orders = orders.collect::<String>();
            self.git.durable().feed(&["update-ref", "-m", REFLOG_MESSAGE, "--stdin"], orders.as_bytes())?;
        }
        match &*after.head {
            same if same == self.before.head => return Ok(()),
            name if name.starts_with(BRANCHES) => self.git.run(&["symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", name]),
            commit => self.git.run(&["update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "HEAD", commit]),
        }
        .map(drop)
    }

    fn stage(&self, paths: &BTreeSet<&[u8]>, old: &Index, new: &Index) -> Result<(), GitError> {
        let mut orders = Vec::new();
        for path in paths {
            // A mode of 0 removes every entry of the path.
            let removal = old.get(path).map(|entries| [b"0", &entries[0][GITLINK.len()..]].concat());
            for entry in removal.as_deref().into_iter().chain(new.get(path).into_iter().flatten().copied()) {
                orders.extend(entry);
                orders.push(0);
            }
        }
        if orders.is_empty() {
            return Ok(());
        }
        self.git.unfiltered()?.feed(&["update-index", "-z", "--index-info"], &orders).map(drop)
    }
}

impl State {
    /// `None` before a branch's first commit.
    pub fn commit(&self) -> Option<&str> {
        if self.head.starts_with("refs/") { self.refs.get(&self.head).map(String::as_str) } else { Some(&self.head) }
    }
}

fn judge(path: &[u8], is_new_link: bool, objection: Objection) -> Result<(), GitError> {
    let path = Path::new(OsStr::from_bytes(path));
    let nested = || is_new_link.then(|| format!("{} is a nested repository, which agents cannot add", path.display()));
    objection(path).or_else(nested).map_or(Ok(()), |reason| Err(GitError(reason)))
}

fn parse(export: &[u8]) -> Option<Export<'_>> {
    let names = export.iter().position(|byte| *byte == 0)?;
    let end = names + export[names..].windows(2).position(|pair| pair == [0, 0])? + 1;
    let (head, refs) = str::from_utf8(&export[..names]).ok()?.split_once('\n')?;
    let stash = refs.lines().filter_map(|line| line.split_once(' ').filter(|(_, name)| *name == STASH));
    let stash = stash.map(|(id, _)| commit_id(id)).collect::<Option<_>>()?;
    let (refs, index) = (parse_refs(refs), export[names + 1..end].to_vec());
    // They go into git's own commands, where a stray word would be an order.
    let is_sound = (head.starts_with(BRANCHES) || commit_id(head).is_some_and(|id| id == head))
        && refs.iter().all(|(name, id)| commit_id(id).is_some() && !name.contains(' '));
    is_sound.then(|| Export { after: State { head: head.to_owned(), refs, index }, stash, pack: &export[end + 1..] })
}
