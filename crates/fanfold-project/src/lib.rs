//! Reads what a project and its user keep in files: config, instructions, saved workflows, agent definitions,
//! skills and plugins.
//!
//! Nothing is read until it is asked for, and then only once, so a run sees one version of each file.

mod agents;
mod bundled;
mod config;
mod definition;
mod file;
mod front_matter;
mod imports;
mod instructions;
mod json;
mod layout;
mod mcp;
mod names;
mod plugins;
mod save;
mod script_file;
mod settings;
mod skills;
mod tool_list;
mod workflows;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use fanfold_core::{AgentDefinition, ScriptError};
use fanfold_script::Script;

use crate::{agents::Agents, layout::Layout, workflows::Workflows};
pub use crate::{
    bundled::BUNDLED, config::ConfigLayer, instructions::Instructions, mcp::McpFile, save::Keeper,
    script_file::load_script, settings::SettingsFile, skills::Skills, workflows::SavedWorkflow,
};

/// The project files that apply in one working folder.
pub struct Project {
    layout: Layout,
    instructions: OnceLock<Instructions>,
    workflows: OnceLock<Workflows>,
    agents: OnceLock<Agents>,
    skills: OnceLock<Skills>,
}

impl Project {
    /// `root` is the root of the repository, or `cwd` outside one. Touches no file.
    pub fn new(cwd: PathBuf, root: PathBuf, home: Option<PathBuf>) -> Self {
        Self::with(Layout::new(cwd, root, home))
    }

    /// Takes the user's files from `folder`, if there is one, in place of `~/.claude`.
    pub fn with_claude_folder(self, folder: Option<PathBuf>) -> Self {
        Self::with(self.layout.with_claude_folder(folder))
    }

    /// The project as it is in `copy`, a real path that holds another version of the root.
    pub fn read_from(self, copy: PathBuf) -> Self {
        Self::with(self.layout.read_from(copy))
    }

    /// Where the file at this absolute path is read from: in the copy, if there is one and the file is the project's.
    pub fn source_of(&self, path: &Path) -> PathBuf {
        self.layout.source_of(path)
    }

    /// The reverse of [`Self::source_of`].
    pub fn in_tree(&self, path: &Path) -> PathBuf {
        self.layout.in_tree(path)
    }

    fn with(layout: Layout) -> Self {
        Self {
            layout,
            instructions: OnceLock::new(),
            workflows: OnceLock::new(),
            agents: OnceLock::new(),
            skills: OnceLock::new(),
        }
    }

    /// The project's `fanfold.toml`, if it has one.
    pub fn config(&self) -> Result<Option<ConfigLayer>, ScriptError> {
        ConfigLayer::of_project(&self.layout)
    }

    /// The user's settings file and the project's, read now.
    pub fn settings(&self, project_hooks: bool) -> Result<Vec<SettingsFile>, ScriptError> {
        settings::gather(&self.layout, project_hooks)
    }

    /// Each `.mcp.json`, nearest first, read now.
    pub fn mcp_files(&self) -> Result<Vec<McpFile>, ScriptError> {
        mcp::gather(&self.layout)
    }

    /// `is_denied` is asked about the real path of each file that an import or a link pulls in.
    pub fn instructions(&self, is_denied: &dyn Fn(&Path) -> bool) -> Instructions {
        self.instructions.get_or_init(|| instructions::gather(&self.layout, is_denied)).clone()
    }

    /// Every saved workflow that some name finds, broken ones too, sorted by that name, and then the bundled ones.
    pub fn workflows(&self) -> Vec<SavedWorkflow> {
        self.saved().list()
    }

    /// Looks a saved workflow up by `meta.name`, and then by file name.
    pub fn find_workflow(&self, name: &str) -> Result<(PathBuf, Script), ScriptError> {
        self.saved().find(name)
    }

    /// Loads the file of `workflow({scriptPath})`. It is read each time, since an agent may just have written it.
    pub fn workflow_at(&self, script_path: &str) -> Result<(PathBuf, Script), ScriptError> {
        let path = self.layout.resolve(script_path, self.layout.root());
        let script = script_file::load_unvouched(&path, script_path)?;
        Ok((path, script))
    }

    /// The definition for `agentType`. The error gives the cause and the remedy.
    pub fn agent_type(&self, name: &str) -> Result<Arc<AgentDefinition>, String> {
        let definition = self.agents().find(name)?;
        if definition.skills.is_empty() {
            return Ok(definition);
        }
        self.skills().settle(&definition).map(Arc::new).map_err(|why| format!("agent type `{name}` names {why}"))
    }

    /// The user's skills, the project's and those of plugins. Permission rules are for the tools to apply.
    pub fn skills(&self) -> &Skills {
        self.skills.get_or_init(|| Skills::gather(&self.layout))
    }

    /// Reads every definition now, so that nothing an agent goes on to write can widen a later one.
    pub fn fix_agent_types(&self) {
        self.agents().read_all();
    }

    /// Why plugins that would apply here were left out.
    pub fn plugin_warnings(&self) -> &[String] {
        &self.layout.plugins().warnings
    }

    fn agents(&self) -> &Agents {
        self.agents.get_or_init(|| Agents::new(&self.layout))
    }

    fn saved(&self) -> &Workflows {
        self.workflows.get_or_init(|| Workflows::new(&self.layout))
    }
}
