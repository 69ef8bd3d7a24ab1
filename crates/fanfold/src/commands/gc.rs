//! `fanfold gc`.

use std::{path::Path, process::ExitCode, time::Duration};

use fanfold_core::Status;
use fanfold_engine::wall_clock;
use fanfold_workspace::{GitError, Pool};

use crate::{
    error::{CommandError, Result},
    flags::values::age,
    machine::Machine,
    runs::{RunFolder, Runs},
    site::pinned,
    ui::{Ui, describe_error, format},
};

#[derive(clap::Args)]
pub struct Args {
    /// Delete these runs, whatever their age and status
    #[arg(value_name = "RUN", conflicts_with_all = ["older_than", "unfinished"])]
    runs: Vec<String>,
    /// Delete runs that have been idle for this long, such as 12h or 7d
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = age)]
    older_than: Duration,
    /// Also delete runs that did not complete, and so hold paid work that a resume could use
    #[arg(long)]
    unfinished: bool,
    /// Only list what would be deleted
    #[arg(long)]
    dry_run: bool,
}

pub async fn gc(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let runs = Runs::new(machine);
    let named = !args.runs.is_empty();
    let candidates =
        if named { args.runs.iter().map(|name| runs.find(name)).collect::<Result<_>>()? } else { runs.all() };
    let (mut deleted, mut bytes, mut code) = (0, 0, ExitCode::SUCCESS);
    for run in &candidates {
        if !named && !is_garbage(run, args) {
            continue;
        }
        // Held while deleting, so that no resume can begin on half a folder.
        let _lock = match run.lock() {
            Err(_) if !named => continue,
            lock => lock?,
        };
        if !args.dry_run {
            match run.rescue_stash(ui) {
                Err(error) if !named => {
                    ui.say(&describe_error(ui.err, &error.detail));
                    code = error.code;
                    continue;
                }
                rescued => rescued?,
            }
            salvage(machine, ui, |record| record.starts_with(&run.path))?;
            crate::workers::discard(run, ui).await;
            bytes += run.remove().map_err(|error| {
                CommandError::failed(format!("cannot delete {}: {error}", run.path.display()), "delete it by hand")
            })?;
        }
        ui.print(&run.id)?;
        deleted += 1;
    }
    if !named && !args.dry_run {
        pinned::sweep(machine, args.older_than);
    }
    let mut runs = format::count(deleted, "run");
    if !named {
        if !args.dry_run {
            salvage(machine, ui, |record| !record.exists())?;
        }
        let (folders, size) = Pool::sweep(&machine.pools(), args.older_than, args.dry_run).map_err(unswept)?;
        runs.extend((folders > 0).then(|| format!(" and {}", format::count(folders, "worktree folder"))));
        bytes += size;
    }
    ui.say(&if args.dry_run {
        format!("Would delete {runs}.")
    } else {
        format!("Deleted {runs}, freeing {}.", format::bytes(bytes))
    });
    if !named && deleted < candidates.len() {
        ui.say(&format!(
            "Kept {}; see --older-than and --unfinished.",
            format::count(candidates.len() - deleted, "run")
        ));
    }
    Ok(code)
}

/// Puts on its branch any work that a run which was cut off has left in a worktree's folder.
fn salvage(machine: &Machine, ui: &Ui, is_over: impl Fn(&Path) -> bool) -> Result<()> {
    for branch in Pool::salvage(&machine.pools(), is_over).map_err(unswept)? {
        ui.say(&format!("Saved unfinished work on the branch {}.", crate::ui::clean(&branch)));
    }
    Ok(())
}

fn unswept(error: GitError) -> CommandError {
    CommandError::failed(format!("cannot clear a worktree's folder: {error}"), "look in $FANFOLD_HOME/trees")
}

/// A journal that cannot be read may be a newer release's, so it goes only when named.
fn is_garbage(run: &RunFolder, args: &Args) -> bool {
    match run.overview() {
        Ok(Some(overview)) => {
            let old = Duration::from_millis(wall_clock().saturating_sub(overview.last_at)) >= args.older_than;
            let spent = overview.status == Status::Completed || overview.launch.settings.dry_run;
            old && overview.status != Status::Running && (spent || args.unfinished)
        }
        Ok(None) => true,
        Err(_) => false,
    }
}
