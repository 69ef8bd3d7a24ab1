//! Finding a folder's project, and the files in it that can run programs.

use std::path::{Path, PathBuf};

use fanfold_core::McpServer;
use fanfold_project::{McpFile, Project, SettingsFile};

use super::{pinned, trust};
use crate::{
    error::Result,
    machine::{Machine, moved_folder},
};

pub fn project_at(workspace: &Path, machine: &Machine) -> Project {
    let root = fanfold_workspace::repository_root(workspace).unwrap_or_else(|| workspace.to_owned());
    project_within(root, workspace, machine)
}

pub(super) fn project_within(root: PathBuf, workspace: &Path, machine: &Machine) -> Project {
    Project::new(workspace.to_owned(), root, machine.home.clone()).with_claude_folder(moved_folder("CLAUDE_CONFIG_DIR"))
}

/// The project as it is in the working tree, or in the commit that `--config-from` names, with that commit's id.
pub fn project_from(name: Option<&str>, workspace: &Path, machine: &Machine) -> Result<(Project, Option<String>)> {
    let Some(name) = name else { return Ok((project_at(workspace, machine), None)) };
    pinned::project_in(name, workspace, machine).map(|(project, commit)| (project, Some(commit)))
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
    let mut files = project.settings(project_hooks)?;
    for hook in files.iter_mut().flat_map(|file| &mut file.hooks) {
        fanfold_tools::pin_scripts(hook, workspace, machine.home.as_deref());
    }
    if !project_hooks {
        files.iter_mut().for_each(trust::leave_out_project_scripts);
    }
    Ok(files)
}
