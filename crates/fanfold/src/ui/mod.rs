//! All printing. Standard output carries what a command was asked for, and standard error everything else.

mod args;
mod board;
pub mod check;
mod diagnostic;
pub mod format;
mod plan;
mod progress;
mod questions;
mod run;
mod summary;
mod table;
mod text;
mod transcript;

use std::io::{self, IsTerminal, Write};

pub use args::describe_args;
pub use diagnostic::error as describe_error;
use fanfold_core::{Ending, RunState, ScriptError};
use fanfold_engine::Leg;
use fanfold_models::Router;
pub use progress::Progress;
pub use run::shown;
pub use summary::summary;
pub use table::Table;
pub use text::{Paint, clean, clean_line};
pub use transcript::transcript_json;

use crate::{
    error::{CommandError, Result},
    flags::OutputFlags,
    runs::RunFolder,
};

pub struct Ui {
    pub out: Paint,
    pub err: Paint,
    may_ask: bool,
}

impl Ui {
    pub fn new() -> Self {
        Self { out: Paint::detect(&io::stdout()), err: Paint::detect(&io::stderr()), may_ask: true }
    }

    /// For work that must not wait for a person, even at a terminal.
    pub fn unattended(&self) -> Self {
        Self { may_ask: false, ..*self }
    }

    /// Lines of fanfold's own on standard output. Whatever they quote is already cleaned.
    pub fn print(&self, text: &str) -> Result<()> {
        printed(write_line(io::stdout().lock(), text))
    }

    pub fn print_json(&self, value: &impl serde::Serialize) -> Result<()> {
        self.print_data(&serde_json::to_string_pretty(value).expect("reports are plain data"))
    }

    /// Exact for a program that reads it, and harmless on a terminal.
    pub fn print_data(&self, text: &str) -> Result<()> {
        printed(self.write_data(text))
    }

    fn write_data(&self, text: &str) -> io::Result<()> {
        let stdout = io::stdout().lock();
        if stdout.is_terminal() { write_line(stdout, &clean(text)) } else { write_line(stdout, text) }
    }

    /// A line on standard error. A run must not fail for want of a place to report its progress.
    pub fn say(&self, text: &str) {
        drop(write_line(io::stderr().lock(), text));
    }

    /// Whether someone is there to see a question and answer it.
    pub fn can_ask(&self) -> bool {
        let in_foreground = rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
        self.may_ask && in_foreground && io::stderr().is_terminal()
    }

    /// Leaves the cursor where the answer goes.
    pub fn prompt(&self, question: &str) {
        drop(write!(io::stderr(), "{} ", self.err.bold(question)));
    }

    /// Anything but a yes is a no.
    pub fn confirm(&self, question: &str) -> bool {
        drop(write!(io::stderr(), "{} [y/N] ", self.err.bold(question)));
        read_line().is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn note(&self, text: &str) {
        self.say(&diagnostic::note(self.err, text));
    }

    pub fn error(&self, error: &ScriptError) {
        self.say(&diagnostic::error(self.err, error));
    }

    pub fn launch(&self, run: &RunFolder, leg: &Leg, router: &Router) {
        let settings = &leg.launch.settings;
        let was_drafting = leg.past.state.launch.as_ref().is_some_and(|before| before.settings.drafting);
        let verb = if leg.past.state.all_calls().next().is_some() && !was_drafting { "Resuming" } else { "Running" };
        let terms = match (settings.dry_run, router.metered()) {
            (true, _) => "dry run: answers are placeholders, and no model, tool or command runs".into(),
            _ if let Some(servers) = &settings.nats => format!("on workers at {servers} · up to {}", settings.max_cost),
            (false, true) => format!("{} · up to {}", router.describe(), settings.max_cost),
            (false, false) => router.describe(),
        };
        let name = self.err.bold(&clean_line(&leg.launch.name, 80));
        self.say(&format!("{verb} {name} as {} · {}", run.id, clean(&terms)));
    }

    pub fn result(&self, id: &str, state: &RunState, output: OutputFlags) -> Result<()> {
        match &state.ending {
            _ if output.json && output.events => self.print_data(&serde_json::json!(state.report(id)).to_string()),
            _ if output.json => self.print_json(&state.report(id)),
            _ if output.events => Ok(()),
            Some(Ending::Returned(value)) => self.print_data(&shown(value)),
            _ => Ok(()),
        }
    }

    pub fn summary(&self, id: &str, state: &RunState) {
        self.say(&summary::summary(self.err, id, state, self.err.interactive));
    }
}

/// What is typed at the terminal. `None` at the end of input.
pub fn read_line() -> Option<String> {
    io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

fn write_line(mut stream: impl Write, text: &str) -> io::Result<()> {
    // One write, so that lines from runs that share a log do not interleave.
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    stream.write_all([text, ending].concat().as_bytes())?;
    stream.flush()
}

/// A reader that has seen enough and left, as `head` does, is no error.
fn printed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(CommandError::failed(
            format!("cannot write to standard output: {error}"),
            "a run's result is kept, and `fanfold show --json` prints it",
        )),
        _ => Ok(()),
    }
}
