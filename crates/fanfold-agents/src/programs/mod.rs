//! Coding programs in the place of a model: `claude`, `codex` and Agent Client Protocol agents.
//!
//! A program brings its login and its conversation with a model. fanfold turns its tools off and lends it the built-in
//! ones, so one agent loop keeps the bounds, the transcript, the schema and the limits on every back end.
//!
//! A [`Speaker`] gets a request answered whatever goes wrong. Beneath it, an `exchange` follows one process, and a
//! `session` speaks that program's protocol.

mod acp;
mod capacity;
mod claude;
mod codex;
mod exchange;
mod mcp;
mod recap;
mod search;
mod session;
mod speaker;
mod wire;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

pub use capacity::program_capacity;
use fanfold_core::{Guards, Refusal};
use fanfold_models::{ProgramKind, Route, Router};
use fanfold_tools::{Access, Setup, Tool, Toolbox};
pub use speaker::Speaker;
use tokio::{sync::Semaphore, time::Instant};

use crate::BuiltinSetup;

/// What all the programs of one leg of a run share.
#[derive(Clone)]
pub struct Programs {
    router: Arc<Router>,
    setup: Setup,
    toolbox: Arc<Toolbox>,
    folder: PathBuf,
    capacity: Option<usize>,
    slots: Arc<OnceLock<Semaphore>>,
    /// By route.
    closures: Arc<Mutex<HashMap<String, Closure>>>,
}

/// Why nothing more may start on a route.
#[derive(Clone)]
struct Closure {
    reason: String,
    until: Option<Instant>,
}

impl Programs {
    pub fn new(router: Arc<Router>, setup: &BuiltinSetup, toolbox: Arc<Toolbox>) -> Self {
        let (folder, capacity) = (setup.program_folder.clone(), setup.program_capacity);
        Self {
            router,
            setup: setup.toolbox.clone(),
            toolbox,
            folder,
            capacity,
            slots: Arc::default(),
            closures: Arc::default(),
        }
    }

    /// The same programs and slots, in the workspace of `toolbox`.
    pub fn at(&self, toolbox: Arc<Toolbox>) -> Self {
        Self { setup: toolbox.setup().clone(), toolbox, ..self.clone() }
    }

    /// Refuses a route on which an agent could not be held to `tools`.
    pub fn check(&self, route: &Route, tools: &[Tool], access: Access) -> Result<(), Refusal> {
        match &route.program {
            Some(program) if program.kind == ProgramKind::Acp => {
                acp::check(route, tools, access.read_only, &self.setup)
            }
            _ => Ok(()),
        }
    }

    /// Refuses a route on which a rule or a hook would not hold. `own` are those that the call adds.
    pub fn check_guards(&self, route: &Route, own: &Guards) -> Result<(), Refusal> {
        if !route.program.as_ref().is_some_and(|program| program.kind == ProgramKind::Acp) {
            return Ok(());
        }
        let mut sources = own.bans.iter().map(|ban| &ban.source).chain(own.clamps.iter().map(|clamp| &clamp.source));
        let option = own.tracked_only.then_some("quarantine").or(own.claim.as_ref().map(|_| "`files`"));
        option.map(String::from).or(sources.next().cloned()).or_else(|| self.setup.beyond_guests()).map_or(Ok(()), |guard| {
            Err(Refusal::Unsupported(format!(
                "{guard} would not hold for `{}`, an ACP agent whose own tools cannot be turned off; use another model",
                route.name
            )))
        })
    }

    /// Makes a program's words fit to show and to record.
    fn scrub(&self, words: &str) -> String {
        fanfold_tools::scrub(words, &self.setup.env)
    }

    fn slots(&self) -> &Semaphore {
        let capacity = || self.capacity.unwrap_or_else(program_capacity).clamp(1, Semaphore::MAX_PERMITS);
        self.slots.get_or_init(|| Semaphore::new(capacity()))
    }

    fn closures(&self) -> MutexGuard<'_, HashMap<String, Closure>> {
        self.closures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
