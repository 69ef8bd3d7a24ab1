//! `fanfold runs`.

use std::process::ExitCode;

use fanfold_engine::wall_clock;

use crate::{
    error::Result,
    machine::Machine,
    runs::{Overview, Runs},
    series::Series,
    ui::{Table, Ui, clean_line, format},
};

#[derive(clap::Args)]
pub struct Args {
    /// List only this many [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

const DEFAULT_LIMIT: usize = 20;

pub fn runs(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let all = Runs::new(machine).all();
    let limit = args.limit.unwrap_or(if args.json { usize::MAX } else { DEFAULT_LIMIT });
    let readable = all.iter().take(limit).filter_map(|run| {
        let overview = run.overview().inspect_err(|error| ui.note(&error.detail.message));
        Some((&run.id, overview.ok()??))
    });
    if args.json {
        ui.print_json(&readable.map(|(id, overview)| overview.to_json(id)).collect::<Vec<_>>())?;
    } else if all.is_empty() {
        ui.say("No runs yet. Start one with `fanfold run SCRIPT`.");
    } else {
        let mut table = Table::new(ui.out, &["run", "workflow", "status", "agents", "cost", "started", "folder"]);
        for (id, Overview { launch, started_at, status, agents, cost, .. }) in readable {
            table.row(vec![
                id.clone(),
                clean_line(&launch.name, 40),
                ui.out.status(status, launch.settings.dry_run),
                format!("{}/{}", agents.succeeded, agents.total),
                cost.to_string(),
                format::age(wall_clock().saturating_sub(started_at)),
                clean_line(&machine.shorten(&launch.workspace), 60),
            ]);
        }
        ui.print(&table.render())?;
        if all.len() > limit {
            ui.say(&format!("{} more; see them with --limit {}.", all.len() - limit, all.len()));
        }
    }
    let live = Series::all(machine).into_iter().filter(|(series, _)| !args.json && series.folder.is_live());
    live.for_each(|(series, _)| ui.say(&format!("The series {} will start more; see `fanfold series`.", series.id())));
    Ok(ExitCode::SUCCESS)
}
