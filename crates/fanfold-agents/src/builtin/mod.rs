//! The built-in agent: a tool loop on any model that the router reaches.

mod agent;
mod compaction;
mod conversation;
mod kit;
mod limits;
mod structured;
mod tool_calls;
mod words;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Backend, Call, Cause, Failure, Halt, Host, Job, Plan, Refusal};
use fanfold_models::{Router, Wanted};
use fanfold_tools::Toolbox;
use serde_json::Value;

use self::{
    agent::Agent,
    kit::{Kit, Recipe},
};
use crate::{memo::Memo, named_model};

pub struct BuiltinSetup {
    /// The project's `CLAUDE.md` or `AGENTS.md`. May be empty.
    pub instructions: String,
    pub toolbox: fanfold_tools::Setup,
}

pub struct Builtin {
    router: Arc<Router>,
    setup: BuiltinSetup,
    toolbox: Toolbox,
    kits: Memo<Recipe, Result<Arc<Kit>, Refusal>>,
}

impl Builtin {
    pub fn new(router: Arc<Router>, setup: BuiltinSetup) -> Self {
        Self { router, toolbox: Toolbox::new(setup.toolbox.clone()), setup, kits: Memo::new() }
    }

    fn kit(&self, call: &Call) -> Result<Arc<Kit>, Refusal> {
        self.kits
            .get(Recipe::of(call), |recipe| Kit::new(recipe, &self.setup).map(Arc::new).map_err(Refusal::Unsupported))
    }
}

#[async_trait]
impl Backend for Builtin {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        let kit = self.kit(call)?;
        Ok(Plan { model: self.router.plan(wanted(None, call, &kit))? })
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let kit = self.kit(&job.call).map_err(halt)?;
        let client = self.router.client(wanted(Some(&job.plan.model), &job.call, &kit)).map_err(halt)?;
        Agent::begin(self, job, kit, client, host).work().await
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
        tools: !kit.allowance.tools.is_empty(),
        stall,
    }
}

/// For a job that was planned somewhere else.
fn halt(refusal: Refusal) -> Halt {
    match refusal {
        Refusal::Unsupported(message) => Failure::new(Cause::Unsupported, message).into(),
        Refusal::Blocked(pause) => Halt::Blocked(pause),
    }
}
