//! `fanfold run`.

mod usage;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use fanfold_core::Settings;
use fanfold_engine::Past;
use fanfold_project::BUNDLED;
use fanfold_script::Script;

use super::{detach, series};
use crate::{
    error::{CommandError, Result},
    input::TextOrArgs,
    launch::Order,
    machine::Machine,
    notify::NotifyFlag,
    options::{OutputFlags, SettingsFlags},
    revisit::Revisit,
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
    let (script_path, script) = load(&args.workflow, &site)?;
    if args.help {
        return usage::of_workflow(&args.workflow, &script.meta, ui);
    }
    let mut order =
        Order { args: args.input.resolve(&script)?, settings, site, script, script_path, revisit: Revisit::default() };
    let past = Past::default();
    let router = order.router()?;
    order.settle_needs(args.output, ui)?;
    if let Some(every) = args.series.every {
        return series::start(order, (every, args.series), args.notify.pin(machine), args.output, ui).await;
    }
    let (run, lock, journal) = Runs::new(machine).create()?;
    args.notify.keep(&run, machine)?;
    if args.output.detach {
        return detach::detach(&order, &run, lock, (journal, past, router), args.output, ui);
    }
    order.carry_out(&run, lock, (journal, past, router), args.output, ui).await
}

/// A script from a pipe or from the binary has no path to be read from again.
pub(super) fn load(workflow: &str, site: &Site) -> Result<(Option<PathBuf>, Script)> {
    let path = Path::new(workflow);
    if !workflow.contains('/') && !workflow.ends_with(".js") && !workflow.ends_with(".mjs") {
        match site.project.find_workflow(workflow) {
            Ok((_, script)) if script.file.starts_with(BUNDLED) => {
                // Money is not spent on a guess at which of the two was meant.
                let Some(file) = [format!("./{workflow}.js"), format!("./{workflow}")]
                    .into_iter()
                    .find(|file| Path::new(file).is_file())
                else {
                    return Ok((None, script));
                };
                let cause = format!("`{workflow}` is both a bundled workflow and a file here");
                return Err(CommandError::refused(cause, format!("name {file} or {}", script.file)));
            }
            Ok((path, script)) => return Ok((Some(site.project.in_tree(&path)), script)),
            Err(error) if Path::new(&format!("{workflow}.js")).is_file() => {
                return Err(error.with_hint(format!("to run the file here, name it in full: {workflow}.js")).into());
            }
            Err(error) if !path.is_file() => return Err(error.into()),
            Err(_) => {}
        }
    }
    let source = site.project.source_of(&site.machine.cwd.join(path));
    if let (Some(commit), true) = (&site.commit, site.project.in_tree(&source) != source) {
        let script = fanfold_project::load_script(&source, &format!("{commit:.12}:{workflow}"))?;
        return Ok((Some(site.project.in_tree(&source)), script));
    }
    let script = fanfold_project::load_script(path, workflow)?;
    Ok((path.canonicalize().ok().filter(|path| path.is_file()), script))
}
