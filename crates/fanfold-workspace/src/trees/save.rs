//! From a folder to its tree's branch. The folder is left as it is, so what was uncommitted there still is.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::{Folder, Origin, Tree, pool::is_direct};
use crate::{
    Git, GitError, Walk, paths,
    store::{clear, copy_with_time},
};

impl Folder {
    /// Call it only while nothing works in the folder. Gives each branch that holds its work, with its commit.
    pub fn save(&mut self, origin: &Origin, tree: &mut Tree) -> Result<Vec<(String, String)>, GitError> {
        let git = self.git(origin)?;
        clear(self.git_dir().join("index.lock"))?;
        let head = git.commit("HEAD")?.unwrap_or_else(|| tree.head.clone());
        // There is none while the index has a conflict.
        let staged = git.text(&["write-tree"]).ok();
        let draft = self.draft(&git)?;
        let files = self.snapshot(&draft, staged.as_deref())?;
        let known = git.text(&["rev-parse", &format!("{head}^{{tree}}"), &format!("{}^{{tree}}", tree.tip)])?;
        let tip = match known.lines().position(|id| id == files) {
            Some(0) => head.clone(),
            Some(_) if head == tree.head => tree.tip.clone(),
            _ => git.text(&["commit-tree", &files, "-p", &head, "-m", &format!("Work on {}", tree.branch)])?,
        };
        let staged = staged.filter(|_| tip != head);

        let mut branches = self.side_branches(origin, &git, &tree.branch, &tip)?;
        branches.extend(self.submodule_branch(&draft, &tree.branch, &tip)?);
        if !branches.is_empty() || (&tip, &head, &staged) != (&tree.tip, &tree.head, &tree.staged) {
            let wanted = branches.iter().map(|(_, commit)| commit).chain([&tip]).chain(&staged);
            let walk = wanted.map(|id| format!("{id}\n")).collect::<String>() + &format!("^{}\n", tree.tip);
            let pack = git.feed(&["pack-objects", "--quiet", "--revs", "--local", "--stdout"], walk.as_bytes())?;
            origin.git.durable().feed(&["unpack-objects", "-q"], &pack)?;
            branches.iter().try_for_each(|(name, commit)| origin.set_branch(name, commit))?;
            if tip != tree.tip {
                origin.advance(tree, &tip)?;
            }
            (tree.tip, tree.head, tree.staged) = (tip.clone(), head.clone(), staged);
            tree.keep()?;
        }
        branches.extend((tip != tree.base).then(|| (tree.branch.clone(), tip.clone())));
        (self.lease.unsaved, self.shows) = (None, Some((tip, head)));
        self.keep_lease().map(|()| branches)
    }

    /// Git with a copy of the index, which the agents' git does not see.
    fn draft(&self, git: &Git) -> Result<Git, GitError> {
        let index = clear(self.path.join("index"))?;
        clear(self.path.join("index.lock"))?;
        copy_with_time(&self.git_dir().join("index"), &index)?;
        Ok(git.clone().with("GIT_INDEX_FILE", &index))
    }

    /// The git tree of all that is not ignored. `git add` would do, but that it runs git in nested repositories.
    fn snapshot(&self, draft: &Git, staged: Option<&str>) -> Result<String, GitError> {
        let listing = draft.run(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"])?;
        if let (Some(staged), []) = (staged, &*listing) {
            return Ok(staged.to_owned());
        }
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for path in paths(&listing).collect::<BTreeSet<_>>() {
            let full = self.root.join(path);
            match full.symlink_metadata().ok().filter(|_| full.parent().is_some_and(is_direct)) {
                Some(found) if found.is_file() || found.is_symlink() => present.push(full),
                // A nested repository is kept as plain files.
                Some(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                    present.extend(plain_files(&full.components().collect::<PathBuf>())?);
                }
                // A submodule stays at its commit.
                Some(_) if full.join(".git").exists() => {}
                _ => gone.push(full),
            }
        }
        self.tree_with(draft, &present, &gone)
    }

    fn tree_with(&self, draft: &Git, present: &[PathBuf], gone: &[PathBuf]) -> Result<String, GitError> {
        for (flags, changed) in [(&["--force-remove"][..], gone), (&["--add", "--replace"], present)] {
            let relative = changed.iter().filter_map(|path| path.strip_prefix(&self.root).ok());
            draft.update_index(flags, relative.map(|path| path.as_os_str().as_encoded_bytes()))?;
        }
        draft.text(&["write-tree"])
    }

    /// Files that were written in a submodule's folder cannot be merged, so they get a branch of their own.
    fn submodule_branch(&self, draft: &Git, own: &str, tip: &str) -> Result<Option<(String, String)>, GitError> {
        let mut written = Vec::new();
        for folder in self.hollow_submodules(draft)? {
            written.extend(plain_files(&folder)?);
        }
        if written.is_empty() {
            return Ok(None);
        }
        let files = self.tree_with(draft, &written, &[])?;
        let commit = draft.text(&["commit-tree", &files, "-p", tip, "-m", "Files written in place of a submodule"])?;
        Ok(Some((format!("{own}-submodule-{}", &files[..8]), commit)))
    }

    /// Where to keep the commits that agents left on branches that are not checked out.
    fn side_branches(
        &self,
        origin: &Origin,
        git: &Git,
        own: &str,
        tip: &str,
    ) -> Result<Vec<(String, String)>, GitError> {
        let mut branches = Vec::new();
        let inherited = match self.lent_refs() {
            Some(lent) => lent,
            None => origin.git.refs()?.into_values().collect(),
        };
        for (name, commit) in git.refs()? {
            let Some(name) = name.strip_prefix("refs/heads/") else { continue };
            if !inherited.contains(&commit) && !git.contains(tip, &commit)? {
                let name = if name == own { "left".to_owned() } else { name.replace('/', "-") };
                branches.push((format!("{own}-{name}"), commit));
            }
        }
        Ok(branches)
    }
}

fn plain_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(Walk::new(folder, |_, _| true)?.map(|found| found.path).collect())
}
