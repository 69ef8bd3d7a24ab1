//! Stands in for every agent, with no model, tool or command.

use std::sync::Arc;

use async_trait::async_trait;
use fanfold_core::{
    Backend, Block, Call, Cause, Failure, Footprint, Halt, Host, Job, Plan, Refusal, Reply, Schema, StopReason, Turn,
    Usage,
};
use fanfold_models::DEFAULT_MODEL;
use serde_json::Value;

use crate::{memo::Memo, named_model};

/// Accepts every option, and answers `"ok"` or the filled schema at once.
pub struct DryRun {
    default_model: String,
    fillings: Memo<Arc<Value>, Result<Value, String>>,
}

impl DryRun {
    pub fn new(default_model: Option<String>) -> Self {
        Self { default_model: default_model.unwrap_or_else(|| DEFAULT_MODEL.to_owned()), fillings: Memo::new() }
    }

    /// Fails on a schema that a real run would refuse.
    fn answer(&self, call: &Call) -> Result<Value, String> {
        if let Some(action) = &call.step {
            return Ok(action.placeholder());
        }
        let Some(schema) = &call.schema else { return Ok("ok".into()) };
        self.fillings.get(schema.clone(), |schema| {
            Schema::new(schema).map(|_| Schema::fill(schema)).map_err(|error| error.to_string())
        })
    }
}

#[async_trait]
impl Backend for DryRun {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        self.answer(call).map_err(Refusal::Unsupported)?;
        Ok(Plan { model: named_model(call).unwrap_or(&self.default_model).to_owned() })
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        let answer = self.answer(&job.call).map_err(|message| Failure::new(Cause::Unsupported, message))?;
        let text = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
        let blocks = vec![Block::Text(text)];
        let reply = Reply { model: job.plan.model, blocks, stop: StopReason::Done, usage: Usage::default() };
        let task = job.turns.is_empty().then(|| Turn::Task(job.call.prompt.clone()));
        for turn in task.into_iter().chain(job.note.map(Turn::Note)).chain([Turn::Reply(reply)]) {
            host.record(turn, Footprint::default());
        }
        Ok(answer)
    }
}
