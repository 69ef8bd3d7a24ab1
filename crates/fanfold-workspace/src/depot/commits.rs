//! Bringing what one snapshot did in git into a repository that others may have used since.

use std::{collections::BTreeSet, path::Path};

use super::{Depot, History, Sender, commit_id};
use crate::{
    GitError, Objection, PrivateGit, Repository, entries,
    git::{BRANCHES, TAGS, index_by_path, list_refs},
    store::clear,
};

impl Sender {
    /// For a snapshot that has [landed](Self::land). It is judged as a local command is, and the error says why none of
    /// it was kept. Doing so a second time changes nothing.
    pub fn land_commits(&self, top: &Path, commit: &str, objection: Objection) -> Result<(), GitError> {
        let depot = &self.depot;
        let (before, after) = (depot.history_of(&format!("{commit}^"))?, depot.history_of(commit)?);
        let Some(repository) = Repository::at(top).filter(|_| !after.agrees_with(&before)) else { return Ok(()) };
        // The files have landed, so the stash is now the only place for what they held, whatever becomes of the rest.
        let git = repository.git().as_user().durable();
        git.feed(&["unpack-objects", "-q", "--strict"], &after.pack_since(&before, &depot.git())?)?;
        after.mirror_stash(&before, &git)?;

        let private = PrivateGit::prepare(repository.clone(), &self.notes.join("git"), None, |_| false)?;
        let private = private.ok_or_else(|| GitError("you are in the middle of a merge or the like".into()))?;
        let (mut head, mut refs) = (&*private.before.head, private.before.refs.clone());

        let (old_refs, new_refs, mut replayed) = (before.refs(), after.refs(), String::new());
        let is_on_course = head == before.head() || head == after.head();
        let names: BTreeSet<_> = old_refs.keys().chain(new_refs.keys()).collect();
        for name in names.into_iter().filter(|name| name.starts_with(BRANCHES) || name.starts_with(TAGS)) {
            let merged = match [&old_refs, &new_refs, &refs].map(|refs| refs.get(name)) {
                [old, new, now] if old == new || new == now => continue,
                _ if name == head && !is_on_course => return Err(meanwhile(name)),
                [old, new, now] if old == now => new.cloned(),
                [Some(old), Some(new), Some(now)] if name.starts_with(BRANCHES) => {
                    let tip = depot.replay(old, new, now)?.ok_or_else(|| meanwhile(name))?;
                    replayed += &format!("{tip}\n^{now}\n");
                    Some(tip)
                }
                _ => return Err(meanwhile(name)),
            };
            match merged {
                Some(id) => refs.insert(name.clone(), id),
                None => refs.remove(name),
            };
        }

        let listings = (depot.index_of(&before)?, depot.index_of(&after)?);
        let [old, new, mut index] =
            [&listings.0, &listings.1, &private.before.index].map(|listing| index_by_path(listing));
        // Where another branch has been checked out meanwhile, the index is that one's.
        if is_on_course {
            head = after.head();
            for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
                match new.get(path) {
                    entry if index.get(path) == entry => continue,
                    _ if index.get(path) != old.get(path) => return Err(meanwhile(&String::from_utf8_lossy(path))),
                    Some(entry) => index.insert(*path, entry.clone()),
                    None => index.remove(path),
                };
            }
        } else if !after.head().starts_with(BRANCHES) {
            return Err(meanwhile("HEAD"));
        }

        let refs = list_refs(&refs);
        let index: Vec<_> = index.values().flatten().flat_map(|entry| entry.iter().copied().chain([0])).collect();
        let pack = depot.git().feed(&["pack-objects", "--quiet", "--revs", "--stdout"], replayed.as_bytes())?;
        let export = [format!("{head}\n{refs}\0").as_bytes(), &index, b"\0", &pack].concat();
        private.import(&export, &|path| objection(path).or_else(|| filtered(&repository, path)))
    }
}

impl Depot {
    /// As `ls-files --stage -z` prints it.
    fn index_of(&self, history: &History) -> Result<Vec<u8>, GitError> {
        clear(self.folder.join("index.lock"))?;
        history.stage(&self.git())?;
        self.git().run(&["ls-files", "--stage", "-z"])
    }

    /// Makes the commits from `old` to `new` again, on `onto`. `None` if they are not a plain row, or do not fit there.
    fn replay(&self, old: &str, new: &str, onto: &str) -> Result<Option<String>, GitError> {
        let (git, (old, new)) = (self.git(), (commit_id(old)?, commit_id(new)?));
        if !git.contains(new, old)? {
            return Ok(None);
        }
        let (mut tip, mut tree) = (onto.to_owned(), git.text(&["rev-parse", &format!("{onto}^{{tree}}")])?);
        for line in git.text(&["rev-list", "--reverse", "--parents", new, "--not", old, onto])?.lines() {
            let [commit, parent] = line.split(' ').collect::<Vec<_>>()[..] else { return Ok(None) };
            let ours = self.commit(&tree, [parent].into_iter(), "")?;
            let (true, merged) = git.ask(&["merge-tree", "--write-tree", &ours, commit], &[])? else { return Ok(None) };
            let merged = String::from_utf8_lossy(&merged).trim().to_owned();
            if merged != tree {
                let object = git.run(&["cat-file", "commit", commit])?;
                let rest = object.splitn(3, |byte| *byte == b'\n').last().unwrap_or_default();
                tip = self.write_commit(&[format!("tree {merged}\nparent {tip}\n").as_bytes(), rest].concat())?;
                tree = merged;
            }
        }
        Ok(Some(tip))
    }
}

/// A worker has no filters, so it would commit the whole of an LFS file, or the plain text of an encrypted one.
fn filtered(repository: &Repository, path: &Path) -> Option<String> {
    let answer = repository.git().as_user().run(&[
        "check-attr".as_ref(),
        "-z".as_ref(),
        "filter".as_ref(),
        "--".as_ref(),
        path.as_os_str(),
    ]);
    let is_plain = answer.is_ok_and(|answer| matches!(entries(&answer).last(), Some(b"unspecified" | b"unset")));
    (!is_plain).then(|| format!("{} has a git filter, which a worker does not run", path.display()))
}

fn meanwhile(name: &str) -> GitError {
    GitError(format!("somebody else has changed {name} in git meanwhile"))
}
