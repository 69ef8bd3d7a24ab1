//! What a worker does a call with: its own keys, config and sandbox, and no more than its operator allows.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use fanfold_agents::{Builtin, BuiltinSetup, Steps};
use fanfold_cluster::{Brief, Outfit, Workshop, narrow};
use fanfold_core::{Backend, Ban, Guards, Halt, Host, Job, Pause, Permission, Policy, Sandbox, Settings, WEB_TOOLS};
use fanfold_models::Router;
use fanfold_tools::{Server, Setup};

use super::{hook_digest, server_digest};
use crate::{
    error::CommandError,
    machine::Machine,
    runs::RunFolder,
    site::{Layers, Site, mcp_files, project_at, settings_files},
    ui::{Ui, clean_line},
};

/// The most that any run gets on this worker.
#[derive(Clone)]
pub struct Ceiling {
    pub policy: Policy,
    pub hooks: bool,
    pub servers: bool,
}

pub struct Premises {
    pub machine: Machine,
    pub ceiling: Ceiling,
}

/// For one leg of one run.
struct Fittings {
    machine: Machine,
    ceiling: Ceiling,
    brief: Brief,
    router: Arc<Router>,
    /// In an empty folder, so that every call is in another checkout, and all share one system prompt.
    tools: Setup,
    searxng_url: Option<String>,
}

impl Workshop for Premises {
    fn take_on(&self, brief: Brief, folder: &Path, depot: &Path) -> Result<Arc<dyn Outfit>, String> {
        let Self { machine, ceiling } = self;
        let (empty, skills_folder) = (folder.join("empty"), folder.join("skills"));
        let unwritable = |error| format!("cannot write in {}: {error}", folder.display());
        [&empty, &skills_folder].into_iter().try_for_each(fs::create_dir_all).map_err(unwritable)?;
        let skills = brief.skills.iter().enumerate().map(|(n, skill)| skill.unpack(&skills_folder.join(n.to_string())));
        let skills = skills.collect::<Result<_, _>>().map_err(unwritable)?;

        let mut site =
            Site::new(machine, &empty, project_at(&empty, machine), Layers::load(machine, None).map_err(told)?);
        for (name, (model, effort)) in brief.tiers.clone() {
            let config = &mut site.config;
            let (own_model, own_effort) = match name.is_empty() {
                true => (&mut config.model, &mut config.effort),
                false => {
                    let tier = config.tiers.entry(name).or_default();
                    (&mut tier.model, &mut tier.effort)
                }
            };
            (*own_model, *own_effort) = (model.or(own_model.take()), effort.or(*own_effort));
        }
        let router = site.router(&Settings {
            model: brief.model.clone(),
            force_model: brief.force_model.clone(),
            effort: brief.effort,
            provider: brief.provider.clone(),
            policy: ceiling.policy.clone(),
            ..Settings::default()
        });
        let guards = Guards { opened: vec![skills_folder, depot.into()], left_behind: true, ..Guards::default() };
        let tools =
            Setup { skills, guards: guards.into(), ..site.tools(&ceiling.policy, &RunFolder::at(folder.into())) };
        let (machine, ceiling, searxng_url) = (machine.clone(), ceiling.clone(), site.config.searxng_url.clone());
        Ok(Arc::new(Fittings { machine, ceiling, brief, router: Arc::new(router), tools, searxng_url }))
    }

    fn log(&self, line: &str) {
        Ui::new().say(&clean_line(line, 400));
    }
}

impl Outfit for Fittings {
    fn equip(&self, job: &mut Job, bans: Vec<Ban>, host: &dyn Host) -> Result<Arc<dyn Backend>, Halt> {
        let policy = narrow(&job.policy, &self.ceiling.policy, fanfold_tools::available_sandbox());
        let mut guards = Guards { bans, ..Guards::clone(&self.tools.guards) };
        let mut servers = Vec::new();
        if job.workspace == PathBuf::new() {
            job.workspace.clone_from(&self.tools.workspace);
        } else {
            let checked = self.check_policy(job, &policy, host);
            servers = checked.and_then(|()| self.add_guards(job, &mut guards, host)).map_err(blocked)?;
        }
        job.policy = Arc::new(policy);
        // Agents in another checkout get only the MCP tools that change nothing.
        let workspace = if servers.is_empty() { &self.tools.workspace } else { &job.workspace }.clone();
        let agents = Arc::new(Builtin::new(
            self.router.clone(),
            BuiltinSetup {
                instructions: self.brief.instructions.clone(),
                toolbox: Setup { workspace, policy: job.policy.clone(), guards: guards.into(), ..self.tools.clone() },
                servers,
                searxng_url: self.searxng_url.clone(),
                program_capacity: Some(1),
                program_folder: self.machine.state.join("programs"),
            },
        ));
        Ok(Arc::new(Steps::new(agents.toolbox(), agents)))
    }
}

impl Fittings {
    /// A call does not go on without what its run allows and its workflow or prompt asks for. Of the rest, it tells.
    fn check_policy(&self, job: &Job, here: &Policy, host: &dyn Host) -> Result<(), String> {
        let run = &job.policy;
        let is_lost = |permission: &Permission| run.allows(permission) && !here.allows(permission);
        let asks = WEB_TOOLS.iter().any(|tool| job.call.asks_for(tool) && !here.offers(tool));
        if let Some(need) = self.brief.needs.iter().chain(asks.then_some(&Permission::Web)).find(|need| is_lost(need)) {
            let flag = need.flag().unwrap_or_default();
            return Err(format!("the run needs {need}, which this worker does not allow; start it with {flag}"));
        }
        let rules = run.rules.iter().cloned().map(Permission::Rule);
        let folders = run.allow_write.iter().cloned().map(Permission::Write);
        let granted = [Permission::Web, Permission::Net].into_iter().chain(rules).chain(folders);
        let variables = run.pass_env.iter().filter(|name| !here.pass_env.contains(name));
        let mut flags: Vec<_> = granted.filter(is_lost).filter_map(|permission| permission.flag()).collect();
        flags.extend(variables.map(|name| format!("--pass-env {name}")));
        if !flags.is_empty() {
            host.notice(format!("its worker does not allow {}", flags.join(", ")));
        }
        if here.sandbox == Sandbox::ReadOnly {
            host.notice(format!("commands can only read on its worker: {}", fanfold_tools::sandbox_advice()));
        }
        Ok(())
    }

    /// Adds this machine's own rules and hooks. Of the hooks and servers that the workspace names, it takes only those
    /// that the operator allows and that the run has too, since an agent may have written the others.
    fn add_guards(&self, job: &Job, guards: &mut Guards, host: &dyn Host) -> Result<Vec<Arc<Server>>, String> {
        let Self { machine, ceiling, brief, .. } = self;
        let project = project_at(&job.workspace, machine);
        let files =
            settings_files(&project, &job.workspace, machine, ceiling.hooks && !brief.is_pinned).map_err(told)?;
        let remedy = |flag| match brief.is_pinned {
            true => "resume with --no-nats, since a worker cannot keep to --config-from".to_owned(),
            false => format!("start the worker with {flag}"),
        };
        for file in &files {
            guards.bans.extend(file.bans.iter().filter(|_| file.is_users).cloned());
            let is_the_runs = |digest| brief.guard_hooks.contains(&digest) || brief.other_hooks.contains(&digest);
            guards
                .hooks
                .extend(file.hooks.iter().filter(|hook| file.is_users || is_the_runs(hook_digest(hook))).cloned());
        }
        let is_missing = |digest| guards.hooks.iter().all(|hook| hook_digest(hook) != digest);
        if brief.guard_hooks.iter().copied().any(is_missing) {
            return Err(format!(
                "the run has a PreToolUse hook that this worker would not run; for a project's hook, {}, and for one \
                 of your own, put it in the worker's ~/.claude/settings.json",
                remedy("--allow-hooks")
            ));
        }
        if brief.other_hooks.iter().copied().any(is_missing) {
            host.notice("its worker does not run all of the run's PostToolUse hooks; see --allow-hooks".into());
        }

        let mut servers = Vec::new();
        if ceiling.servers && !brief.is_pinned && !brief.servers.is_empty() {
            servers.extend(
                mcp_files(&project, &job.workspace, &files).map_err(told)?.into_iter().flat_map(|it| it.servers),
            );
            servers.retain(|server| brief.servers.get(&server.rule()) == Some(&server_digest(server)));
        }
        let is_wanted = |rule: &&String| job.call.step.is_none() && job.call.admits(rule);
        if let Some(rule) =
            brief.servers.keys().filter(is_wanted).find(|it| servers.iter().all(|own| own.rule() != **it))
        {
            return Err(format!(
                "the run has an MCP server that this worker would not start; {}, or pass --without {rule} to the run",
                remedy("--allow-mcp")
            ));
        }
        guards.server_scripts =
            servers.iter().flat_map(|server| &server.scripts).map(|(path, _)| path.clone()).collect();
        Ok(servers.into_iter().map(Server::new).collect())
    }
}

fn told(error: CommandError) -> String {
    error.detail.to_string()
}

fn blocked(message: String) -> Halt {
    Halt::Blocked(Pause::Provider { message })
}
