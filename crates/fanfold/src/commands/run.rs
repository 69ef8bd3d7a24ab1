//! `fanfold run`.

mod usage;

use std::process::ExitCode;

use fanfold_core::Settings;
use fanfold_engine::Past;

use super::series;
use crate::{
    error::Result,
    flags::{NotifyFlag, OutputFlags, SettingsFlags, TextOrArgs},
    launch::{Opened, Order, Revisit},
    machine::Machine,
    runs::Runs,
    site::Site,
    ui::Ui,
};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// A script's path, or the name of a saved or bundled workflow
    #[arg(value_name = "SCRIPT|NAME", required_unless_present = "help", default_value = "", hide_default_value = true)]
    workflow: String,
    /// Print help. After a workflow, print its args
    #[arg(short, long)]
    help: bool,
    /// Rehearse with placeholder answers. No model, tool or command runs
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    input: TextOrArgs,
    #[command(flatten)]
    settings: SettingsFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    notify: NotifyFlag,
    #[command(flatten)]
    series: series::Flags,
}

pub async fn run(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    if args.help && args.workflow.is_empty() {
        return usage::of_run(ui);
    }
    let settings = args.settings.apply(Settings { dry_run: args.dry_run, ..Settings::default() });
    let site = Site::open(machine, &machine.cwd, &settings, ui)?;
    let (script_path, script) = site.script(&args.workflow)?;
    if args.help {
        return usage::of_workflow(&args.workflow, &script.meta, ui);
    }
    let mut order =
        Order { args: args.input.resolve(&script)?, settings, site, script, script_path, revisit: Revisit::default() };
    let router = order.router()?;
    order.settle_needs(args.output, ui)?;
    if let Some(every) = args.series.every {
        return series::start(order, (every, args.series), args.notify.pin(machine), args.output, ui).await;
    }
    let (run, lock, journal) = Runs::new(machine).create()?;
    args.notify.keep(&run, machine)?;
    order.start(&run, lock, Opened { journal, past: Past::default(), router }, args.output, ui).await
}
