//! Wiring for runs on workers: the run's side here, and the worker's in `workshop`.

mod workshop;

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use fanfold_agents::Builtin;
use fanfold_cluster::{Address, Brief, Cluster, ClusterSetup, Custodian, PackedSkill, PathTest};
use fanfold_core::{Backend, Ban, Denial, Digest, Hook, HookEvent, Job, McpServer};
use fanfold_models::DEFAULT_MODEL;
pub use workshop::{Ceiling, Premises};

use crate::{launch::Order, runs::RunFolder, ui::Ui};

/// A login that came in a URL. Settings are stored, so it cannot be among them.
static LOGIN: Mutex<Vec<(&'static str, String)>> = Mutex::new(Vec::new());

/// Gives the part of the address that may be stored, and keeps the rest for as long as this process lives.
pub fn remember(address: &Address) -> String {
    LOGIN.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&address.login);
    address.servers.clone()
}

/// As environment variables.
pub fn login() -> Vec<(&'static str, String)> {
    LOGIN.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

fn address(servers: &str) -> Address {
    Address { servers: servers.into(), login: login() }
}

/// Removes what a run that was killed has left on a NATS server.
pub async fn discard(run: &RunFolder, ui: &Ui) {
    if fanfold_cluster::has_traces(&run.path)
        && let Some(servers) = run.state().ok().and_then(|state| state.launch?.settings.nats)
    {
        tell_of_leftovers(fanfold_cluster::discard(&address(&servers), &run.path).await, ui);
    }
}

pub fn tell_of_leftovers(removal: Result<(), String>, ui: &Ui) {
    removal.unwrap_or_else(|cause| ui.note(&format!("the run's streams are still on the NATS server: {cause}")));
}

struct Keeper {
    order: Order,
    agents: Arc<Builtin>,
    instructions: String,
}

impl Order {
    /// The back end for a run that has workers. `local` does what stays here, and `agents` is part of it.
    pub fn cluster(
        &self,
        run: &RunFolder,
        local: &Arc<dyn Backend>,
        agents: &Arc<Builtin>,
        instructions: &str,
    ) -> Option<Arc<Cluster>> {
        let settings = &self.settings;
        let address = address(settings.nats.as_ref()?);
        let model = [&settings.force_model, &settings.model].into_iter().flatten().next();
        Some(Arc::new(Cluster::new(ClusterSetup {
            address,
            run_id: run.id.clone(),
            folder: run.path.clone(),
            policy: settings.policy.clone(),
            max_cost: settings.max_cost,
            model: model.map_or(DEFAULT_MODEL, |model| model).into(),
            custodian: Arc::new(Keeper {
                order: self.clone(),
                agents: agents.clone(),
                instructions: instructions.into(),
            }),
            local: local.clone(),
        })))
    }
}

impl Custodian for Keeper {
    fn brief(&self) -> Brief {
        let (Order { site, settings, script, .. }, toolbox) = (&self.order, self.agents.toolbox());
        let hooks =
            |event| toolbox.setup().guards.hooks.iter().filter(move |hook| hook.event == event).map(hook_digest);
        // The user's own config is about their machine.
        let project = site.layers.project.iter().map(|layer| &layer.config);
        let tiers = project.clone().flat_map(|config| &config.tiers);
        let tiers = tiers.map(|(name, tier)| (name.clone(), (tier.model.clone(), tier.effort)));
        let pack = |skill: &fanfold_core::Skill| {
            PackedSkill::new(skill, toolbox.skill_text(&skill.name).err(), &|path| toolbox.is_readable(path))
        };
        Brief {
            model: settings.model.clone(),
            force_model: settings.force_model.clone(),
            effort: settings.effort,
            provider: settings.provider.clone(),
            tiers: tiers.chain(project.map(|config| (String::new(), (config.model.clone(), config.effort)))).collect(),
            instructions: self.instructions.clone(),
            skills: toolbox.setup().skills.iter().map(pack).collect(),
            needs: script.meta.needs.clone(),
            guard_hooks: hooks(HookEvent::PreToolUse).collect(),
            other_hooks: hooks(HookEvent::PostToolUse).collect(),
            servers: site.servers.iter().map(|server| (server.config.rule(), server_digest(&server.config))).collect(),
            is_pinned: settings.config_from.is_some(),
        }
    }

    fn bans(&self, job: &Job) -> Vec<Ban> {
        self.agents.toolbox().at(&job.workspace).setup().guards.bans.clone()
    }

    fn readable(&self, workspace: &Path) -> PathTest<bool> {
        let toolbox = self.agents.toolbox().at(workspace);
        Box::new(move |path| toolbox.is_readable(path))
    }

    fn writable(&self, job: &Job) -> PathTest<Option<Denial>> {
        let (toolbox, access) = self.agents.reach(job);
        Box::new(move |path| toolbox.write_denial(path, access))
    }
}

/// Equal on two machines for a hook that does the same, with scripts of the same content. A command may hold a key, so
/// only this travels.
fn hook_digest(Hook { event, tools, mcp_tools, condition, command, scripts, .. }: &Hook) -> Digest {
    let contents: Vec<_> = scripts.iter().map(|(_, content)| content).collect();
    Digest::of(format!("{:?}", (event, tools, mcp_tools, condition, command, contents)))
}

fn server_digest(McpServer { name, address, scripts, .. }: &McpServer) -> Digest {
    let contents: Vec<_> = scripts.iter().map(|(_, content)| content).collect();
    Digest::of(format!("{:?}", (name, address, contents)))
}
