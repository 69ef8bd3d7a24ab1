//! `fanfold web`.

use std::process::ExitCode;

use fanfold_core::Status;

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::Runs,
    ui::Ui,
    web::Server,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of it, or its folder [default: this folder's latest, a live one first]
    run: Option<String>,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub async fn web(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let runs = Runs::new(machine);
    let run = match &args.run {
        Some(name) => Some(runs.find(name)?),
        None => runs.latest(|overview| overview.status == Status::Running).ok(),
    };
    let port = args.port.unwrap_or(0);
    let unusable = |error| {
        CommandError::failed(format!("cannot serve on 127.0.0.1:{port}: {error}"), "choose another port with --port")
    };
    let server = Server::bind(port, machine, run).await.map_err(unusable)?;
    ui.print(&server.link())?;
    ui.say("Open that link, and keep it to yourself: it can read and steer your runs. Ctrl-C leaves them going.");
    server.serve().await.map_err(unusable)?;
    Ok(ExitCode::SUCCESS)
}
