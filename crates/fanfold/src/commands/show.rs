//! `fanfold show`.

use std::process::ExitCode;

use fanfold_core::Seq;

use crate::{
    error::{Result, exit_code},
    machine::Machine,
    runs::{Runs, find_call},
    ui::Ui,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of it, or its folder [default: this folder's latest]
    run: Option<String>,
    /// A call's id or label, for its transcript
    call: Option<String>,
    /// Print the run's report, or the call with its transcript, as JSON
    #[arg(long)]
    json: bool,
    /// Print the run's events as lines of JSON
    #[arg(long, conflicts_with_all = ["json", "call"])]
    events: bool,
    /// Print the script that the run last ran
    #[arg(long, conflicts_with_all = ["json", "events", "call"])]
    script: bool,
    /// Wait until the run ends, and exit with its code
    #[arg(long)]
    wait: bool,
}

pub fn show(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let run = Runs::new(machine).find_or_latest(args.run.as_deref())?;
    if args.wait {
        run.wait_until_ended();
    }
    let state = run.state()?;
    if let Some(name) = &args.call {
        let call = state.call(find_call(&state, name)?).expect("the call was found in this state");
        ui.transcript(call, &run.journal()?.turns(call.id(), Seq::default())?, args.json)?;
    } else if args.script {
        ui.print_data(&run.script()?.source)?;
    } else if args.events {
        let mut lines = Vec::new();
        run.journal()?.read_events(Seq::default(), |event| lines.push(serde_json::json!(event).to_string()))?;
        ui.print_data(&lines.join("\n"))?;
    } else if args.json {
        ui.print_json(&state.report(&run.id))?;
    } else {
        ui.run(&run.id, &state, machine)?;
    }
    Ok(if args.wait { exit_code(&state) } else { ExitCode::SUCCESS })
}
