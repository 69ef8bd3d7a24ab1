//! The built binary, run with nothing of the user's within its reach.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use fanfold_core::Api;
use regex_lite::Regex;
use tempfile::TempDir;

use crate::{
    Output, Running, Server,
    programs::{CODING_PROGRAMS, peer, without},
    require::locate,
    wait::PATIENCE,
};

const DEFAULT_META: &str = "export const meta = { name: 'test', description: 'A test' };";

/// A scratch home, state folder and workspace, and an environment that holds only what the test put there.
pub struct Sealed {
    binary: PathBuf,
    /// With symbolic links resolved, as the binary will print it.
    root: PathBuf,
    path: Vec<PathBuf>,
    variables: BTreeMap<String, OsString>,
    time_limit: Duration,
    _scratch: TempDir,
}

/// Setting up.
impl Sealed {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::new_in(binary, env::temp_dir())
    }

    /// Keeps the scratch folders under `parent`, for a test that they must not be under `/tmp` for.
    pub fn new_in(binary: impl Into<PathBuf>, parent: impl AsRef<Path>) -> Self {
        let scratch = TempDir::with_prefix_in("fanfold-", parent).expect("a scratch folder");
        let sealed = Self {
            binary: binary.into(),
            root: scratch.path().canonicalize().expect("a scratch folder"),
            path: ["/usr/bin", "/bin"].map(|folder| without(folder.as_ref(), &CODING_PROGRAMS)).into(),
            variables: BTreeMap::new(),
            time_limit: PATIENCE,
            _scratch: scratch,
        };
        for folder in [sealed.home(), sealed.workspace()] {
            fs::create_dir(folder).expect("a scratch folder");
        }
        let (home, fanfold_home) = (sealed.home(), sealed.fanfold_home());
        sealed
            .with_env("HOME", home)
            .with_env("FANFOLD_HOME", fanfold_home)
            .with_env("GIT_CONFIG_NOSYSTEM", "1")
            .with_program("git")
            .with_program("bwrap")
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.variables.remove(name);
        self
    }

    /// Makes `server` the model provider.
    pub fn with_server(self, server: &Server) -> Self {
        self.with_env("ANTHROPIC_BASE_URL", server.url()).with_env("ANTHROPIC_API_KEY", server.key())
    }

    /// Makes `server` the `openai` provider.
    pub fn with_openai(self, server: &Server) -> Self {
        self.with_env("OPENAI_BASE_URL", server.base_url(Api::Responses)).with_env("OPENAI_API_KEY", server.key())
    }

    /// Makes `server` a provider in the user's config, whose models are `name/ANYTHING`.
    pub fn with_provider(self, name: &str, api: Api, server: &Server) -> Self {
        let (url, api) = (server.base_url(api), serde_json::json!(api));
        self.with_config(&format!("[providers.{name}]\napi = {api}\nbase_url = {url:?}\napi_key_env = 'SCRIPTED_KEY'"))
            .with_env("SCRIPTED_KEY", server.key())
    }

    /// Adds to the end of the user's `config.toml`.
    pub fn with_config(self, toml: &str) -> Self {
        let path = self.home().join(".config/fanfold/config.toml");
        self.write(&path, format!("{}{toml}\n", fs::read_to_string(&path).unwrap_or_default()));
        self
    }

    /// Adds the folder that holds `program` to the `PATH`, which otherwise has the system's, git's and bubblewrap's.
    pub fn with_program(mut self, program: &str) -> Self {
        if !self.path.iter().any(|folder| folder.join(program).exists()) {
            self.path.extend(locate(program).and_then(|found| Some(without(found.parent()?, &CODING_PROGRAMS))));
        }
        self
    }

    /// Puts the [`peer`] of this name on the `PATH`, alone. No `claude` or `codex` is there otherwise.
    #[track_caller]
    pub fn with_peer(mut self, program: &str) -> Self {
        let links = self.root.join("peers");
        fs::create_dir_all(&links).expect("a scratch folder");
        symlink(peer(program), links.join(program)).expect("a link in a scratch folder");
        self.path.insert(0, links);
        self.with_program("node")
    }

    /// Takes `bwrap` off the `PATH` so far.
    pub fn without_bubblewrap(self) -> Self {
        Self { path: self.path.iter().map(|folder| without(folder, &["bwrap"])).collect(), ..self }
    }

    /// How long a process may be waited for before it is killed and the test fails. A minute by default.
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Holds the other three folders, and is outside each of them.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// Does not exist until the binary makes it.
    pub fn fanfold_home(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The working folder of every process.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("work")
    }
}

/// Files. A relative path starts from the workspace.
impl Sealed {
    /// Makes the folders on the way, and returns the full path.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(path);
        fs::create_dir_all(path.parent().expect("a path to a file")).expect("a scratch folder");
        fs::write(&path, contents).expect("a scratch file");
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.workspace().join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// Writes a workflow named `test`, whose `body` starts on line 2.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        self.write(path, format!("{DEFAULT_META}\n{body}\n"))
    }

    /// Makes the workspace a git repository, with what is there now as the one commit on `main`.
    pub fn init_git(&self) {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Begin"]);
    }

    /// Runs git, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = self.program("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(args);
        self.start(git).wait().expect_code(0).stdout
    }

    /// The ids of the stored runs, sorted.
    pub fn run_ids(&self) -> Vec<String> {
        let runs = self.fanfold_home().join("runs").read_dir().into_iter().flatten().flatten();
        let mut ids: Vec<_> =
            runs.filter(|run| run.path().is_dir()).map(|run| run.file_name().to_string_lossy().into_owned()).collect();
        ids.sort();
        ids
    }
}

/// Running.
impl Sealed {
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Runs with `input` on a pipe. Otherwise standard input is empty.
    #[track_caller]
    pub fn run_with_input(&self, args: &[&str], input: impl Into<Vec<u8>>) -> Output {
        Running::start(self.command(args), Some(input.into()), self.time_limit).wait()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        self.start(self.command(args))
    }

    /// The binary in the sealed environment, for a test that must adjust it before [`start`](Self::start).
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    /// Any other program in the sealed environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = env::join_paths(&self.path).expect("folders that came from a PATH");
        command.current_dir(self.workspace()).env_clear().env("PATH", path).envs(&self.variables);
        command
    }

    pub fn start(&self, command: Command) -> Running {
        Running::start(command, None, self.time_limit)
    }

    /// Replaces what differs from one run to the next, for a snapshot: scratch paths, run ids, ports and durations.
    pub fn redact(&self, text: &str) -> String {
        static DURATION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(\d+ ?(h|min|m) ?)*\d+(\.\d+)? ?(ms|s|min|m|h)\b").expect("a valid pattern")
        });
        static PORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"127\.0\.0\.1:\d+").expect("a valid pattern"));
        let folders = [
            (self.workspace(), "[WORKSPACE]"),
            (self.fanfold_home(), "[FANFOLD_HOME]"),
            (self.home(), "[HOME]"),
            (self.root.clone(), "[ROOT]"),
        ];
        let folders = folders.map(|(folder, mask)| (folder.display().to_string(), mask));
        let ids = self.run_ids().into_iter().map(|id| (id, "[RUN]"));
        // Whether this is said depends on the machine.
        let text: String =
            text.split_inclusive('\n').filter(|line| !line.starts_with("note: commands can only read")).collect();
        let text = folders.into_iter().chain(ids).fold(text, |text, (real, mask)| text.replace(&real, mask));
        DURATION.replace_all(&PORT.replace_all(&text, "127.0.0.1:[PORT]"), "[TIME]").into_owned()
    }

    /// The exit code and both streams, redacted.
    pub fn snapshot(&self, output: &Output) -> String {
        self.redact(&output.to_string())
    }
}
