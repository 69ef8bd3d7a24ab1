//! What a replica needs besides files for `git log` and `git diff` to work there. It is a snapshot's commit message.

use std::{collections::BTreeSet, fs, io, path::Path};

use super::{Depot, commit_id, lay_out};
use crate::{GitError, Repository, exact::read_settings};

/// Lines that each begin with the name of the file in a git directory that they belong in.
#[derive(Clone, Default, PartialEq)]
pub(super) struct History(pub String);

const FILES: [&str; 4] = ["HEAD", "packed-refs", "shallow", "info/exclude"];

impl History {
    /// The checked-out commit, branches and tags. Never the config, which may hold a login, nor the stash.
    pub fn of(repository: &Repository) -> Result<Self, GitError> {
        let (_, listed) = repository.git().ask(&["show-ref", "--head", "--dereference"], &[])?;
        let (mut head, mut refs) = (None, std::collections::BTreeMap::new());
        let listed = String::from_utf8_lossy(&listed);
        for (id, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
            if name == "HEAD" {
                head = Some(id);
            } else if ["refs/heads/", "refs/remotes/", "refs/tags/"].iter().any(|kind| name.starts_with(kind)) {
                // What a tag leads to comes after the tag, and takes its place.
                refs.insert(name.trim_end_matches("^{}"), id);
            }
        }
        let read = |folder: &Path, name| read_settings(&folder.join(name)).unwrap_or_default();
        let named = read(&repository.git_dir, "HEAD");
        let on_branch = named.trim().strip_prefix("ref: ").is_some_and(|name| refs.contains_key(name));
        let texts = [
            if on_branch { named.clone() } else { head.unwrap_or_default().to_owned() },
            refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect(),
            read(&repository.common_dir, "shallow"),
            read(&repository.common_dir, "info/exclude"),
        ];
        let lines =
            FILES.iter().zip(&texts).flat_map(|(file, text)| text.lines().map(move |it| format!("{file} {it}\n")));
        Ok(Self(lines.collect()))
    }

    fn lines(&self, file: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(file)?.strip_prefix(' '))
    }

    fn file(&self, file: &str) -> String {
        self.lines(file).map(|line| format!("{line}\n")).collect()
    }

    pub fn has_commits(&self) -> bool {
        self.lines("HEAD").next().is_some()
    }

    /// The commits that its names stand for.
    pub fn tips(&self, depot: &Depot) -> Result<BTreeSet<String>, GitError> {
        let ids = self.lines("HEAD").chain(self.lines("packed-refs")).filter_map(|line| line.split(' ').next());
        let ids: String = ids.filter(|id| *id != "ref:").map(|id| format!("{id}\n")).collect();
        let kinds = depot.git().feed(&["cat-file", "--batch-check=%(objecttype) %(objectname)"], ids.as_bytes())?;
        let kinds = String::from_utf8_lossy(&kinds);
        if kinds.lines().any(|line| line.ends_with(" missing")) {
            return Err(GitError("the repository's commits cannot be read".into()));
        }
        Ok(kinds.lines().filter_map(|line| line.strip_prefix("commit ")).map(str::to_owned).collect())
    }

    /// Makes a git directory that borrows its objects from `depot`.
    pub fn write(&self, git_dir: &Path, depot: &Depot) -> io::Result<()> {
        lay_out(git_dir)?;
        fs::write(git_dir.join("config"), "[core]\n\trepositoryformatversion = 0\n")?;
        fs::write(
            git_dir.join("objects/info/alternates"),
            depot.folder.join("objects").as_os_str().as_encoded_bytes(),
        )?;
        let texts = FILES.into_iter().map(|file| (file, self.file(file))).filter(|(_, text)| !text.is_empty());
        texts.into_iter().try_for_each(|(file, text)| fs::write(git_dir.join(file), text))
    }
}

impl Depot {
    pub(super) fn history_of(&self, commit: &str) -> Result<History, GitError> {
        let object = self.git().run(&["cat-file", "commit", commit_id(commit)?])?;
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
            io::Write::write_all(&mut fs::File::options().create(true).append(true).open(path)?, new.as_bytes())?;
        }
        Ok(())
    }
}
