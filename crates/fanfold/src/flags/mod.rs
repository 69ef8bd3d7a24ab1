//! The flags that several commands share.

mod args;
mod settings;
pub mod values;

pub use args::{ArgsInput, TextOrArgs, text_field};
pub use settings::SettingsFlags;

use crate::{
    error::Result,
    machine::Machine,
    runs::{Notify, RunFolder},
};

#[derive(clap::Args, Clone, Copy, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Print one JSON report in place of the result
    #[arg(long)]
    pub json: bool,
    /// Print each event as a line of JSON in place of the result
    #[arg(long)]
    pub events: bool,
    /// Run in the background, and print the run's id
    #[arg(long, conflicts_with = "events")]
    pub detach: bool,
}

#[derive(clap::Args, Default)]
pub struct NotifyFlag {
    /// Give this shell command the JSON report on its standard input, when a run ends or waits for someone
    #[arg(long, value_name = "COMMAND", help_heading = "Output")]
    notify: Option<String>,
}

impl NotifyFlag {
    pub fn pin(&self, machine: &Machine) -> Option<Notify> {
        self.notify.clone().map(|command| Notify::pin(command, machine))
    }

    pub fn keep(&self, run: &RunFolder, machine: &Machine) -> Result<()> {
        self.pin(machine).map_or(Ok(()), |notify| notify.keep(run))
    }
}
