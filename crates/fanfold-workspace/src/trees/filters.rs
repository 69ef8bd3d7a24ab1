//! Git's filters, such as LFS and git-crypt, in a worktree.
//!
//! They keep keys and objects in the user's repository, where a sandbox cannot write. So fanfold runs them, on that
//! repository, as it checks a tree out and saves it. The agents' git passes over the files that they apply to.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{Git, GitError, Repository, entries, git_config::named_files, paths};

/// Stands in for every filter when an agent runs git.
const REFUSAL: &str = "echo 'In a worktree, only fanfold runs git filters. Leave such a file out of your commits: \
                       it is saved with the rest of your work.' >&2; exit 1";
/// Leaves the tree, whose files an interpreter would load, and turns to the user's repository.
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

    /// For a tree's config. Each is required, or git would store a file as it is when its filter fails.
    pub fn refusals(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().flat_map(|(name, commands)| {
            let usual = [("required", "true"), ("clean", "cat"), ("smudge", "cat")];
            let settings = usual.into_iter().chain(commands.keys().map(|kind| (&**kind, REFUSAL)));
            settings.map(move |(key, value)| (format!("filter.{name}.{key}"), value))
        })
    }

    /// Has git on a tree run the real ones. A script of the project's runs in the user's checkout, where it is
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

    /// Marks the files that have a filter as unchanged, in the index of the tree at `root`.
    pub fn set_aside(&self, git: &Git, root: &Path) -> Result<(), GitError> {
        let can_be_asked = |name: &&String| name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        let mut arguments = vec!["ls-files".to_owned(), "-z".into(), "--cached".into()];
        arguments.extend(self.0.keys().filter(can_be_asked).map(|name| format!(":(attr:filter={name})")));
        if arguments.len() == 3 {
            return Ok(());
        }
        let files = git.clone().with("GIT_LITERAL_PATHSPECS", "0").run(&arguments)?;
        let times = paths(&files).filter_map(|path| root.join(path).symlink_metadata().ok());
        let Some(newest) = times.map(|found| found.mtime().unsigned_abs()).max() else { return Ok(()) };
        let trusted_from = UNIX_EPOCH + Duration::from_secs(newest) + TICK;
        std::thread::sleep(trusted_from.duration_since(SystemTime::now()).unwrap_or_default().min(TICK));
        git.feed(&["update-index", "--assume-unchanged", "-z", "--stdin"], &files).map(drop)
    }

    /// Undoes [`Self::set_aside`].
    pub fn bring_back(&self, git: &Git) -> Result<(), GitError> {
        let listing = if self.0.is_empty() { Vec::new() } else { git.run(&["ls-files", "-v", "-z"])? };
        let marked = entries(&listing).filter_map(|entry| entry.strip_prefix(b"h "));
        git.update_index(&["--no-assume-unchanged"], marked)
    }
}
