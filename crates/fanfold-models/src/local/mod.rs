//! A small model that runs inside this process, and needs no key.
//!
//! [`Local`] queues each request for one thread (`worker`). That thread gets the model ready (`cache`, which uses `hub`
//! and `weights`) and then answers (`decoder`, which uses `vocabulary`, `grammar` and `llama`).

mod cache;
mod chat;
mod decoder;
mod description;
mod grammar;
mod hub;
mod llama;
mod name;
mod setback;
mod vocabulary;
mod weights;
mod worker;

use std::{
    path::PathBuf,
    sync::{OnceLock, mpsc},
};

use async_trait::async_trait;
use fanfold_core::{Host, Reply};

use self::{
    cache::Cache,
    chat::Chat,
    hub::Hub,
    name::ModelName,
    worker::{Order, Update},
};
use crate::{Fault, Meter, Provider, Pulse, Sending};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// Prompt and reply together. Each token in use takes 0.4 MB with the default model, so more could exhaust a laptop.
pub const CONTEXT_TOKENS: u32 = 8192;

/// Serves Llama-architecture models from a Hugging Face hub. It does nothing until its first request.
pub struct Local {
    cache: Cache,
    worker: OnceLock<std::io::Result<mpsc::Sender<Order>>>,
}

impl Local {
    /// Models are kept under `cache_dir/models`, which is made when first needed. `env` looks up a variable.
    pub fn new(cache_dir: PathBuf, env: &dyn Fn(&str) -> Option<String>) -> Self {
        Self { cache: Cache::new(cache_dir, Hub::from_env(env)), worker: OnceLock::new() }
    }
}

#[async_trait]
impl Provider for Local {
    async fn send(&self, sending: Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault> {
        let model: ModelName = sending.model.parse().map_err(Fault::Rejected)?;
        let chat = Chat::new(sending.request, sending.max_tokens)?;
        let crashed = || Fault::Unavailable(format!("{model} crashed. Resume the run, or choose another model."));
        let worker = self.worker.get_or_init(|| worker::spawn(self.cache.clone())).as_ref().map_err(|error| {
            Fault::Unavailable(format!("Cannot start a thread for {model}: {error}. Close some programs and resume."))
        })?;

        // Dropping `updates` is what tells the worker to stop.
        let (caller, mut updates) = tokio::sync::mpsc::unbounded_channel();
        worker.send(Order { model: model.clone(), chat, caller }).map_err(|_| crashed())?;
        let mut pulse = Pulse::new(host, sending.stall);
        loop {
            match updates.recv().await.ok_or_else(crashed)? {
                Update::Doing(activity) => host.progress(activity),
                Update::Used(usage) => {
                    meter.usage = usage;
                    pulse.beat();
                }
                Update::Done(answer) => {
                    let (blocks, stop) = answer?.into_blocks(sending.request.turns.len());
                    return Ok(Reply { model: format!("local/{model}"), blocks, stop, usage: meter.usage });
                }
            }
        }
    }
}
