//! The one place where fanfold runs git.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::LazyLock,
};

use crate::{Repository, repository_root};

/// With these, git starts no hook, monitor, signer, download or housekeeping, and enters no submodule.
const SETTINGS: [&str; 11] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "commit.gpgSign=false",
    "log.showSignature=false",
    "protocol.allow=never",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
];
/// What leads git to the user's own config.
const USER_VARIABLES: [&str; 4] = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];

/// Where fanfold was started, and so where agents may write even while git works in a tree.
static CHECKOUT: LazyLock<Option<PathBuf>> = LazyLock::new(|| repository_root(".".as_ref()));

/// Who commits where the user has told git no name.
pub(crate) const IDENTITY: (&str, &str) = ("fanfold", "fanfold@localhost");
pub(crate) const REFLOG_MESSAGE: &str = "fanfold: by an agent";
pub(crate) const BRANCHES: &str = "refs/heads/";
pub(crate) const TAGS: &str = "refs/tags/";

/// For each path, its entries: one, or one for each side of a conflict.
pub(crate) type Index<'a> = BTreeMap<&'a [u8], Vec<&'a [u8]>>;

/// Git on one git directory, which must be one that no agent can write. Every method blocks.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<String>,
}

/// Why something could not be done in a repository, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitError(pub String);

impl fmt::Display for GitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for GitError {}

impl From<io::Error> for GitError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl Git {
    /// Heeds the repository's own config alone.
    pub fn new(git_dir: &Path, work_tree: &Path) -> Self {
        let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        // An agent could have put a `git` in a folder such as `node_modules/.bin`.
        let is_writable =
            |dir: &Path| dir.starts_with(work_tree) || CHECKOUT.as_ref().is_some_and(|root| dir.starts_with(root));
        let outside = std::env::split_paths(&path).filter(|dir| dir.is_absolute() && !is_writable(dir));
        Self { folder: work_tree.into(), variables: Vec::new(), settings: Vec::new() }
            .with("PATH", std::env::join_paths(outside).unwrap_or_default())
            .with("GIT_DIR", git_dir)
            .with("GIT_WORK_TREE", work_tree)
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_OPTIONAL_LOCKS", "0")
            .with("GIT_LITERAL_PATHSPECS", "1")
    }

    /// Heeds the user's and the system's config too, with the filters and merge drivers that they name.
    pub fn as_user(mut self) -> Self {
        self.variables.retain(|(name, _)| !USER_VARIABLES.contains(name));
        self.variables.extend(USER_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        self
    }

    /// With one more environment variable.
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// With one more setting, as `KEY=VALUE`.
    pub(crate) fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Able to commit, as the user or else as fanfold.
    pub(crate) fn signed(self) -> Result<Self, GitError> {
        if self.knows_user()? {
            return Ok(self);
        }
        let (name, email) = IDENTITY;
        let author = self.with("GIT_AUTHOR_NAME", name).with("GIT_AUTHOR_EMAIL", email);
        Ok(author.with("GIT_COMMITTER_NAME", name).with("GIT_COMMITTER_EMAIL", email))
    }

    pub(crate) fn knows_user(&self) -> Result<bool, GitError> {
        Ok(self.ask(&["config", "user.email"], &[])?.0)
    }

    /// Its objects and references are on the disk when it returns.
    pub(crate) fn durable(&self) -> Self {
        self.clone().set("core.fsync=committed,reference")
    }

    /// Each key and value in the config files that it heeds. Of two with one key, the later counts.
    pub(crate) fn config(&self) -> Result<Vec<(String, String)>, GitError> {
        let listing = self.run(&["config", "--list", "--show-scope", "-z"])?;
        let fields: Vec<_> = entries(&listing).map(String::from_utf8_lossy).collect();
        let in_files = fields.as_chunks::<2>().0.iter().filter(|[scope, _]| scope != "command");
        Ok(in_files.filter_map(|[_, it]| it.split_once('\n')).map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub(crate) fn update_index<'a>(
        &self,
        flags: &[&str],
        paths: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), GitError> {
        let input: Vec<_> = paths.flat_map(|path| [path, b"\0"].concat()).collect();
        if !input.is_empty() {
            self.feed(&[&["update-index"], flags, &["-z", "--stdin"]].concat(), &input)?;
        }
        Ok(())
    }

    /// Every reference but the stash, by its full name.
    pub(crate) fn refs(&self) -> Result<BTreeMap<String, String>, GitError> {
        Ok(parse_refs(&self.text(&["for-each-ref", "--format=%(objectname) %(refname)"])?))
    }

    /// Standard output.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, GitError> {
        self.feed(arguments, &[])
    }

    /// Standard output, without its last line end.
    pub fn text(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, GitError> {
        self.feed_for_text(arguments, &[])
    }

    pub(crate) fn feed_for_text(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<String, GitError> {
        Ok(String::from_utf8_lossy(&self.feed(arguments, input)?).trim_end().to_owned())
    }

    pub fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>, GitError> {
        let output = self.output(arguments, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(complaint(arguments, &output)) }
    }

    pub(crate) fn feed_file(&self, arguments: &[&str], input: File) -> Result<(), GitError> {
        let output = self.command(arguments).stdin(input).output()?;
        if output.status.success() { Ok(()) } else { Err(complaint(arguments, &output)) }
    }

    /// For a command that says no by exiting with 1: whether it said yes, and its standard output.
    pub fn ask(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<(bool, Vec<u8>), GitError> {
        let output = self.output(arguments, input)?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok((code == 0, output.stdout)),
            _ => Err(complaint(arguments, &output)),
        }
    }

    /// The commit that `name` stands for, if any.
    pub fn commit(&self, name: &str) -> Result<Option<String>, GitError> {
        let name = format!("{name}^{{commit}}");
        let (found, id) = self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name], &[])?;
        Ok(found.then(|| String::from_utf8_lossy(&id).trim().to_owned()))
    }

    /// Whether the commit `tip` is, or descends from, `commit`.
    pub fn contains(&self, tip: &str, commit: &str) -> Result<bool, GitError> {
        Ok(tip == commit || self.ask(&["merge-base", "--is-ancestor", commit, tip], &[])?.0)
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.folder);
        let settings = SETTINGS.into_iter().chain(self.settings.iter().map(String::as_str));
        command.args(settings.flat_map(|setting| ["-c", setting])).args(arguments);
        // In a group of its own, Ctrl-C does not cut it off halfway through a checkout.
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output, GitError> {
        let mut command = self.command(arguments);
        let started = command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() }).spawn();
        let mut child = started.map_err(|error| GitError(format!("git could not be started ({error}); install it")))?;
        let stdin = child.stdin.take();
        Ok(std::thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its own complaint says why.
                scope.spawn(move || drop(stdin.write_all(input)));
            }
            child.wait_with_output()
        })?)
    }
}

impl Repository {
    pub fn git(&self) -> Git {
        Git::new(&self.git_dir, &self.root)
    }
}

fn complaint(arguments: &[impl AsRef<OsStr>], output: &Output) -> GitError {
    let name = arguments.first().map(|name| name.as_ref().to_string_lossy()).unwrap_or_default();
    GitError(format!("git {name} failed: {}", fanfold_core::excerpt(&String::from_utf8_lossy(&output.stderr), 600)))
}

/// Leaves the stash out.
pub(crate) fn parse_refs(listing: &str) -> BTreeMap<String, String> {
    let refs = listing.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| *name != "refs/stash");
    refs.map(|(id, name)| (name.into(), id.into())).collect()
}

/// As `packed-refs` holds them, and [`parse_refs`] reads them.
pub(crate) fn list_refs(refs: &BTreeMap<String, String>) -> String {
    refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect()
}

/// Reads what `ls-files --stage -z` printed.
pub(crate) fn index_by_path(listing: &[u8]) -> Index<'_> {
    let mut index = Index::new();
    for entry in entries(listing) {
        if let Some(tab) = entry.iter().position(|byte| *byte == b'\t') {
            index.entry(&entry[tab + 1..]).or_default().push(entry);
        }
    }
    index
}

/// The entries of what a command printed with `-z`.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// The same, where each is a path.
pub fn paths(output: &[u8]) -> impl Iterator<Item = &Path> {
    entries(output).map(|entry| Path::new(OsStr::from_bytes(entry)))
}
