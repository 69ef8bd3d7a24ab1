//! `fanfold run --every`, and `fanfold series`.

use std::{process::ExitCode, time::Duration};

use fanfold_core::Membership;
use fanfold_engine::{Command, wall_clock};
use serde_json::json;

use super::watchdog;
use crate::{
    error::{CommandError, Result},
    flags::{OutputFlags, values::period},
    launch::{Order, detach},
    machine::Machine,
    runs::{Notify, control},
    series::{self, Plan, Series, Standing},
    ui::{Table, Ui, clean_line, format},
};

pub const KEEPER: &str = "__series";
const LONGEST_NAME: usize = 64;

#[derive(clap::Args)]
#[command(next_help_heading = "Recurring runs")]
pub struct Flags {
    /// Start a run this often, such as 30m or 1d. --max-cost is then the ceiling for any 24 hours
    #[arg(long, value_name = "TIME", value_parser = period, conflicts_with = "events")]
    pub every: Option<Duration>,
    /// End after this many runs, counting any that the ceiling holds back
    #[arg(long, value_name = "N", requires = "every", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// End once this shell command exits with 0. It has the bounds of an agent's command
    #[arg(long, value_name = "COMMAND", requires = "every", conflicts_with = "dry_run", value_parser = command)]
    goal: Option<String>,
    /// Whose memory and ceiling to use [default: one for this folder, workflow and args]
    #[arg(long, value_name = "NAME", requires = "every", value_parser = name)]
    series: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Make this series forget what it has handled
    #[arg(long, value_name = "SERIES", conflicts_with = "json")]
    forget: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub async fn start(
    order: Order,
    (every, flags): (Duration, Flags),
    notify: Option<Notify>,
    output: OutputFlags,
    ui: &Ui,
) -> Result<ExitCode> {
    let Order { site, script, script_path, args, mut settings, .. } = order;
    let (machine, workflow, daily) = (&site.machine, script.meta.name.clone(), settings.max_cost);
    let id = flags.series.unwrap_or_else(|| Series::usual_id(machine, &workflow, args.as_ref()));
    // Placeholders must neither teach the real series anything nor stand in its way.
    let id = if settings.dry_run { format!("{id}-dry") } else { id };
    let series = Series::at(machine, &id);
    let lock = series.lock()?;
    settings.series = Some(Membership { id: id.clone(), daily });
    let (file, source) = (script.file.to_string(), script.source.to_string());
    let plan = Plan { file, source, script_path, args, settings, count: flags.count, goal: flags.goal, notify };
    let (every_ms, workspace) = (every.as_millis().try_into().unwrap_or(u64::MAX), site.workspace.clone());
    series.begin(&plan, &Standing { workflow, workspace, every_ms, daily_usd: daily, ..Standing::default() })?;

    let (every, handled) = (format::period(every_ms), format::count(series.handled()? as usize, "item"));
    ui.say(&format!("Series {} · every {every} · up to {daily} a day · {handled} handled so far", ui.err.bold(&id)));
    if !output.detach {
        return series::keep(&series, output.json, machine, ui).await;
    }
    detach::spawn(KEEPER, &series.folder, lock, detach::Log::Own, machine).map_err(|error| {
        CommandError::failed(format!("cannot start the series in the background: {error}"), "leave --detach out")
    })?;
    ui.say(&format!("Running in the background. See it with `fanfold series`, and end it with `fanfold stop {id}`."));
    if output.json { ui.print_json(&json!({ "series": id, "status": "running" })) } else { ui.print(&id) }?;
    Ok(ExitCode::SUCCESS)
}

/// A detached series, whose lock is its standard input.
pub async fn keeper(args: watchdog::Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    series::keep(&Series { folder: args.folder() }, false, machine, ui).await
}

pub fn series(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let all = Series::all(machine);
    if let Some(id) = &args.forget {
        let unknown = || CommandError::refused(format!("there is no series `{id}`"), "see them with `fanfold series`");
        let (series, _) = all.iter().find(|(series, _)| series.id() == id).ok_or_else(unknown)?;
        let handled = format::count(series.handled()? as usize, "item");
        series.forget()?;
        ui.say(&format!("The series {id} has forgotten {handled}."));
        return Ok(ExitCode::SUCCESS);
    }
    let mut rows = Vec::new();
    let mut table = Table::new(ui.out, &["series", "every", "runs", "handled", "last 24h", "folder", "status"]);
    for (series, standing) in &all {
        let (is_live, handled) = (series.folder.is_live(), series.handled()?);
        let spent = series.purse()?.spent_so_far()?;
        let status = match (is_live, standing.next_at, &standing.last_run) {
            (false, ..) => format!("ended: {}", standing.ending.as_deref().unwrap_or("its process is gone")),
            (true, Some(at), _) => format!("next run in {}", format::duration(at.saturating_sub(wall_clock()))),
            (true, None, Some(run)) => format!("running {run}"),
            (true, None, None) => "starting".into(),
        };
        table.row(vec![
            series.id().to_owned(),
            format::period(standing.every_ms),
            standing.runs.to_string(),
            handled.to_string(),
            format!("{spent} of {}", standing.daily_usd),
            clean_line(&machine.shorten(&standing.workspace), 60),
            clean_line(&status, 200),
        ]);
        let mut row = json!(standing);
        (row["series"], row["live"]) = (series.id().into(), is_live.into());
        (row["handled"], row["spentUsd"]) = (handled.into(), json!(spent));
        rows.push(row);
    }
    match (args.json, all.is_empty()) {
        (true, _) => ui.print_json(&rows)?,
        (false, true) => ui.say("No series yet. Start one with `fanfold run SCRIPT --every 30m`."),
        (false, false) => ui.print(&table.render())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Stops the series with this id, or with none the latest that is live in this folder. Returns whether there was one.
pub async fn stop(id: Option<&str>, machine: &Machine, ui: &Ui) -> Result<bool> {
    let is_meant = |(series, standing): &(Series, Standing)| match id {
        Some(id) => series.id() == id,
        None => standing.workspace == machine.cwd && series.folder.is_live(),
    };
    let Some((series, _)) = Series::all(machine).into_iter().find(is_meant) else { return Ok(false) };
    if control::send(&series.folder, Command::Stop(None)).await?.is_none() {
        let cause = format!("the series {} is not running", series.id());
        return Err(CommandError::refused(cause, "see how it ended with `fanfold series`"));
    }
    series.folder.wait_until_ended();
    ui.say(&format!("The series {} is stopped.", series.id()));
    Ok(true)
}

/// An empty one, as from a variable that is not set, would exit with 0.
fn command(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.to_owned()).ok_or("give a shell command, such as 'cargo test'")
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    let fits = is_plain && (1..=LONGEST_NAME).contains(&text.len()) && !text.starts_with('-');
    fits.then(|| text.to_owned()).ok_or("give up to 64 letters, digits, - and _")
}
