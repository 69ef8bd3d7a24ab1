//! What a project's files may do only once the user has agreed to exactly that.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fanfold_core::{Digest, Hook, McpAddress, McpServer, shell_word};
use fanfold_project::{ConfigLayer, McpFile, SettingsFile};

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    store,
    ui::{Ui, clean},
};

/// What one file would enable.
pub struct Powers {
    pub path: PathBuf,
    /// These two follow the file's name in a sentence.
    summary: &'static str,
    danger: &'static str,
    lines: Vec<String>,
}

impl Powers {
    pub fn of_config(layer: &ConfigLayer) -> Option<Self> {
        let summary = match layer.config.worktree_setup {
            Some(_) => "has a set-up command for worktrees",
            None => "sets up providers, prices or a search server",
        };
        Self::new(&layer.path, summary, "can run programs, and send your keys and code elsewhere", layer.powers())
    }

    pub fn of_settings(file: &SettingsFile) -> Option<Self> {
        let danger = "can run commands outside the sandbox, with your keys";
        if !file.is_users {
            return Self::new(&file.path, "has hooks", danger, file.hooks.iter().flat_map(describe).collect());
        }
        // The folder is part of what is trusted, since one settings file serves every project.
        let in_folder = |hook: &Hook| describe(hook).into_iter().chain([format!("  in {}", hook.folder.display())]);
        let lines = file.hooks.iter().filter(|hook| project_script(&file.path, hook).is_some()).flat_map(in_folder);
        Self::new(&file.path, "has hooks that run this project's scripts", danger, lines.collect())
    }

    pub fn of_servers(file: &McpFile) -> Option<Self> {
        let danger = "can run programs outside the sandbox, and send them or other hosts the variables that it names";
        Self::new(&file.path, "sets up MCP servers", danger, file.servers.iter().flat_map(describe_server).collect())
    }

    fn new(path: &Path, summary: &'static str, danger: &'static str, lines: Vec<String>) -> Option<Self> {
        (!lines.is_empty()).then(|| Self { path: path.to_owned(), summary, danger, lines })
    }

    pub fn is_trusted(&self, machine: &Machine) -> bool {
        self.seal(machine).exists()
    }

    /// A run neither obeys an untrusted file nor quietly goes on without it.
    pub fn settle(&self, config_from: Option<&str>, machine: &Machine, ui: &Ui) -> Result<()> {
        if self.is_trusted(machine) {
            return Ok(());
        }
        if ui.can_ask() {
            self.show(machine, ui);
            if ui.confirm("Trust it?") {
                return self.grant(machine);
            }
        }
        let flag = config_from.map(|name| format!(" --config-from {}", shell_word(name))).unwrap_or_default();
        Err(CommandError::refused(
            format!("{} {}, and is not trusted", machine.shorten(&self.path), self.summary),
            format!("review and allow it with `fanfold trust{flag}`, or run without it with --no-project-config"),
        ))
    }

    pub fn show(&self, machine: &Machine, ui: &Ui) {
        ui.say(&clean(&format!("{} {}, through:", machine.shorten(&self.path), self.danger)));
        self.lines.iter().for_each(|power| ui.say(&format!("  {}", clean(power).replace('\n', " "))));
    }

    pub fn grant(&self, machine: &Machine) -> Result<()> {
        let seal = self.seal(machine);
        let folder = seal.parent().expect("a seal is in a folder");
        let write =
            || store::private_folder(folder).and_then(|()| fs::write(&seal, self.path.as_os_str().as_encoded_bytes()));
        write().map_err(|error| store::unwritable(&seal, &error))
    }

    pub fn revoke(&self, machine: &Machine) -> Result<()> {
        let seal = self.seal(machine);
        if !seal.exists() {
            return Ok(());
        }
        fs::remove_file(&seal).map_err(|error| {
            CommandError::failed(format!("cannot delete {}: {error}", seal.display()), "delete it by hand")
        })
    }

    /// Named by what was shown, so that trust outlasts an edit to anything else. Kept where agents can neither read
    /// nor write.
    fn seal(&self, machine: &Machine) -> PathBuf {
        let digest = Digest::of(format!("{}\0{}", self.path.display(), self.lines.join("\0")));
        machine.state.join("trusted").join(digest.to_string())
    }
}

/// For a run that takes nothing from the project.
pub fn leave_out_project_scripts(file: &mut SettingsFile) {
    file.hooks.retain(|hook| {
        let Some(script) = project_script(&file.path, hook) else { return true };
        let (event, script) = (hook.event, script.strip_prefix(&hook.folder).unwrap_or(script).display());
        file.warnings.push(format!("--no-project-config leaves out your {event:?} hook that runs {script}"));
        false
    });
}

/// A script that the project supplies to one of the user's hooks. What lies beside their `settings` is their own.
fn project_script<'a>(settings: &Path, hook: &'a Hook) -> Option<&'a Path> {
    let own = settings.parent().filter(|folder| !hook.folder.starts_with(folder));
    let present = hook.scripts.iter().filter(|(_, content)| content.is_some());
    present.map(|(path, _)| path.as_path()).find(|path| own.is_none_or(|own| !path.starts_with(own)))
}

/// The command is quoted, so that a line end or a control character in it shows.
fn describe(hook: &Hook) -> Vec<String> {
    let condition = hook.condition.as_ref().map(|rule| format!(" if {rule}")).unwrap_or_default();
    let of_servers = hook.mcp_tools.iter().map(|pattern| format!("MCP tools that fit /{pattern}/"));
    let tools: Vec<_> = hook.tools.iter().map(ToString::to_string).chain(of_servers).collect();
    let command = format!("{:?} on {}{condition}: {:?}", hook.event, tools.join(", "), hook.command);
    [command].into_iter().chain(describe_scripts(&hook.scripts, &hook.folder)).collect()
}

/// Variables are shown as they are written, so that no key is.
fn describe_server(server: &McpServer) -> Vec<String> {
    let (how, kind, pairs) = match &server.address {
        McpAddress::Command { words, env } => (format!("runs {words:?}"), "variable", env),
        McpAddress::Http { url, headers } => (format!("is at {url:?}"), "header", headers),
    };
    let pairs = pairs.iter().map(|(name, value)| format!("  with the {kind} {name:?} = {value:?}"));
    let scripts = describe_scripts(&server.scripts, &server.folder);
    [format!("the server {:?}, which {how}", server.name)].into_iter().chain(pairs).chain(scripts).collect()
}

fn describe_scripts(scripts: &[(PathBuf, Option<Digest>)], folder: &Path) -> impl Iterator<Item = String> {
    scripts.iter().map(move |(path, content)| {
        let content = content.map_or_else(|| "missing".into(), |digest| format!("content {digest}"));
        format!("  which runs {} ({content})", path.strip_prefix(folder).unwrap_or(path).display())
    })
}
