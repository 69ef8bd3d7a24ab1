//! A sealed binary with one back end set up, and the scripted server behind it.

use std::time::Duration;

use fanfold_testkit::{Output, Process, Request, Response, Running, Sealed, Server};
use serde_json::Value;

use crate::{back_end::BackEnd, crew::Crew};

/// Generous, since real programs and a real model share the machine's cores.
const TIME_LIMIT: Duration = Duration::from_mins(4);

pub struct Stage {
    pub sealed: Sealed,
    pub server: Server,
    pub crew: Option<Crew>,
}

impl Stage {
    pub fn new(back_end: BackEnd, model: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let server = Server::start(model);
        let crew = (back_end == BackEnd::Remote).then(|| Crew::new(&server));
        Self { sealed: back_end.set_up(sealed(), &server), server, crew }
    }

    /// The back end is the only one that is set up, but only some stand in for a tier without being named.
    pub fn named(back_end: BackEnd, model: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let Self { sealed, server, crew } = Self::new(back_end, model);
        Self { sealed: sealed.with_config(&format!("[tiers]\nsonnet = {:?}", back_end.model())), server, crew }
    }

    pub fn begin(&self, script: &str) -> Running {
        self.begin_with(script, &[])
    }

    pub fn begin_with(&self, script: &str, flags: &[&str]) -> Running {
        self.sealed.script("flow.js", script);
        let nats = self.crew.iter().flat_map(|crew| ["--nats", &crew.url]);
        self.sealed.spawn(&[&["run", "flow.js", "--json"], flags, &nats.collect::<Vec<_>>()].concat())
    }

    /// What the run has started, here or on its worker.
    pub fn processes(&self, run: &Running) -> Vec<Process> {
        let remote = self.crew.iter().flat_map(|crew| self.sealed.descendants(&crew.worker.borrow()));
        remote.chain(self.sealed.descendants(run)).collect()
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.begin(script).wait()
    }

    #[track_caller]
    pub fn resume(&self) -> Output {
        self.sealed.run(&["resume", "--json"])
    }

    /// For each request, how many tool results its conversation held.
    pub fn progress(&self) -> Vec<usize> {
        self.server.requests().iter().map(steps_done).collect()
    }
}

/// Outside `/tmp`, since agents have one of their own.
pub fn sealed() -> Sealed {
    Sealed::new_in(env!("CARGO_BIN_EXE_fanfold"), env!("CARGO_TARGET_TMPDIR")).with_time_limit(TIME_LIMIT)
}

pub fn begin(sealed: &Sealed, script: &str) -> Running {
    sealed.script("flow.js", script);
    sealed.spawn(&["run", "flow.js", "--json"])
}

/// What the script returned, in a run that lost nothing.
#[track_caller]
pub fn result(output: Output) -> Value {
    output.expect_code(0).json()["result"].take()
}

/// Scripts go by this and not by the turn, since a program may add turns of its own.
pub fn steps_done(request: &Request) -> usize {
    request.all_tool_results().len()
}
