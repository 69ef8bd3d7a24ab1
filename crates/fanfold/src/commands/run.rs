//! `fanfold run`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use fanfold_core::Settings;
use fanfold_engine::Past;
use fanfold_script::Script;
use serde_json::Value;

use super::detach;
use crate::{
    error::Result,
    input::ArgsInput,
    launch::Order,
    machine::Machine,
    options::{OutputFlags, SettingsFlags},
    revisit::Revisit,
    runs::Runs,
    site::Site,
    ui::Ui,
};

#[derive(clap::Args)]
pub struct Args {
    /// A script's path, or a saved workflow's name
    #[arg(value_name = "SCRIPT|NAME")]
    workflow: String,
    /// Pass this text as `args`
    #[arg(conflicts_with_all = ["args", "args_file", "arg"])]
    text: Vec<String>,
    /// Rehearse with placeholder answers. No model, tool or command runs
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    input: ArgsInput,
    #[command(flatten)]
    settings: SettingsFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub async fn run(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let settings = args.settings.apply(Settings { dry_run: args.dry_run, ..Settings::default() });
    let site = Site::open(machine, &machine.cwd, &settings, ui)?;
    let (script_path, script) = load(&args.workflow, &site)?;
    let text = (!args.text.is_empty()).then(|| Value::from(args.text.join(" ")));
    let mut order = Order {
        args: args.input.resolve(text, &script)?,
        settings,
        site,
        script,
        script_path,
        revisit: Revisit::default(),
    };
    let past = Past::default();
    let router = order.router()?;
    order.settle_needs(args.output, ui)?;
    let (run, lock, journal) = Runs::new(machine).create()?;
    if args.output.detach {
        return detach::detach(&order, &run, lock, (journal, past, router), args.output, ui);
    }
    order.carry_out(&run, lock, (journal, past, router), args.output, ui).await
}

/// A script from a pipe has no path to be read from again.
pub(super) fn load(workflow: &str, site: &Site) -> Result<(Option<PathBuf>, Script)> {
    let path = Path::new(workflow);
    if !workflow.contains('/') && !workflow.ends_with(".js") && !workflow.ends_with(".mjs") {
        match site.project.find_workflow(workflow) {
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
