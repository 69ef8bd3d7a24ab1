//! Where a project's files are looked for, and how far each may reach.

use std::{
    path::{Component, Path, PathBuf},
    sync::{Arc, OnceLock},
};

use crate::{
    file::{Unreadable, has_extension},
    plugins::Plugins,
};

#[derive(Clone)]
pub(crate) struct Layout {
    given: Folders,
    resolved: OnceLock<Folders>,
    plugins: Arc<OnceLock<Plugins>>,
    /// The working tree, when files come from a copy of a commit in its place.
    tree: Option<PathBuf>,
    /// What stands in for `~/.claude`.
    moved_claude: Option<PathBuf>,
}

#[derive(Clone)]
struct Folders {
    cwd: PathBuf,
    root: PathBuf,
    home: Option<PathBuf>,
}

/// A folder that may hold `.claude` and the like.
pub(crate) struct Place {
    pub folder: PathBuf,
    pub reach: Reach,
    /// Its `.claude`, which the user may keep elsewhere.
    pub claude: PathBuf,
}

impl Place {
    pub fn path(&self, relative: &str) -> PathBuf {
        relative.strip_prefix(".claude/").map_or_else(|| self.folder.join(relative), |inside| self.claude.join(inside))
    }
}

/// What a file may pull in by import or symbolic link. That text goes to a provider, and a repository is someone
/// else's, so its files must not be able to name the user's secrets.
#[derive(Clone)]
pub(crate) enum Reach {
    Anywhere,
    Within(PathBuf),
}

impl Reach {
    /// The real path of `path`, if that is within reach.
    pub fn admit(&self, path: &Path) -> Result<PathBuf, Unreadable> {
        let real = path.canonicalize()?;
        let Self::Within(bound) = self else { return Ok(real) };
        let inside = real.strip_prefix(bound).map_err(|_| Unreadable::Outside)?;
        // A git directory is no part of what was cloned, and its config often holds a token.
        if inside.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(Unreadable::Outside);
        }
        // People link their own private notes to each other, and a secret is not named like a project file.
        let is_users_link = || real.extension() == path.extension() && self.is_private(path);
        if real.file_name() != path.file_name() && self.is_private(&real) && !is_users_link() {
            return Err(Unreadable::Private);
        }
        Ok(real)
    }

    /// Whether this file is one that the user has put in the repository's folder and kept out of
    /// the repository. The ignore rules are the repository's too, so they have the last word only on Markdown.
    pub fn is_private(&self, real: &Path) -> bool {
        let Self::Within(bound) = self else { return false };
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let is_sample = [".example", ".sample", ".template", ".dist", ".md"].iter().any(|end| name.ends_with(end));
        let is_env = (name.starts_with(".env") || name.ends_with(".env")) && !is_sample;
        let is_untracked = || !has_extension(real, "md") && fanfold_workspace::is_untracked(bound, real);
        real.is_file() && (is_env || fanfold_workspace::is_ignored(bound, real) || is_untracked())
    }
}

impl Layout {
    pub fn new(cwd: PathBuf, root: PathBuf, home: Option<PathBuf>) -> Self {
        Self {
            given: Folders { cwd, root, home },
            resolved: OnceLock::new(),
            plugins: Arc::default(),
            tree: None,
            moved_claude: None,
        }
    }

    pub fn with_claude_folder(self, moved_claude: Option<PathBuf>) -> Self {
        Self { moved_claude, ..self }
    }

    /// The same places in `copy`, a real path that holds another version of the root.
    pub fn read_from(&self, copy: PathBuf) -> Self {
        let Folders { cwd, root, home } = self.folders().clone();
        let cwd = copy.iter().chain(cwd.strip_prefix(&root).unwrap_or("".as_ref())).collect();
        Self { tree: Some(root), moved_claude: self.moved_claude.clone(), ..Self::new(cwd, copy, home) }
    }

    /// Where the absolute `path` is read from. No link in the working tree has a say in that.
    pub fn source_of(&self, path: &Path) -> PathBuf {
        let Some(tree) = &self.tree else { return path.to_owned() };
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
        }
        let in_copy = |start: &Path| {
            let (real, rest) = (start.canonicalize().ok()?, plain.strip_prefix(start).ok()?);
            Some(self.root().iter().chain(real.strip_prefix(tree).ok()?).chain(rest).collect())
        };
        plain.ancestors().collect::<Vec<_>>().into_iter().rev().find_map(in_copy).unwrap_or(plain)
    }

    /// The place in the working tree that `path` stands for.
    pub fn in_tree(&self, path: &Path) -> PathBuf {
        let moved = || Some(self.tree.as_ref()?.iter().chain(path.strip_prefix(self.root()).ok()?).collect());
        moved().unwrap_or_else(|| path.to_owned())
    }

    pub fn plugins(&self) -> &Plugins {
        self.plugins.get_or_init(|| Plugins::gather(self))
    }

    pub fn root(&self) -> &Path {
        &self.folders().root
    }

    pub fn user(&self) -> Option<Place> {
        Some(Place { folder: self.folders().home.clone()?, reach: Reach::Anywhere, claude: self.users_claude()? })
    }

    pub fn users_claude(&self) -> Option<PathBuf> {
        self.moved_claude.clone().or_else(|| Some(self.folders().home.as_ref()?.join(".claude")))
    }

    /// From the working folder up to the root.
    pub fn project(&self) -> Vec<Place> {
        let Folders { cwd, root, .. } = self.folders();
        let start = if cwd.starts_with(root) { cwd } else { root };
        let folders = start.ancestors().take_while(|folder| folder.starts_with(root));
        folders
            .map(|folder| Place {
                folder: folder.to_owned(),
                reach: self.reach_from(folder),
                claude: folder.join(".claude"),
            })
            .collect()
    }

    /// The project's places and then the user's, which is the order of precedence.
    pub fn nearest_first(&self) -> Vec<Place> {
        let mut places = self.project();
        places.retain(|place| Some(&place.folder) != self.folders().home.as_ref());
        places.extend(self.user());
        places
    }

    /// The reach of a file that the user's own file imports: still the repository's, if it lies there.
    pub fn reach_of_users_import(&self, path: &Path) -> Reach {
        let in_root = |folder: &Path| folder.canonicalize().is_ok_and(|real| real.starts_with(self.root()));
        if !self.root_holds_home() && path.ancestors().any(in_root) {
            Reach::Within(self.root().to_owned())
        } else {
            Reach::Anywhere
        }
    }

    /// A path as a person wrote it, which may start with `~/`.
    pub fn resolve(&self, written: &str, base: &Path) -> PathBuf {
        let in_home = written.strip_prefix("~/").zip(self.folders().home.as_ref());
        let path = in_home.map_or_else(|| self.in_tree(base).join(written), |(rest, home)| home.join(rest));
        self.source_of(&path.components().collect::<PathBuf>())
    }

    /// A path for messages and prompts, the same wherever the repository is checked out.
    pub fn show(&self, path: &Path) -> String {
        let in_home = || Some(Path::new("~").join(path.strip_prefix(self.folders().home.as_ref()?).ok()?));
        let in_root = path.strip_prefix(self.root()).ok().map(Path::to_owned);
        in_root.or_else(in_home).as_deref().unwrap_or(path).display().to_string()
    }

    /// A repository at the home folder holds all the user's secrets and all that they ever unpacked, so there each
    /// folder is kept to itself.
    fn reach_from(&self, folder: &Path) -> Reach {
        Reach::Within(if self.root_holds_home() { folder } else { self.root() }.to_owned())
    }

    fn root_holds_home(&self) -> bool {
        self.folders().home.as_ref().is_some_and(|home| home.starts_with(self.root()))
    }

    fn folders(&self) -> &Folders {
        self.resolved.get_or_init(|| {
            let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
            let Folders { cwd, root, home } = &self.given;
            Folders { cwd: real(cwd), root: real(root), home: home.as_ref().map(real) }
        })
    }
}
