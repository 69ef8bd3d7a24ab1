//! The built-in agent: a tool loop on any model that the router reaches.

mod agent;
mod compaction;
mod conversation;
mod kit;
mod limits;
mod mcp;
mod search;
mod server_calls;
mod structured;
mod tool_calls;
mod words;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Backend, Call, Halt, Host, Job, Pause, Plan, Refusal, WEB_SEARCH};
use fanfold_models::{Router, Wanted};
use fanfold_tools::{Access, Server, Toolbox};
use futures_util::future::try_join_all;
use serde_json::Value;

pub use self::search::SEARCH_REMEDY;
use self::{
    agent::Agent,
    kit::{Kit, Recipe},
    limits::Allowance,
    mcp::Stocking,
};
use crate::{dispatch::Dispatch, memo::Memo, named_model, programs::Programs};

pub struct BuiltinSetup {
    /// The project's `CLAUDE.md` or `AGENTS.md`. May be empty.
    pub instructions: String,
    pub toolbox: fanfold_tools::Setup,
    /// The MCP servers, which outlast a leg.
    pub servers: Vec<Arc<Server>>,
    /// Where to search the web, in place of the provider.
    pub searxng_url: Option<String>,
    /// How many coding programs may run at once, in place of [`program_capacity`](crate::program_capacity).
    pub program_capacity: Option<usize>,
    /// Where a coding program is started: an empty folder that agents cannot write, and the same in every leg.
    pub program_folder: PathBuf,
}

pub struct Builtin {
    router: Arc<Router>,
    setup: BuiltinSetup,
    toolbox: Arc<Toolbox>,
    programs: Programs,
    kits: Memo<Recipe, Result<Arc<Kit>, Refusal>>,
    /// The servers that some call of this leg is likely to need.
    foreseen: Vec<Arc<Server>>,
}

impl Builtin {
    pub fn new(router: Arc<Router>, setup: BuiltinSetup) -> Self {
        let toolbox = Arc::new(Toolbox::new(setup.toolbox.clone()));
        let programs = Programs::new(router.clone(), &setup, toolbox.clone());
        Self { router, toolbox, programs, setup, kits: Memo::new(), foreseen: Vec::new() }
    }

    /// Has the servers that these calls could use start before any agent spends.
    pub fn foreseeing(mut self, calls: &[Arc<Call>]) -> Self {
        let agents = calls.iter().filter(|call| call.step.is_none());
        let kits: Vec<_> = agents.flat_map(|call| self.kit(call, None, &self.toolbox, Stocking::Unstarted)).collect();
        let is_wanted =
            |server: &&Arc<Server>| kits.iter().flat_map(|kit| &kit.shelf.servers).any(|it| Arc::ptr_eq(it, server));
        self.foreseen = self.setup.servers.iter().filter(is_wanted).cloned().collect();
        self
    }

    /// Steps share it, so that their commands and the agents' are confined and measured together.
    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.toolbox.clone()
    }

    /// The bounds within which a job's agent or command could write here.
    pub fn reach(&self, job: &Job) -> (Arc<Toolbox>, Access) {
        let toolbox = self.toolbox.at(&job.workspace);
        match Allowance::new(&job.call.limits, job.call.definition.as_deref()) {
            Ok(Allowance { guards, access, .. }) => (toolbox.narrowed(&guards), access),
            Err(_) => (toolbox, Access { read_only: true }),
        }
    }

    fn kit(
        &self,
        call: &Call,
        planned: Option<&str>,
        toolbox: &Arc<Toolbox>,
        stocking: Stocking,
    ) -> Result<Arc<Kit>, Refusal> {
        let searchless = self.setup.toolbox.policy.offers(WEB_SEARCH)
            && self.setup.searxng_url.is_none()
            && self.router.lacks_search(named_model(call), planned);
        if searchless && call.asks_for(WEB_SEARCH) {
            let message = format!("a call asks for WebSearch, and its model has no way to search; {SEARCH_REMEDY}");
            return Err(Refusal::Blocked(Pause::Provider { message }));
        }
        let make = |recipe: &Recipe| Kit::new(recipe, &self.setup, toolbox).map(Arc::new).map_err(Refusal::Unsupported);
        let recipe = Recipe::of(call, searchless, stocking);
        // A kit for another workspace is not kept, since its folder may next hold other files.
        if Arc::ptr_eq(toolbox, &self.toolbox) { self.kits.get(recipe, make) } else { make(&recipe) }
    }

    /// Starts the servers whose tools the agent may have, before it has spent anything.
    async fn stocked_kit(&self, job: &Job, toolbox: &Arc<Toolbox>, host: &dyn Host) -> Result<Arc<Kit>, Halt> {
        let planned = Some(&*job.plan.model);
        let kit = self.kit(&job.call, planned, toolbox, Stocking::Unstarted)?;
        if !self.foreseen.is_empty() {
            Box::pin(self.start(&self.foreseen, host)).await?;
        }
        if kit.shelf.servers.is_empty() {
            return Ok(kit);
        }
        Box::pin(self.start(&kit.shelf.servers, host)).await?;
        let routes = self.router.routes(wanted(planned, &job.call, &kit))?;
        let is_lent = routes.iter().any(|route| route.program.is_some());
        self.kit(&job.call, planned, toolbox, if is_lent { Stocking::Lent } else { Stocking::Started })
            .map_err(Halt::from)
    }

    /// A server that will not start pauses the run, so that no agent does without it.
    async fn start(&self, servers: &[Arc<Server>], host: &dyn Host) -> Result<(), Halt> {
        tokio::select! {
            biased;
            started = try_join_all(servers.iter().map(|server| server.start(&self.toolbox))) => {
                started.map(drop).map_err(|message| Halt::Blocked(Pause::Provider { message }))
            }
            () = host.paused() => Err(Halt::Stopped),
        }
    }
}

#[async_trait]
impl Backend for Builtin {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        let kit = self.kit(call, None, &self.toolbox, Stocking::Unstarted)?;
        let mut routes = self.router.routes(wanted(None, call, &kit))?;
        if let Some(route) = routes.iter().find(|route| route.program.is_some() && call.session.is_some()) {
            return Err(Refusal::Unsupported(format!(
                "fanfold.session() cannot run on {}, since a coding program keeps its own conversation and cannot be \
                 taken back to an earlier send; give the session a model with an API, or use agent()",
                route.name
            )));
        }
        routes.iter().try_for_each(|route| self.programs.check_guards(route, &kit.allowance.guards))?;
        routes.iter().try_for_each(|route| self.programs.check(route, &kit.allowance.tools, kit.allowance.access))?;
        Ok(Plan { model: routes.swap_remove(0).name })
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let toolbox = self.toolbox.at(&job.workspace);
        let kit = self.stocked_kit(&job, &toolbox, host).await?;
        let moved = (!Arc::ptr_eq(&toolbox, &self.toolbox)).then(|| Box::new(self.programs.at(toolbox.clone())));
        let programs = moved.as_deref().unwrap_or(&self.programs);
        let (call, planned) = (job.call.clone(), job.plan.model.clone());
        let wanted = wanted(Some(&planned), &call, &kit);
        let client = Dispatch::new(&self.router, programs, wanted, kit.allowance.access)?;
        let mut agent = Agent::begin(self, job, kit, client, host).await;
        let outcome = agent.work().await;
        agent.client.close().await;
        agent.leftovers.discard().await;
        outcome
    }
}

fn wanted<'a>(planned: Option<&'a str>, call: &'a Call, kit: &Kit) -> Wanted<'a> {
    let stall = call.stall_ms.map(Duration::from_millis);
    let effort = call.effort.or_else(|| call.definition.as_ref()?.effort);
    Wanted {
        model: named_model(call),
        effort,
        fallback: &call.fallback,
        planned,
        tools: !kit.allowance.tools.is_empty() || !kit.shelf.servers.is_empty(),
        stall,
    }
}
