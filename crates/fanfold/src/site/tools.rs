//! What a site's rules, hooks and skills mean for the tools of a run.

use std::sync::Arc;

use fanfold_core::{Api, Guards, Policy, RUN_MARKER};

use super::Site;
use crate::{
    machine::Machine,
    runs::{Notify, RunFolder},
};

impl Site {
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
}
