//! What a replica needs besides files for git to work there. It is a snapshot's commit message.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    path::Path,
};

use super::{Depot, commit_id, lay_out};
use crate::{Git, GitError, Repository, entries, exact::read_settings, git::parse_refs, store::copy_with_time};

/// Lines that each begin with their kind, which for most is the file in a git directory that they belong in.
#[derive(Clone, Default, PartialEq)]
pub(super) struct History(pub String);

const FILES: [&str; 4] = ["HEAD", "packed-refs", "shallow", "info/exclude"];
/// Where the index differs from `HEAD`, as `update-index --index-info` reads it.
const STAGED: &str = "staged";
/// What git must take for unchanged: tracked files that stay behind, submodules, and what the user has marked so.
const WITHHELD: &str = "withheld";
/// What agents have stashed, newest first. It may be the user's own work.
const STASH: &str = "stash";
/// A key of git's config, and its value.
const SETTING: &str = "setting";

impl History {
    /// The checked-out commit, branches, tags, and what is staged of the `wanted` files. Never the user's stash.
    pub fn of(repository: &Repository, wanted: &dyn Fn(&Path) -> bool) -> Result<Self, GitError> {
        let git = repository.git();
        let mut refs = parse_refs(&String::from_utf8_lossy(&git.ask(&["show-ref", "--head"], &[])?.1));
        let Some(head) = refs.remove("HEAD") else { return Ok(Self::default()) };
        refs.retain(|name, _| ["refs/heads/", "refs/remotes/", "refs/tags/"].iter().any(|kind| name.starts_with(kind)));
        let read = |folder: &Path, name| read_settings(&folder.join(name)).unwrap_or_default();
        let named = read(&repository.git_dir, "HEAD");
        let on_branch = named.trim().strip_prefix("ref: ").is_some_and(|name| refs.contains_key(name));

        let changes =
            git.run(&["diff-index", "--cached", "--ita-invisible-in-index", "--diff-filter=u", "-z", &head])?;
        let changes: Vec<_> = entries(&changes).collect();
        let staged = changes.as_chunks().0.iter().filter_map(|[fields, path]| {
            let (fields, path) = (str::from_utf8(fields).ok()?, one_line(path)?);
            let [_, mode, _, id, _] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
            wanted(&repository.root.join(path)).then(|| format!("{mode} {id}\t{path}"))
        });
        Ok(Self::default()
            .with("HEAD", [if on_branch { named.trim() } else { &head }])
            .with("packed-refs", refs.iter().map(|(name, id)| format!("{id} {name}")))
            .with("shallow", read(&repository.common_dir, "shallow").lines())
            .with("info/exclude", read(&repository.common_dir, "info/exclude").lines())
            .with(STAGED, staged))
    }

    /// With what only the workspace's own machine knows: its `settings`, and what is `withheld`.
    pub fn with_remarks<'a>(self, settings: &str, withheld: impl Iterator<Item = &'a Path>) -> Self {
        let withheld = withheld.filter_map(|path| one_line(path.as_os_str().as_encoded_bytes()));
        self.with(SETTING, settings.lines()).with(WITHHELD, withheld)
    }

    /// For a replica, where all of the stash is agents'.
    pub fn with_stash(self, repository: &Repository) -> Result<Self, GitError> {
        let has_stash = repository.git_dir.join("logs/refs/stash").exists();
        Ok(if has_stash { self.with(STASH, repository.git().stash()?) } else { self })
    }

    /// Makes the changes to the stash that came after `before`, unless they have been made.
    pub fn mirror_stash(&self, before: &Self, git: &Git) -> Result<(), GitError> {
        let [old, new] = [before, self].map(|history| history.lines(STASH).collect::<Vec<_>>());
        for id in new.iter().rev().filter(|id| !old.contains(id)) {
            if !git.stash()?.iter().any(|entry| entry == id) {
                git.store_in_stash(commit_id(id)?)?;
            }
        }
        old.iter().filter(|id| !new.contains(id)).try_for_each(|id| git.drop_from_stash(id))
    }

    fn with(mut self, kind: &str, lines: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.0.extend(lines.into_iter().map(|line| format!("{kind} {}\n", line.as_ref())));
        self
    }

    fn lines(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(kind)?.strip_prefix(' '))
    }

    fn joined(&self, kind: &str, end: char) -> String {
        self.lines(kind).map(|line| format!("{line}{end}")).collect()
    }

    pub fn has_commits(&self) -> bool {
        self.lines("HEAD").next().is_some()
    }

    /// Whether both have the same `HEAD`, references, index and stash.
    pub fn agrees_with(&self, other: &Self) -> bool {
        ["HEAD", "packed-refs", STAGED, STASH].iter().all(|kind| self.lines(kind).eq(other.lines(kind)))
    }

    /// A reference's full name, or a commit.
    pub fn head(&self) -> &str {
        self.lines("HEAD").next().unwrap_or_default().trim_start_matches("ref: ")
    }

    pub fn refs(&self) -> BTreeMap<String, String> {
        parse_refs(&self.joined("packed-refs", '\n'))
    }

    /// Every object that it names.
    pub fn objects(&self) -> BTreeSet<&str> {
        let named = ["HEAD", "packed-refs", STASH].into_iter().flat_map(|kind| self.lines(kind));
        let named = named.filter_map(|line| line.split(' ').next());
        let staged = self.lines(STAGED).filter_map(|line| line.strip_prefix("100").or(line.strip_prefix("120")));
        named.filter(|id| *id != "ref:").chain(staged.filter_map(|line| line.split([' ', '\t']).nth(1))).collect()
    }

    /// Those objects: the commits that they lead to, and the tags and files among them.
    pub fn tips(&self, depot: &Depot) -> Result<(BTreeSet<String>, BTreeSet<String>), GitError> {
        let ids: String = self.objects().iter().map(|id| format!("{id}\n{id}^{{}}\n")).collect();
        let kinds = depot.git().feed(&["cat-file", "--batch-check=%(objecttype) %(objectname)"], ids.as_bytes())?;
        let (mut commits, mut others) = (BTreeSet::new(), BTreeSet::new());
        for line in String::from_utf8_lossy(&kinds).lines() {
            match line.split_once(' ') {
                Some(("commit", id)) => commits.insert(id.to_owned()),
                Some(("tag" | "tree" | "blob", id)) => others.insert(id.to_owned()),
                _ => return Err(GitError("the repository's commits cannot be read".into())),
            };
        }
        Ok((commits, others))
    }

    /// A pack of what it names and `before` lacks.
    pub fn pack_since(&self, before: &Self, git: &Git) -> Result<Vec<u8>, GitError> {
        let (own, known) = (self.objects(), before.objects());
        let new = own.difference(&known).map(|id| Ok(format!("{}\n", commit_id(id)?)));
        let walk: String = new.chain(known.iter().map(|id| Ok(format!("^{id}\n")))).collect::<Result<_, GitError>>()?;
        git.feed(&["pack-objects", "--quiet", "--revs", "--stdout"], walk.as_bytes())
    }

    /// Sets the index that `git` uses.
    pub fn stage(&self, git: &Git) -> Result<(), GitError> {
        let head = self.refs().remove(self.head()).unwrap_or_else(|| self.head().to_owned());
        git.run(&["read-tree", "--reset", commit_id(&head)?])?;
        match self.joined(STAGED, '\0') {
            staged if staged.is_empty() => Ok(()),
            staged => git.feed(&["update-index", "-z", "--index-info"], staged.as_bytes()).map(drop),
        }
    }

    /// Makes the git directory of `top`, which borrows its objects from `depot`. `origin` has the remarks.
    pub fn write(&self, top: &Path, depot: &Depot, index: &Path, origin: &Self) -> Result<(), GitError> {
        let git_dir = top.join(".git");
        lay_out(&git_dir)?;
        let settings = origin.lines(SETTING).filter_map(|line| {
            let (section, rest) = line.split_once('.')?;
            let (key, value) = rest.split_once(' ')?;
            Some(format!("[{section}]\n{key}=\"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\"")))
        });
        let settings: String = settings.collect();
        fs::write(git_dir.join("config"), format!("[core]\nrepositoryformatversion=0\n{settings}"))?;
        let objects = depot.folder.join("objects");
        fs::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
        for (file, text) in FILES.map(|file| (file, self.joined(file, '\n'))).iter().filter(|(_, it)| !it.is_empty()) {
            fs::write(git_dir.join(file), text)?;
        }
        // Beginning from an index of the same files spares the first `git status` from reading them all.
        copy_with_time(index, &git_dir.join("index"))?;
        let git = Git::new(&git_dir, top);
        self.stage(&git)?;
        if origin.lines(WITHHELD).next().is_some() {
            let (tracked, withheld) = (git.run(&["ls-files", "-z"])?, origin.lines(WITHHELD).collect::<BTreeSet<_>>());
            let marked = entries(&tracked).filter(|path| one_line(path).is_some_and(|path| withheld.contains(path)));
            git.update_index(&["--skip-worktree"], marked)?;
        }
        self.mirror_stash(&Self::default(), &git)
    }
}

fn one_line(path: &[u8]) -> Option<&str> {
    str::from_utf8(path).ok().filter(|path| !path.contains(['\n', '\r']))
}

impl Depot {
    /// `revision` is a snapshot's id, perhaps with a `^` for the one before it.
    pub(super) fn history_of(&self, revision: &str) -> Result<History, GitError> {
        commit_id(revision.trim_end_matches('^'))?;
        let object = self.git().run(&["cat-file", "commit", revision])?;
        Ok(History(String::from_utf8_lossy(&object).split_once("\n\n").unwrap_or_default().1.to_owned()))
    }

    /// Git must know where a shallow clone's history ends before it can walk that.
    pub(super) fn note_shallow(&self, history: &History) -> Result<(), GitError> {
        self.add_lines("shallow", history.lines("shallow"))
    }

    pub(super) fn add_lines<'a>(&self, file: &str, lines: impl Iterator<Item = &'a str>) -> Result<(), GitError> {
        let path = self.folder.join(file);
        let known = fs::read_to_string(&path).unwrap_or_default();
        let new: String = lines.filter(|new| !known.lines().any(|it| it == *new)).map(|it| format!("{it}\n")).collect();
        if !new.is_empty() {
            fs::File::options().create(true).append(true).open(path)?.write_all(new.as_bytes())?;
        }
        Ok(())
    }
}
