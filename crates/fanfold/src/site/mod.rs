//! The folder that a run works in, with its project files.

mod files;
mod layers;
pub mod pinned;
mod script;
mod tools;
mod trust;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use fanfold_core::{AgentDefinition, Config, McpServer, Policy, ScriptError, Settings, WorkspaceState};
use fanfold_engine::Surroundings;
use fanfold_models::{Router, RouterSetup};
use fanfold_project::{McpFile, Project, SettingsFile};
use fanfold_script::{Script, WorkflowRef};
use fanfold_tools::Server;
pub use files::{mcp_files, project_at, project_from, settings_files};
pub use layers::Layers;
pub use trust::Powers;

use crate::{SCRIPT_COMMAND, error::Result, machine::Machine, ui::Ui};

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
