//! `fanfold mcp`.

use std::process::ExitCode;

use fanfold_core::Settings;
use rmcp::{ServiceExt, service::ServerInitializeError};

use crate::{
    error::{CommandError, Result},
    flags::{NotifyFlag, SettingsFlags},
    machine::Machine,
    mcp::Server,
    ui::Ui,
};

#[derive(clap::Args)]
#[command(
    after_help = "These flags bound every run, and a caller can only narrow them. --max-cost covers all that is \
                        launched through MCP in this folder in any 24 hours."
)]
pub struct Args {
    #[command(flatten)]
    settings: SettingsFlags,
    #[command(flatten)]
    notify: NotifyFlag,
}

pub async fn mcp(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    if ui.can_ask() {
        ui.note("this is a server for a coding agent to start, as with `claude mcp add fanfold -- fanfold mcp`");
    }
    let server = Server::new(machine, args.settings.apply(Settings::default()), args.notify.pin(machine), ui);
    let broken = |error: &dyn std::fmt::Display| {
        CommandError::failed(format!("the MCP session broke: {error}"), "connect again; runs go on without a client")
    };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => drop(session.waiting().await.map_err(|error| broken(&error))?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(broken(&error)),
    }
    Ok(ExitCode::SUCCESS)
}
