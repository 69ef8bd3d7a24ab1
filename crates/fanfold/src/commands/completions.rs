//! `fanfold completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use super::Cli;
use crate::{error::Result, ui::Ui};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn completions(args: &Args, ui: &Ui) -> Result<ExitCode> {
    // The generators would offer the hidden commands too.
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("fanfold").version(env!("CARGO_PKG_VERSION")).subcommands(public);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "fanfold", &mut script);
    ui.print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}
