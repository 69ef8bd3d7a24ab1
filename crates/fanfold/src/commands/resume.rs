//! `fanfold resume`.

use std::process::ExitCode;

use fanfold_core::{CallId, Policy};

use crate::{
    author::{Brief, Drafting},
    error::{CommandError, Result},
    flags::{ArgsInput, NotifyFlag, OutputFlags, SettingsFlags},
    launch::{Opened, Order, Revisit},
    machine::Machine,
    runs::{Runs, find_call},
    series::Series,
    site::Site,
    ui::Ui,
};

#[derive(clap::Args, Default)]
pub struct Args {
    /// A run's id, the start of it, or its folder [default: this folder's latest]
    pub run: Option<String>,
    /// List what would be reused and what would run, and why. Spends and changes nothing
    #[arg(long, conflicts_with_all = ["detach", "events"])]
    pub plan: bool,
    /// Run this call again whatever is recorded, by its id or label
    #[arg(long, value_name = "CALL")]
    pub redo: Vec<String>,
    /// For `retry RUN CALL`.
    #[arg(skip)]
    pub only: Option<CallId>,
    /// Accept stale results as they are
    #[arg(long)]
    pub keep_stale: bool,
    /// Approve the script that `fanfold do` has drafted. This grants nothing that it says it needs
    #[arg(long, short, conflicts_with = "plan")]
    pub yes: bool,
    #[command(flatten)]
    pub input: ArgsInput,
    #[command(flatten)]
    pub settings: SettingsFlags,
    /// Forget the permissions that the run was given before
    #[arg(long, help_heading = "Permissions")]
    pub reset_permissions: bool,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub notify: NotifyFlag,
}

pub async fn resume(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let runs = Runs::new(machine);
    let run = match &args.run {
        Some(name) => runs.find(name)?,
        // A dry run of an edited script is often the last thing done before resuming the real one.
        None => runs.latest(|overview| !overview.launch.settings.dry_run)?,
    };
    let mut lock = (!args.plan).then(|| run.lock()).transpose()?;
    let journal = run.journal()?;
    let past = journal.past()?;
    let never_began =
        || CommandError::refused(format!("run {} was cut off before it began", run.id), "start a new run");
    let launch = past.state.launch.as_ref().ok_or_else(never_began)?;

    let workspace = if launch.workspace.is_dir() { &launch.workspace } else { &machine.cwd };
    if *workspace != launch.workspace {
        ui.note(&format!("{} is gone, so the run goes on in this folder", launch.workspace.display()));
    } else if *workspace != machine.cwd {
        ui.note(&format!("the run goes on in {}", workspace.display()));
    }
    let mut settings = launch.settings.clone();
    if args.reset_permissions {
        (settings.policy, settings.no_project_config) = (Policy::default(), false);
    }
    if let Some(series) = &mut settings.series {
        series.daily = Series::at(machine, &series.id).daily().unwrap_or(series.daily);
    }
    let settings = args.settings.apply(settings);
    let site = Site::open(machine, workspace, &settings, ui)?;
    if !args.plan {
        args.notify.keep(&run, machine)?;
    }
    if let Some(lock) = lock.take_if(|_| settings.drafting) {
        if !args.redo.is_empty() {
            return Err(CommandError::refused("this run has only a draft", "resume it, and ask for a change there"));
        }
        let (brief, Args { input, yes, output, .. }) = (Brief::recall(launch, &journal)?, &args);
        let drafting = Drafting { run, site, settings, brief, input, yes: *yes, output: *output, ui };
        return drafting.see_through(past.state, lock).await;
    }
    let mut order = Order { settings, ..Order::recall(site, launch, &journal)? };
    if let Some(path) = &order.script_path {
        // A script inside the workspace has moved with it.
        let path = path.strip_prefix(&launch.workspace).map_or_else(|_| path.clone(), |inside| workspace.join(inside));
        let source = order.site.project.source_of(&path);
        if source.exists() {
            order.script = fanfold_project::load_script(&source, &machine.shorten(&path))?;
        } else {
            ui.note(&format!("{} is gone, so the run's own copy of it is used", machine.shorten(&path)));
        }
        order.script_path = Some(path);
    }
    order.args = args.input.resolve(order.args, &order.script)?;
    let redo = args.redo.iter().map(|name| find_call(&past.state, name)).collect::<Result<_>>()?;
    order.revisit = match args.only {
        Some(call) => Revisit::only(&[call], &past.state),
        None => Revisit { redo, keep_stale: args.keep_stale, ..Revisit::default() },
    };

    let router = order.router()?;
    if !args.plan {
        order.settle_needs(args.output, ui)?;
    }
    match lock {
        Some(lock) => order.start(&run, lock, Opened { journal, past, router }, args.output, ui).await,
        None => {
            let state = past.state.clone();
            let leg = order.leg(past, &router);
            leg.notices.iter().for_each(|notice| ui.note(notice));
            let rehearsal = fanfold_engine::rehearse(leg, &journal, order.site).await?;
            ui.plan(&run.id, &rehearsal, &state, args.output.json).map(|()| ExitCode::SUCCESS)
        }
    }
}
