//! The in-process model, on a tiny Llama with random weights that a loopback hub serves.

mod decoding;
mod downloading;
mod hub;
mod tiny;

use std::{path::PathBuf, time::Duration};

use fanfold_core::{Preamble, Reply, ToolSpec, Turn};
use fanfold_models::{Fault, Meter, Provider, Request, STRUCTURED_OUTPUT, Sending, local::Local};
use fanfold_testkit::RecordingHost;
use serde_json::Value;
use tempfile::TempDir;

use self::hub::Hub;

const MODEL: &str = "test/tiny";
const TOKEN: &str = "made-up-token";

/// A hub that holds the tiny model, and an empty cache.
struct Bench {
    hub: Hub,
    cache: TempDir,
}

impl Bench {
    fn new() -> Self {
        Self { hub: Hub::start(tiny::files(1)), cache: TempDir::new().unwrap() }
    }

    /// Each stands for a process of its own.
    fn local(&self) -> Local {
        Local::new(self.cache.path().to_owned(), &|name| self.variable(name))
    }

    fn variable(&self, name: &str) -> Option<String> {
        match name {
            "HF_ENDPOINT" => Some(self.hub.url.clone()),
            "HF_TOKEN" => Some(TOKEN.into()),
            _ => None,
        }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.cache.path().join("models").join(MODEL).join(file)
    }
}

struct Question {
    model: &'static str,
    preamble: Preamble,
    turns: Vec<Turn>,
    max_tokens: u32,
}

impl Question {
    fn text(prompt: &str) -> Self {
        Self { model: MODEL, preamble: Preamble::default(), turns: vec![Turn::Task(prompt.into())], max_tokens: 6 }
    }

    fn fitting(input_schema: Value) -> Self {
        let tool = ToolSpec { name: STRUCTURED_OUTPUT.into(), description: String::new(), input_schema };
        Self { preamble: Preamble { system: String::new(), tools: vec![tool] }, max_tokens: 400, ..Self::text("Go") }
    }

    async fn ask(&self, local: &Local) -> Result<Reply, Fault> {
        self.ask_as(local, &RecordingHost::new()).await
    }

    async fn ask_as(&self, local: &Local, host: &RecordingHost) -> Result<Reply, Fault> {
        let request = Request { preamble: &self.preamble, turns: &self.turns };
        let sending = Sending {
            request,
            name: self.model,
            manner: Default::default(),
            model: self.model,
            max_tokens: self.max_tokens,
            stall: Duration::ZERO,
        };
        let mut meter = Meter::default();
        let reply = local.send(sending, &mut meter, host).await?;
        assert_eq!((meter.usage, meter.in_flight), (reply.usage, false));
        Ok(reply)
    }
}
