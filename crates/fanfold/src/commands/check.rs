//! `fanfold check`.

use std::process::ExitCode;

use fanfold_core::{Level, Settings};

use crate::{
    checking,
    error::{FAILED, Result},
    flags::TextOrArgs,
    machine::Machine,
    site::Site,
    ui::{self, Ui},
};

#[derive(clap::Args)]
#[command(after_help = "With no args, some are made up. Exits with 1 if there is an error, and 2 for bad usage.")]
pub struct Args {
    /// A script's path, or a saved workflow's name
    #[arg(value_name = "SCRIPT|NAME")]
    workflow: String,
    /// Print the findings and the shape of the run as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Take the project's config, workflows and agent types from this commit, and not from the working tree
    #[arg(long, value_name = "REF")]
    config_from: Option<String>,
    #[command(flatten)]
    input: TextOrArgs,
}

pub async fn check(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let settings = Settings { dry_run: true, config_from: args.config_from, ..Settings::default() };
    let site = Site::open(machine, &machine.cwd, &settings, ui)?;
    let script = match site.script(&args.workflow) {
        Ok((_, script)) => Ok(script),
        // A fault in the script is a finding, and a script that is not there is bad usage.
        Err(error) if error.detail.location.is_some() => Err(error.detail),
        Err(error) => return Err(error),
    };
    let given = match &script {
        Ok(script) if args.input.is_given() => args.input.resolve(script)?,
        _ => None,
    };
    let report = checking::check(&settings, &site, script.as_ref(), given.as_ref()).await?;
    if args.json {
        ui.print_json(&report)?;
    } else {
        ui.print(&ui::check::report(ui.out, &report))?;
    }
    let fails = report.count(Level::Error) > 0 || args.strict && !report.findings.is_empty();
    Ok(if fails { FAILED.into() } else { ExitCode::SUCCESS })
}
