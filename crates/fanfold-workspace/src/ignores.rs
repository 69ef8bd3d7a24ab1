//! Which files git would ignore. The rules count outside a repository too.

use std::{fs::File, path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    Repository,
    exact::{open_exact, open_in, read_settings, settings_text},
    listing::Listing,
};

/// No path is longer, and a far longer pattern takes seconds to compile.
const MAX_PATTERN_BYTES: usize = 4096;

/// The rules in force in one folder, nearest first.
#[derive(Clone, Default)]
pub(crate) struct Ignores(Option<Arc<(Gitignore, Ignores)>>);

/// What one folder adds to the rules above it.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct OwnRules {
    is_repository: bool,
    text: Option<String>,
}

impl OwnRules {
    pub fn of(folder: &File, listing: &Listing) -> Self {
        let text = listing.has(".gitignore").then(|| open_in(folder, ".gitignore").ok().and_then(settings_text));
        Self { is_repository: listing.has(".git"), text: text.flatten() }
    }
}

/// Whether the rules from `root` down ignore this file, or a folder that holds it.
pub fn is_ignored(root: &Path, file: &Path) -> bool {
    Ignores::down_to(root, file, false).is_none()
}

/// Whether the file lies in a repository at or under `root`, whose index lacks it.
pub fn is_untracked(root: &Path, file: &Path) -> bool {
    let repository = Repository::containing(file).filter(|found| found.root.starts_with(root));
    let arguments = ["ls-files".as_ref(), "--".as_ref(), file];
    repository.is_some_and(|found| found.git().run(&arguments).unwrap_or_default().is_empty())
}

impl Ignores {
    /// The rules that `root` inherits. Whoever asks for an ignored folder wants what is in it, so that inherits none.
    pub fn above(root: &Path) -> Self {
        Repository::containing(root).and_then(|found| Self::down_to(&found.root, root, true)).unwrap_or_default()
    }

    /// The rules in force for `path`, unless they ignore it.
    fn down_to(top: &Path, path: &Path, is_folder: bool) -> Option<Self> {
        let mut folders: Vec<_> = path.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        folders.reverse();
        let mut rules = Self::default();
        for pair in folders.windows(2) {
            let text = open_exact(&pair[0].join(".gitignore")).ok().and_then(settings_text);
            rules = rules.within(pair[0], &OwnRules { is_repository: pair[0] == top, text });
            if rules.ignore(pair[1], is_folder || pair[1] != path) {
                return None;
            }
        }
        Some(rules)
    }

    pub fn within(&self, folder: &Path, own: &OwnRules) -> Self {
        let inherited = match own.is_repository.then(|| Repository::at(folder)).flatten() {
            Some(repository) => Self::default()
                .with(GitignoreBuilder::new(folder).build_global().0)
                .with_text(folder, read_settings(&repository.common_dir.join("info/exclude")).as_deref()),
            None => self.clone(),
        };
        inherited.with_text(folder, own.text.as_deref())
    }

    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        std::iter::successors(self.0.as_deref(), |(_, outer)| outer.0.as_deref())
            .map(|(rules, _)| rules.matched(path, is_folder))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    fn with_text(self, folder: &Path, text: Option<&str>) -> Self {
        let Some(text) = text else { return self };
        let mut builder = GitignoreBuilder::new(folder);
        for line in text.lines().filter(|line| line.len() <= MAX_PATTERN_BYTES) {
            // Git passes over a pattern that it cannot parse.
            let _ = builder.add_line(None, line);
        }
        self.with(builder.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    fn with(self, rules: Gitignore) -> Self {
        if rules.is_empty() { self } else { Self(Some(Arc::new((rules, self)))) }
    }
}
