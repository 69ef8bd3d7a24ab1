//! The folder that a run works in, with its project files.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use fanfold_core::{AgentDefinition, ScriptError, WorkspaceState};
use fanfold_engine::Surroundings;
use fanfold_project::Project;
use fanfold_script::{Script, WorkflowRef};

use crate::{SCRIPT_COMMAND, machine::Machine};

pub struct Site {
    pub machine: Machine,
    pub workspace: PathBuf,
    pub project: Project,
}

impl Site {
    pub fn new(machine: &Machine, workspace: &Path) -> Arc<Self> {
        let root = fanfold_workspace::repository_root(workspace).unwrap_or_else(|| workspace.to_owned());
        let project = Project::new(workspace.to_owned(), root, machine.home.clone());
        Arc::new(Self { machine: machine.clone(), workspace: workspace.to_owned(), project })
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
