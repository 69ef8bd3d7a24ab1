//! A scratch machine: a home with made-up credentials, a workspace, and fanfold's own folder.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, OnceLock},
};

use fanfold_core::{Content, Permission, Policy, Sandbox};
use fanfold_testkit::require;
use fanfold_tools::{Access, Output, Setup, Tool, Toolbox};
use serde_json::{Value, json};

pub const SECRET: &str = "made-up-secret";
pub const READ_ONLY: Access = Access { read_only: true };

pub struct Site {
    pub root: PathBuf,
    /// Can be changed until the first call.
    pub setup: Setup,
    pub access: Access,
    toolbox: OnceLock<Toolbox>,
    _folder: tempfile::TempDir,
}

/// The sandboxes that can be tried here.
pub fn sandboxes() -> Vec<Sandbox> {
    let landlock = cfg!(target_os = "linux").then_some(Sandbox::ReadOnly);
    has_bubblewrap().then_some(Sandbox::Full).into_iter().chain(landlock).collect()
}

pub fn has_bubblewrap() -> bool {
    require("bwrap")
}

impl Site {
    /// Outside `/tmp`, so that only the bounds keep its files from a command.
    pub fn new(sandbox: Sandbox) -> Self {
        Self::under("/var/tmp", sandbox)
    }

    pub fn under(parent: impl AsRef<Path>, sandbox: Sandbox) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let setup = Setup {
            guards: Arc::default(),
            skills: Arc::default(),
            workspace: root.join("work"),
            policy: Arc::new(Policy { sandbox, ..Policy::default() }),
            scratch: root.join("state/run/tmp"),
            home: Some(root.join("home")),
            hidden: vec![root.join("state")],
            guests: Vec::new(),
            env: vec![("PATH".into(), std::env::var_os("PATH").unwrap()), ("HOME".into(), root.join("home").into())],
            helper: std::env::current_exe().unwrap(),
        };
        ["work", "home", "outside"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        Self { root, setup, access: Access::default(), toolbox: OnceLock::new(), _folder: folder }
    }

    pub fn policy(&mut self) -> &mut Policy {
        Arc::make_mut(&mut self.setup.policy)
    }

    /// Paths are from the workspace.
    pub fn at(&self, path: &str) -> PathBuf {
        self.setup.workspace.join(path)
    }

    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    /// Puts a script in the place of bubblewrap. `$REAL` is the path that leads to the real one.
    pub fn replace_bubblewrap(&mut self, script: &str) {
        let path = self.setup.env[0].1.to_str().unwrap().to_owned();
        // Written by another process, since a file that this one has had open can be too busy to run.
        self.put("../bin/source", format!("#!/bin/sh\nREAL='{path}'\n{script}\n"));
        self.host("cp ../bin/source ../bin/bwrap");
        fs::set_permissions(self.at("../bin/bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
        self.setup.env[0].1 = format!("{}:{path}", self.root.join("bin").display()).into();
    }

    /// Runs a script outside any sandbox, as the user would.
    pub fn host(&self, script: &str) -> String {
        let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        let mut shell = Command::new("sh");
        shell.env_clear().envs(self.setup.env.clone()).envs(identity.map(|name| (name, "test")));
        let output = shell.args(["-ec", script]).current_dir(&self.setup.workspace).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn call_until(&self, tool: Tool, input: Value, cancelled: impl Future<Output = ()> + Send) -> Output {
        self.toolbox.get_or_init(|| Toolbox::new(self.setup.clone())).run(tool, &input, self.access, cancelled).await
    }

    pub async fn call(&self, tool: Tool, input: Value) -> Output {
        self.call_until(tool, input, std::future::pending()).await
    }

    pub async fn bash(&self, command: &str) -> Output {
        self.call(Tool::Bash, json!({ "command": command })).await
    }

    pub async fn read(&self, path: &str) -> Output {
        self.call(Tool::Read, json!({ "file_path": path })).await
    }

    pub async fn write(&self, path: &str, content: &str) -> Output {
        self.call(Tool::Write, json!({ "file_path": path, "content": content })).await
    }

    pub async fn edit(&self, path: &str, old: &str, new: &str) -> Output {
        self.call(Tool::Edit, json!({ "file_path": path, "old_string": old, "new_string": new })).await
    }

    /// Resolves once a command has made this file in its temporary folder.
    pub async fn signalled(&self, name: &str) {
        until(|| self.setup.scratch.join(name).exists()).await;
    }
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(300), poll).await.expect("the condition never held");
}

pub trait Checked {
    fn text(&self) -> &str;
    fn ok(&self) -> &str;
    fn error(&self) -> &str;
    /// What would lift the one denial.
    fn denied(&self) -> Option<Permission>;
    fn wrote(&self) -> Vec<&str>;
}

impl Checked for Output {
    fn text(&self) -> &str {
        let Content::Text(text) = &self.content else { panic!("an image") };
        text
    }

    #[track_caller]
    fn ok(&self) -> &str {
        assert!(!self.is_error, "{}", self.text());
        self.text()
    }

    #[track_caller]
    fn error(&self) -> &str {
        assert!(self.is_error, "{}", self.text());
        self.text()
    }

    #[track_caller]
    fn denied(&self) -> Option<Permission> {
        assert_eq!(self.footprint.denials.len(), 1, "{}", self.text());
        assert!(self.text().contains("Denied: "));
        self.footprint.denials[0].needs.clone()
    }

    fn wrote(&self) -> Vec<&str> {
        self.footprint.wrote.iter().map(String::as_str).collect()
    }
}
