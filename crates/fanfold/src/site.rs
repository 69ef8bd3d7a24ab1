//! The folder that a run works in, with its project files.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use fanfold_core::{
    AgentDefinition, Api, Config, Guards, McpServer, Policy, RUN_MARKER, ScriptError, Settings, WorkspaceState,
};
use fanfold_engine::Surroundings;
use fanfold_models::{Router, RouterSetup};
use fanfold_project::{McpFile, Project, SettingsFile};
use fanfold_script::{Script, WorkflowRef};
use fanfold_tools::Server;

use crate::{
    SCRIPT_COMMAND, config::Layers, error::Result, machine::Machine, notify::Notify, runs::RunFolder, trust::Powers,
    ui::Ui,
};

pub struct Site {
    pub machine: Machine,
    pub workspace: PathBuf,
    pub project: Project,
    pub layers: Layers,
    pub config: Config,
    pub settings_files: Vec<SettingsFile>,
    pub mcp_files: Vec<McpFile>,
    /// Those in `mcp_files` that this run may start.
    pub servers: Vec<Arc<Server>>,
    /// The id of the commit that the project's files come from, if they do.
    pub commit: Option<String>,
}

pub fn project_at(workspace: &Path, machine: &Machine) -> Project {
    let root = fanfold_workspace::repository_root(workspace).unwrap_or_else(|| workspace.to_owned());
    Project::new(workspace.to_owned(), root, machine.home.clone())
}

/// The project as it is in the working tree, or in the commit that `--config-from` names, with that commit's id.
pub fn project_from(name: Option<&str>, workspace: &Path, machine: &Machine) -> Result<(Project, Option<String>)> {
    let Some(name) = name else { return Ok((project_at(workspace, machine), None)) };
    crate::pinned::project_in(name, workspace, machine).map(|(project, commit)| (project, Some(commit)))
}

/// With the scripts that their servers name, and without the servers that are never started.
pub fn mcp_files(project: &Project, workspace: &Path, settings: &[SettingsFile]) -> Result<Vec<McpFile>> {
    let mut files = project.mcp_files()?;
    for McpFile { servers, .. } in &mut files {
        let is_disabled = |server: &McpServer| settings.iter().any(|file| file.disabled_servers.contains(&server.name));
        servers.retain(|server| !is_disabled(server) && !fanfold_tools::is_fanfold(server));
        let env: Vec<_> = std::env::vars_os().collect();
        servers.iter_mut().for_each(|server| fanfold_tools::pin_server_scripts(server, workspace, &env));
    }
    Ok(files)
}

/// With the scripts that their hooks name, as those are now.
pub fn settings_files(
    project: &Project,
    workspace: &Path,
    machine: &Machine,
    project_hooks: bool,
) -> Result<Vec<SettingsFile>> {
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let mut files = project.settings(moved.as_deref(), project_hooks)?;
    for hook in files.iter_mut().flat_map(|file| &mut file.hooks) {
        fanfold_tools::pin_scripts(hook, workspace, machine.home.as_deref());
    }
    if !project_hooks {
        files.iter_mut().for_each(crate::trust::leave_out_project_scripts);
    }
    Ok(files)
}

impl Site {
    /// Settles the project's config first, which may take a question.
    pub fn open(machine: &Machine, workspace: &Path, settings: &Settings, ui: &Ui) -> Result<Arc<Self>> {
        let (project, commit) = project_from(settings.config_from.as_deref(), workspace, machine)?;
        let layers = Layers::load(machine, (!settings.no_project_config).then_some(&project))?;
        let mut site = Self { commit, ..Self::new(machine, workspace, project, layers) };
        if !settings.dry_run {
            site.settings_files = settings_files(&site.project, workspace, machine, !settings.no_project_config)?;
            if !settings.no_project_config {
                site.add_servers(&settings.policy)?;
            }
            let hooks = site.settings_files.iter().filter_map(Powers::of_settings);
            let servers = site.mcp_files.iter().filter_map(Powers::of_servers);
            let mut powers = site.layers.untrusted(machine).into_iter().chain(hooks).chain(servers);
            powers.try_for_each(|powers| powers.settle(settings.config_from.as_deref(), machine, ui))?;
        }
        Ok(Arc::new(site))
    }

    fn add_servers(&mut self, policy: &Policy) -> Result<()> {
        self.mcp_files = mcp_files(&self.project, &self.workspace, &self.settings_files)?;
        let is_wanted =
            |server: &&McpServer| !policy.without.iter().any(|rule| server.is_covered_by(&rule.to_string()));
        let servers = self.mcp_files.iter().flat_map(|file| &file.servers).filter(is_wanted);
        self.servers = servers.cloned().map(Server::new).collect();
        Ok(())
    }

    pub fn new(machine: &Machine, workspace: &Path, project: Project, layers: Layers) -> Self {
        Self {
            machine: machine.clone(),
            workspace: workspace.to_owned(),
            project,
            config: layers.merged(),
            layers,
            settings_files: Vec::new(),
            mcp_files: Vec::new(),
            servers: Vec::new(),
            commit: None,
        }
    }

    /// What in the settings files, `.mcp.json` and `--allow` has no effect.
    pub fn idle_rules(&self, policy: &Policy) -> Vec<String> {
        let bans = || self.settings_files.iter().flat_map(|file| &file.bans);
        let idle = policy.tool_rules().filter_map(|rule| {
            match bans().filter(|ban| ban.rule == *rule).min_by_key(|ban| ban.asks) {
                Some(ban) if !ban.asks => {
                    Some(format!("--allow '{rule}' does not lift the deny rule in {}", ban.source))
                }
                None if rule.command().is_none_or(|pattern| pattern.starts_with('*')) => {
                    Some(format!("--allow '{rule}' does nothing: it names no program, and no `ask` rule is written so"))
                }
                _ => None,
            }
        });
        let warnings = self.settings_files.iter().map(|file| &file.warnings);
        idle.chain(warnings.chain(self.mcp_files.iter().map(|file| &file.warnings)).flatten().cloned()).collect()
    }

    pub fn router(&self, settings: &Settings) -> Router {
        Router::new(RouterSetup {
            env: &|name| std::env::var(name).ok(),
            config: &self.config,
            force_model: settings.force_model.clone(),
            default_model: settings.model.clone(),
            effort: settings.effort,
            provider: settings.provider.clone(),
            cache_dir: self.machine.cache.clone(),
            writable: [&self.workspace].into_iter().chain(&settings.policy.allow_write).cloned().collect(),
        })
    }

    pub fn tools(&self, policy: &Policy, run: &RunFolder) -> fanfold_tools::Setup {
        let Machine { home, state, config, program, .. } = &self.machine;
        let guests = self.config.providers.iter().filter(|(_, provider)| provider.api == Some(Api::Acp));
        let scripts = self.servers.iter().flat_map(|server| &server.config.scripts);
        let skill_folders = self.project.skills().all.iter().map(|skill| &skill.folder);
        let nats_logins = fanfold_cluster::FILE_VARIABLES.into_iter().filter_map(std::env::var_os);
        let nats_logins = nats_logins.filter(|path| !path.is_empty()).map(|path| self.machine.cwd.join(path));
        fanfold_tools::Setup {
            workspace: self.workspace.clone(),
            policy: Arc::new(policy.clone()),
            guards: Arc::new(Guards {
                bans: self.settings_files.iter().flat_map(|file| file.bans.clone()).collect(),
                hooks: self.settings_files.iter().flat_map(|file| file.hooks.clone()).collect(),
                server_scripts: scripts.map(|(path, _)| path.clone()).chain(Notify::scripts(run)).collect(),
                opened: skill_folders.filter(|folder| self.project.in_tree(folder) != **folder).cloned().collect(),
                ..Guards::default()
            }),
            skills: self.project.skills().all.clone(),
            scratch: run.scratch_path(),
            home: home.clone(),
            hidden: [state, &run.path].into_iter().chain(config).cloned().chain(nats_logins).collect(),
            guests: guests.map(|(name, _)| name.clone()).collect(),
            env: std::env::vars_os()
                .filter(|(name, _)| name != RUN_MARKER)
                .chain([(RUN_MARKER.into(), run.id.clone().into())])
                .collect(),
            helper: program.clone(),
        }
    }
}

impl Surroundings for Site {
    fn interpreter(&self) -> Command {
        let mut command = Command::new(&self.machine.program);
        command.arg(SCRIPT_COMMAND);
        command
    }

    fn workflow(&self, reference: &WorkflowRef) -> Result<(PathBuf, Script), ScriptError> {
        match reference {
            WorkflowRef::Name(name) => self.project.find_workflow(name),
            WorkflowRef::Path(path) => self.project.workflow_at(path),
        }
    }

    fn agent_type(&self, name: &str) -> Result<Arc<AgentDefinition>, String> {
        self.project.agent_type(name)
    }

    fn workspace_state(&self, with_files: bool) -> WorkspaceState {
        let runs = std::slice::from_ref(&self.machine.state);
        WorkspaceState {
            head: fanfold_workspace::head(&self.workspace),
            files: with_files.then(|| fanfold_workspace::fingerprint(&self.workspace, runs)),
        }
    }
}
