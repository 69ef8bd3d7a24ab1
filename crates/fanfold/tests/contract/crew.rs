//! A NATS server, and one worker on a machine of its own.

use std::cell::RefCell;

use fanfold_testkit::{Nats, Running, Sealed, Server};

pub struct Crew {
    pub worker: RefCell<Running>,
    machine: Sealed,
    pub url: String,
    _nats: Nats,
}

const FLAGS: [&str; 5] = ["--concurrency", "2", "--lease", "2", "--allow-mcp"];

impl Crew {
    pub fn new(server: &Server) -> Self {
        let (nats, machine) = (Nats::start(), crate::stage::sealed().with_server(server).with_program("node"));
        Self { worker: machine.worker(&nats.url(), &FLAGS).into(), machine, url: nats.url(), _nats: nats }
    }

    /// Kills the worker, and starts another.
    pub fn replace_worker(&self) {
        self.worker.replace(self.machine.worker(&self.url, &FLAGS)).kill();
    }
}
