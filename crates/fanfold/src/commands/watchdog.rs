//! The hidden commands of a detached run: a watchdog, which starts a runner and starts another if that one dies.

use std::{
    io,
    os::fd::AsFd,
    path::PathBuf,
    process::{Command, ExitCode},
    time::Duration,
};

use crate::{
    error::{CommandError, Result},
    flags::OutputFlags,
    launch::{Opened, Order, Revisit},
    machine::Machine,
    runs::{Follower, Notifier, RunFolder, RunLock},
    site::Site,
    ui::Ui,
};

pub const RUNNER: &str = "__runner";

/// Something that kills the run this often will go on doing so, and each death loses the requests in flight.
const MOST_RESTARTS: u32 = 5;
const RESTART_DELAY: Duration = Duration::from_millis(250);
const PANICKED: i32 = 101;

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

impl Args {
    pub fn folder(&self) -> RunFolder {
        RunFolder::at(self.folder.clone())
    }
}

pub async fn watchdog(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let ended = restart_until_ended(&args, machine, ui);
    let run = args.folder();
    let mut notifier = Notifier::of(&run);
    if notifier.is_wanted() {
        // Read while nobody can resume the run, which the command itself may well do.
        let state = Follower::new(run)?.into_last_state()?;
        let _ = rustix::fs::flock(io::stdin(), rustix::fs::FlockOperation::Unlock);
        notifier.ended(&state);
        notifier.finish(ui).await;
    }
    ended
}

fn restart_until_ended(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let id = args.folder().id;
    let give_up = |cause| CommandError::failed(cause, format!("go on with `fanfold resume {id}`"));
    for restarts in 0..=MOST_RESTARTS {
        std::thread::sleep(RESTART_DELAY * restarts);
        let status = Command::new(&machine.program).arg(RUNNER).arg(&args.folder).status();
        match status.map_err(|error| give_up(format!("cannot start the run's process: {error}")))? {
            status if status.code().is_some_and(|code| code != PANICKED) => return Ok(ExitCode::SUCCESS),
            status => ui.note(&format!("the run's process died with {status}")),
        }
    }
    Err(give_up(format!("the run was restarted {MOST_RESTARTS} times, and is left interrupted")))
}

/// Uses the journal's copy of the script, since the user may be halfway through editing the file.
pub async fn runner(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let misused =
        || CommandError::refused("this command is only for a detached run's watchdog", "use `fanfold resume`");
    let lock = RunLock(io::stdin().as_fd().try_clone_to_owned().map_err(|_| misused())?.into());
    let run = args.folder();
    let journal = run.journal()?;
    let past = journal.past()?;
    let launch = past.state.launch.as_ref().ok_or_else(misused)?;
    // The process before this one died after the run had ended, or after the user had asked for that.
    if past.state.ending.is_some() || past.state.halted {
        return Ok(ExitCode::SUCCESS);
    }
    let site = Site::open(machine, &launch.workspace, &launch.settings, ui)?;
    let order = Order { revisit: Revisit::unchanged(&past.state), ..Order::recall(site, launch, &journal)? };
    let opened = Opened { router: order.router()?, journal, past };
    order.carry_out(&run, lock, opened, OutputFlags { detach: true, ..OutputFlags::default() }, ui).await
}
