//! The back ends of a leg, layer on layer.

use std::sync::Arc;

use fanfold_agents::{Builtin, BuiltinSetup, DryRun, Steps, Trees, TreesSetup};
use fanfold_cluster::Cluster;
use fanfold_core::{Backend, Call};
use fanfold_engine::{Journal, Past};
use fanfold_models::Router;

use super::Order;
use crate::{error::Result, runs::RunFolder};

/// A connection, and the pipes and handles of a command.
const FILES_PER_AGENT: u64 = 8;
const SPARE_FILES: u64 = 256;

impl Order {
    /// The calls that a rehearsal makes, which tell what MCP servers the leg will need.
    pub(super) async fn foresee(&self, past: &Past, journal: &Journal, router: &Router) -> Result<Vec<Arc<Call>>> {
        if self.site.servers.is_empty() || self.settings.nats.is_some() {
            return Ok(Vec::new());
        }
        let leg = self.leg(past.clone(), router);
        Ok(Box::pin(fanfold_engine::foresee(leg, journal, self.site.clone())).await?)
    }

    pub(super) fn backend(
        &self,
        run: &RunFolder,
        router: Router,
        foreseen: &[Arc<Call>],
        notices: &mut Vec<String>,
    ) -> (Arc<dyn Backend>, Option<Arc<Cluster>>) {
        if self.settings.dry_run {
            return (Arc::new(DryRun::new(self.settings.model.clone())), None);
        }
        self.site.project.fix_agent_types();
        let toolbox = self.site.tools(&self.settings.policy, run);
        let judge = std::cell::LazyCell::new(|| fanfold_tools::Toolbox::new(toolbox.clone()));
        let instructions = self.site.project.instructions(&|path| judge.is_denied(path));
        notices.extend(instructions.warnings.iter().cloned());
        notices.extend_from_slice(self.site.project.plugin_warnings());
        notices.extend_from_slice(&self.site.project.skills().warnings);
        notices.extend(self.site.idle_rules(&self.settings.policy));
        let agents = Builtin::new(
            Arc::new(router),
            BuiltinSetup {
                instructions: instructions.text.clone(),
                toolbox,
                servers: self.site.servers.clone(),
                searxng_url: self.site.config.searxng_url.clone(),
                program_capacity: self.settings.concurrency,
                program_folder: self.site.machine.state.join("programs"),
            },
        );
        let agents = Arc::new(agents.foreseeing(foreseen));
        let toolbox = agents.toolbox();
        let local: Arc<dyn Backend> = Arc::new(Steps::new(toolbox.clone(), agents.clone()));
        let cluster = self.cluster(run, &local, &agents, &instructions.text);
        let inner = cluster.clone().map_or(local, |cluster| cluster);
        (Arc::new(Trees::new(self.trees(run), toolbox, inner)), cluster)
    }

    fn trees(&self, run: &RunFolder) -> TreesSetup {
        let folder = run.clone();
        let first_head = move || match folder.journal().ok()?.bookends().ok()??.0.event {
            fanfold_core::Event::Launched(launch) => launch.workspace_state.head,
            _ => None,
        };
        TreesSetup {
            run_id: run.id.clone(),
            records: run.path.join("trees"),
            pools: self.site.machine.pools(),
            first_head: Box::new(first_head),
            set_up: self.site.config.worktree_setup.clone(),
        }
    }
}

/// The usual soft limit of 256 or 1,024 is too few for many agents. If it cannot be raised, requests wait and retry.
pub fn make_room_for(calls: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let wanted = calls as u64 * FILES_PER_AGENT + SPARE_FILES;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted.min(maximum.unwrap_or(wanted))), maximum });
    }
}
