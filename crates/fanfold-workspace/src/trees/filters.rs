//! Git's filters, such as LFS and git-crypt, in a worktree.
//!
//! An agent's git runs them in the sandbox. When fanfold checks a tree out or saves it, they run unconfined, and so
//! outside the tree.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{
    Git, GitError, Repository,
    git_config::{named_files, setting},
    paths,
};

/// Turns a filter to the user's repository, which has its keys and objects.
const PREAMBLE: &str = r#"export GIT_DIR="$FILTER_GIT_DIR" GIT_WORK_TREE="$PWD"
    unset GIT_INDEX_FILE GIT_CONFIG_GLOBAL GIT_CONFIG_NOSYSTEM"#;
/// Git takes an entry of the index on trust only if the index is from a later second. File times lag a little.
const TICK: Duration = Duration::from_millis(1020);

/// By each filter's name, its `clean`, `smudge` and `process` commands.
pub(crate) struct Filters(BTreeMap<String, BTreeMap<String, String>>);

impl Filters {
    pub fn among(settings: &[(String, String)]) -> Self {
        let mut filters = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (key, command) in settings.iter().filter(|(_, command)| !command.is_empty()) {
            if let Some((name, kind @ ("clean" | "smudge" | "process"))) =
                key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.'))
            {
                filters.entry(name.to_owned()).or_default().insert(kind.to_owned(), command.clone());
            }
        }
        Self(filters)
    }

    /// As text for a config file. Each is required, or git would store a file as it is when its filter fails.
    pub fn config(&self) -> String {
        let lines = self.0.iter().flat_map(|(name, commands)| {
            let usual = [("required", "true"), ("clean", "cat"), ("smudge", "cat")];
            let settings = usual.into_iter().chain(commands.iter().map(|(kind, command)| (&**kind, &**command)));
            settings.filter_map(move |(key, value)| setting(&format!("filter.{name}.{key}"), value))
        });
        lines.collect()
    }

    /// Has git on a tree run them outside it. A script of the project's runs in the user's checkout, where it is
    /// protected. Any other runs in `nowhere`, since git-lfs would take a file's size from the user's file of that name.
    pub fn apply(&self, mut git: Git, user: &Repository, nowhere: &Path) -> Git {
        for (name, commands) in &self.0 {
            for (kind, command) in commands {
                let is_script = named_files(command, &user.root).any(|file| file.starts_with(&user.root));
                let place = if is_script { "$FILTER_CHECKOUT" } else { "$FILTER_NOWHERE" };
                git = git.set(format!("filter.{name}.{kind}=cd \"{place}\" || exit\n{PREAMBLE}\n{command}"));
            }
        }
        git.with("FILTER_GIT_DIR", &user.git_dir).with("FILTER_CHECKOUT", &user.root).with("FILTER_NOWHERE", nowhere)
    }

    /// Has the index of a fresh checkout vouch for the files that have a filter, since git-lfs cannot check one where
    /// the git directory is read-only.
    pub fn vouch(&self, git: &Git, root: &Path) -> Result<(), GitError> {
        if self.0.is_empty() {
            return Ok(());
        }
        let files =
            git.clone().with("GIT_LITERAL_PATHSPECS", "0").run(&["ls-files", "-z", ":(exclude,attr:!filter)"])?;
        let times = paths(&files).filter_map(|path| root.join(path).symlink_metadata().ok());
        let Some(newest) = times.map(|found| found.mtime().unsigned_abs()).max() else { return Ok(()) };
        let trusted_from = UNIX_EPOCH + Duration::from_secs(newest) + TICK;
        std::thread::sleep(trusted_from.duration_since(SystemTime::now()).unwrap_or_default().min(TICK));
        git.run(&["update-index", "-q", "--refresh", "--force-write-index"]).map(drop)
    }
}

impl Git {
    /// Whatever writes an index would otherwise run filters on the files that changed last, in the working tree.
    pub fn unfiltered(&self) -> Result<Self, GitError> {
        let names = Filters::among(&self.config()?).0.into_keys();
        let off =
            names.flat_map(|name| ["clean=", "process=", "required=false"].map(|it| format!("filter.{name}.{it}")));
        Ok(off.fold(self.clone(), Self::set))
    }
}
