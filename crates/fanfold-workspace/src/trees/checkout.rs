//! Putting a tree into a folder, over whatever the last one left. Ignored files stay, which is the point of a pool.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use fanfold_core::wildcard;

use super::{Folder, Origin, Tree};
use crate::{
    GitError,
    exact::read_settings,
    git::{IDENTITY, list_refs},
    git_config::setting,
    paths,
    repository::TREE_MARK,
    store::clear,
};

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Where filters keep their objects and keys.
const FILTER_STORES: [&str; 2] = ["lfs", "git-crypt"];
/// What a folder takes over from the user's config. None of it has fanfold's own commands run a program.
#[rustfmt::skip]
const INHERITED: [&str; 15] = [
    "user.name", "user.email", "core.autocrlf", "core.eol", "core.excludesfile", "core.attributesfile", "core.hookspath",
    "core.ignorecase", "core.precomposeunicode", "core.symlinks", "extensions.objectformat", "remote.*.url",
    "remote.*.pushurl", "remote.*.fetch", "lfs.storage",
];

impl Folder {
    /// Call it only while the folder holds no unsaved work. `may_copy` tells which of the user's files agents may read.
    pub fn show(&mut self, origin: &Origin, tree: &Tree, may_copy: &dyn Fn(&Path) -> bool) -> Result<(), GitError> {
        let wanted = Some((tree.tip.clone(), tree.head.clone()));
        if self.shows == wanted {
            return self.lend_refs(origin);
        }
        self.shows = None;
        let included: Vec<_> = origin.included()?.into_iter().filter(|path| may_copy(path)).collect();
        // A build can leave what git cannot remove, and a checkout that was cut off leaves a lock.
        if !self.root.exists() || self.check_out(origin, tree, &included).is_err() {
            self.empty()?;
            self.check_out(origin, tree, &included)?;
        }
        self.shows = wanted;
        Ok(())
    }

    /// Ignored files go too.
    pub fn empty(&mut self) -> Result<(), GitError> {
        (self.lease.set_up, self.shows) = (None, None);
        self.keep_lease()?;
        Ok(clear(&self.root).map(drop)?)
    }

    /// Has the next [`show`](Self::show) start afresh, since something other than a call has worked here.
    pub fn forget(&mut self) {
        self.shows = None;
    }

    fn check_out(&self, origin: &Origin, tree: &Tree, included: &[PathBuf]) -> Result<(), GitError> {
        self.renew_git_dir(origin, tree, included)?;
        let git = self.git(origin)?;
        git.run(&["read-tree", "--reset", "-u", &tree.tip])?;
        git.run(&["clean", "-ffdq"])?;
        self.hollow_submodules(&git)?.into_iter().try_for_each(|folder| fs::create_dir(clear(folder)?))?;
        // Git prunes a staged state in time, since no commit holds it.
        if tree.head != tree.tip
            && tree.staged.as_ref().is_none_or(|it| git.run(&["read-tree", "--reset", it]).is_err())
        {
            git.run(&["read-tree", "--reset", &tree.head])?;
        }
        origin.filters.vouch(&git, &self.root)?;
        included.iter().try_for_each(|source| self.copy_in(source, &origin.repository.root))
    }

    /// Keeps only the objects and the index, by which git knows the files that need no rewriting.
    fn renew_git_dir(&self, origin: &Origin, tree: &Tree, included: &[PathBuf]) -> Result<(), GitError> {
        let (git_dir, lender) = (self.git_dir(), &origin.repository.common_dir);
        fs::create_dir_all(git_dir.join("objects/info"))?;
        for entry in git_dir.read_dir()?.flatten() {
            if !["objects", "index", "index.lock"].iter().any(|kept| entry.file_name() == *kept) {
                clear(entry.path())?;
            }
        }
        let write = |name: &str, text: &[u8]| {
            let path = git_dir.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&git_dir)).and_then(|()| fs::write(path, text))
        };
        write("objects/info/alternates", lender.join("objects").as_os_str().as_encoded_bytes())?;
        write("config", origin.folder_config().as_bytes())?;
        write(TREE_MARK, tree.record.as_os_str().as_encoded_bytes())?;
        write("HEAD", format!("ref: refs/heads/{}\n", tree.branch).as_bytes())?;
        write(&format!("refs/heads/{}", tree.branch), format!("{}\n", tree.head).as_bytes())?;
        self.lend_refs(origin)?;
        FILTER_STORES.iter().try_for_each(|name| symlink(lender.join(name), git_dir.join(name)))?;
        for name in ["shallow", "info/attributes"] {
            fs::read(lender.join(name)).map_or(Ok(()), |text| write(name, &text))?;
        }
        // What is copied in is often secret, and must not reach a branch even if this commit would not ignore it.
        let mut excluded = fs::read(lender.join("info/exclude")).unwrap_or_default();
        for path in included.iter().filter_map(|path| path.strip_prefix(&origin.repository.root).ok()) {
            excluded.extend(b"\n/");
            for &byte in path.as_os_str().as_encoded_bytes() {
                excluded.extend(b"\\*?[ ".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            }
        }
        Ok(write("info/exclude", &excluded)?)
    }

    /// The user's branches as they are now, for an agent that is to merge one. The tree's own lie in files above these.
    fn lend_refs(&self, origin: &Origin) -> Result<(), GitError> {
        let file = self.git_dir().join("packed-refs");
        if file.exists() && self.lent_refs().is_none() {
            return Ok(());
        }
        Ok(fs::write(file, list_refs(&origin.git.refs()?))?)
    }

    /// `None` once git has packed the tree's own in with them, as an unconfined command can have it do.
    pub(super) fn lent_refs(&self) -> Option<String> {
        fs::read_to_string(self.git_dir().join("packed-refs")).ok().filter(|text| !text.starts_with('#'))
    }

    /// An agent may have left a link anywhere on the way.
    fn copy_in(&self, source: &Path, top: &Path) -> Result<(), GitError> {
        let Ok(relative) = source.strip_prefix(top) else { return Ok(()) };
        let mut folder = self.root.clone();
        for name in relative.parent().unwrap_or(relative) {
            folder.push(name);
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                fs::create_dir(clear(&folder)?)?;
            }
        }
        let copy = clear(self.root.join(relative))?;
        match source.read_link() {
            Ok(target) => symlink(target, copy)?,
            Err(_) if source.is_file() => drop(fs::copy(source, copy)?),
            Err(_) => {}
        }
        Ok(())
    }
}

impl Origin {
    /// The user's files that `.worktreeinclude` names and git ignores.
    fn included(&self) -> Result<Vec<PathBuf>, GitError> {
        let root = &self.repository.root;
        let Some(text) = read_settings(&root.join(INCLUDE_FILE)) else { return Ok(Vec::new()) };
        let patterns =
            text.lines().filter(|line| !line.starts_with('#')).map(str::trim_end).filter(|it| !it.is_empty());
        let mut arguments = ["ls-files", "-z", "--others", "--ignored"].map(String::from).to_vec();
        arguments.extend(patterns.map(|pattern| format!("--exclude={pattern}")));
        let named = if arguments.len() > 4 { self.git.run(&arguments)? } else { Vec::new() };
        if named.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "0");
        Ok(paths(&git.ask(&["check-ignore", "-z", "--stdin"], &named)?.1).map(|path| root.join(path)).collect())
    }

    fn folder_config(&self) -> String {
        let hooks = self.repository.common_dir.join("hooks").display().to_string();
        let usual = [("core.repositoryformatversion", "1"), ("core.hookspath", &hooks)];
        let usual = usual.into_iter().chain([("user.name", IDENTITY.0), ("user.email", IDENTITY.1)]);
        let given = self.config.iter().map(|(key, value)| (&**key, &**value));
        let given = given.filter(|(key, _)| INHERITED.iter().any(|pattern| wildcard(pattern, key)));
        usual.chain(given).filter_map(|(key, value)| setting(key, value)).chain([self.filters.config()]).collect()
    }
}
