//! One workflow in a sealed repository, ready to be run by fanfold or by its peer.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use fanfold_core::Usage;
use fanfold_testkit::{Request, Response, Sealed, Server};
use serde_json::{Value, json};

use crate::meter::{self, Sample};

const BINARY: &str = env!("CARGO_BIN_EXE_fanfold");

/// On a real disk, since the temporary folder may be in memory, where waiting for the disk is free.
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub const SCRIPT: &str = "bench.js";

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Fanfold,
    ClaudeCode,
}

pub struct Stage {
    pub sealed: Sealed,
    pub server: Server,
    pub concurrency: usize,
    runtime: Runtime,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    /// What Claude Code's main conversation is to give its `Workflow` tool.
    launch: Option<Value>,
    agents_requests: usize,
}

/// Whether `scripts/bench-peers` has installed the coding programs.
pub fn has_peers() -> bool {
    std::env::var_os("FANFOLD_TEST_PEERS").is_some()
}

/// A script of agents that work side by side.
pub fn fan_out(agents: usize, options: &str) -> String {
    format!(
        "return (await parallel(Array.from({{ length: {agents} }}, (_, n) => () => agent(`Task ${{n}}.`, {options})))).length"
    )
}

/// A model that calls a tool so many times, with the input that each turn gives, and then answers.
pub fn using(tool: &str, times: usize, input: fn(usize) -> Value) -> impl FnMut(&Request) -> Response + Send {
    move |request| {
        assert!(request.tool_results().iter().all(|result| !result.is_error), "{:?}", request.tool_results());
        if request.turn() <= times { Response::tool(tool, input(request.turn())) } else { Response::text("ok") }
    }
}

pub fn reader(reads: usize) -> impl FnMut(&Request) -> Response + Send {
    using("Read", reads, |turn| json!({ "file_path": format!("file-{}.txt", turn % 10) }))
}

impl Stage {
    pub fn new(runtime: Runtime, body: &str, mut model: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        let server = Server::for_benchmark(move |request| {
            let mut seen = shared.lock().unwrap();
            if request.tool("Workflow").is_none() {
                seen.agents_requests += 1;
                return model(request);
            }
            // The conversation that launches the workflow is not billed, so that only agents are compared.
            let launch = seen.launch.take().map(|input| Response::tool("Workflow", input));
            launch.unwrap_or_else(|| Response::text("ok")).usage(Usage::default())
        });
        let sealed = Sealed::new_in(BINARY, SCRATCH).with_server(&server);
        let sealed = if runtime == Runtime::ClaudeCode { sealed.with_peer("claude") } else { sealed };
        for file in 0..10 {
            sealed.write(format!("file-{file}.txt"), format!("{:49}\n", format!("A line of file {file}.")).repeat(40));
        }
        sealed.script(SCRIPT, body);
        sealed.init_git();
        Self { sealed, server, concurrency: 16, runtime, seen }
    }

    pub fn edit(&self, body: &str) {
        self.sealed.script(SCRIPT, body);
    }

    /// How many requests agents have had answered since this was last asked.
    pub fn take_requests(&self) -> usize {
        std::mem::take(&mut self.seen.lock().unwrap().agents_requests)
    }

    pub fn launch(&self, watch_memory: bool) -> Sample {
        let concurrency = self.concurrency.to_string();
        let sample = match self.runtime {
            Runtime::Fanfold => {
                self.fanfold(&["run", SCRIPT, "--concurrency", &concurrency, "--max-cost", "10000"], watch_memory)
            }
            Runtime::ClaudeCode => self.claude_code(None, watch_memory),
        };
        assert!(self.seen.lock().unwrap().agents_requests > 0, "no agent reached the server");
        sample
    }

    pub fn resume(&self, watch_memory: bool) -> Sample {
        match self.runtime {
            Runtime::Fanfold => self.fanfold(&["resume"], watch_memory),
            Runtime::ClaudeCode => self.claude_code(Some(self.claude_codes_run()), watch_memory),
        }
    }

    pub fn fanfold(&self, args: &[&str], watch_memory: bool) -> Sample {
        meter::measure(self.sealed.command(args), &self.sealed.fanfold_home(), watch_memory)
    }

    fn claude_code(&self, resumed: Option<String>, watch_memory: bool) -> Sample {
        let mut input = json!({ "scriptPath": self.sealed.workspace().join(SCRIPT) });
        let mut command = self.sealed.program("claude");
        command
            .args(["-p", "go", "--output-format", "json", "--permission-mode", "dontAsk", "--allowedTools", "Workflow"])
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS", self.concurrency.to_string());
        if let Some(run) = resumed {
            input["resumeFromRunId"] = run.into();
            command.arg("--continue");
        }
        self.seen.lock().unwrap().launch = Some(input);
        meter::measure(command, &self.claude_codes_records(), watch_memory)
    }

    fn claude_codes_records(&self) -> PathBuf {
        self.sealed.home().join(".claude/projects")
    }

    fn claude_codes_run(&self) -> String {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let conversations = inside(self.claude_codes_records()).flat_map(inside);
        let record = conversations.flat_map(|folder| inside(folder.join("workflows"))).find(|path| path.is_file());
        record.expect("the record of a workflow").file_stem().unwrap().display().to_string()
    }
}
