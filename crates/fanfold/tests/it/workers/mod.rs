//! Runs on workers, through a real nats-server. The run and each worker have a machine of their own.

mod bounds;
mod chaos;
mod commits;
mod faults;
mod files;
mod money;
mod server;
mod steering;

use std::ops::Deref;

use fanfold_testkit::{Nats, Output, Running, Sealed, require};

use crate::rig::{BINARY, Rig};

/// A run that has no key, and its server.
struct Team {
    rig: Rig,
    nats: Vec<Nats>,
}

struct Hand {
    process: Running,
    machine: Sealed,
}

impl Deref for Team {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Team {
    /// `None` if the test must be skipped.
    fn new(script: &str) -> Option<Self> {
        Self::on(script, || vec![Nats::start()])
    }

    fn on(script: &str, servers: impl FnOnce() -> Vec<Nats>) -> Option<Self> {
        let keyless = |sealed: Sealed| sealed.without_env("ANTHROPIC_API_KEY").without_env("ANTHROPIC_BASE_URL");
        (require("nats-server") && require("bwrap"))
            .then(|| Self { rig: Rig::in_repository(script).adjusted(keyless), nats: servers() })
    }

    fn url(&self) -> String {
        self.nats.iter().map(Nats::url).collect::<Vec<_>>().join(",")
    }

    fn machine(&self) -> Sealed {
        Sealed::new_in(BINARY, env!("CARGO_TARGET_TMPDIR")).with_server(&self.server)
    }

    fn hire(&self, flags: &[&str]) -> Hand {
        self.hire_on(self.machine(), flags)
    }

    fn hire_on(&self, machine: Sealed, flags: &[&str]) -> Hand {
        let defaults = [["--lease", "2"], ["--concurrency", "4"]].into_iter().filter(|[name, _]| !flags.contains(name));
        let flags: Vec<_> = defaults.flatten().chain(flags.iter().copied()).collect();
        Hand { process: machine.worker(&self.url(), &flags), machine }
    }

    fn begin(&self, flags: &[&str]) -> Running {
        self.rig.begin(&[&["--nats", &self.url()], flags].concat())
    }

    #[track_caller]
    fn launch(&self, flags: &[&str]) -> Output {
        self.begin(flags).wait()
    }
}

impl Hand {
    fn count(&self, word: &str) -> usize {
        self.process.stderr().lines().filter(|line| line.ends_with(word)).count()
    }
}
