//! `fanfold worker`.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use fanfold_cluster::{Address, DEFAULT_POOL, LOCAL_POOL, Level, Worker, WorkerSetup, pool_name};
use fanfold_core::{Policy, Rule, Sandbox, Settings};
use fanfold_workspace::remove_folder;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{
    error::{CommandError, Result},
    flags::values::{folder, variable_name},
    launch::make_room_for,
    machine::Machine,
    site::{Layers, Site, project_at},
    store,
    ui::Ui,
    workers::{Ceiling, Premises},
};

const CEILING: &str = "The most that a run may be allowed here";

#[derive(clap::Args)]
pub struct Args {
    /// The NATS server, or several with commas
    #[arg(long, value_name = "URL")]
    nats: Address,
    /// How many calls to do at once [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: Option<u16>,
    /// Take the calls that name this pool, in place of those that name none
    #[arg(long, value_name = "NAME", default_value = DEFAULT_POOL, value_parser = pool)]
    pool: String,
    /// How long a worker of this pool may be silent before its calls go to another
    #[arg(long, value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u32).range(2..))]
    lease: u32,

    /// WebFetch and WebSearch
    #[arg(long, help_heading = CEILING)]
    allow_web: bool,
    /// The network, for commands
    #[arg(long, help_heading = CEILING)]
    allow_net: bool,
    /// This rule, written as the run writes it
    #[arg(long, value_name = "RULE", help_heading = CEILING)]
    allow: Vec<Rule>,
    /// Writing in this folder
    #[arg(long, value_name = "DIR", value_parser = folder, help_heading = CEILING)]
    allow_write: Vec<PathBuf>,
    /// This environment variable, for commands
    #[arg(long, value_name = "NAME", value_parser = variable_name, help_heading = CEILING)]
    pass_env: Vec<String>,
    /// Its project's hooks, which run outside the sandbox with this worker's keys
    #[arg(long, help_heading = CEILING)]
    allow_hooks: bool,
    /// Its project's MCP servers, which do too
    #[arg(long, help_heading = CEILING)]
    allow_mcp: bool,
    /// Unconfined commands. Only for a container that is itself disposable
    #[arg(long, help_heading = CEILING)]
    no_sandbox: bool,
}

pub async fn worker(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let Args { allow_web, allow_net, allow: rules, allow_write, pass_env, .. } = args;
    let sandbox = if args.no_sandbox { Sandbox::Off } else { fanfold_tools::available_sandbox() };
    let policy = Policy { allow_web, allow_net, rules, allow_write, pass_env, sandbox, ..Policy::default() };
    let site = Site::new(machine, &machine.state, project_at(&machine.state, machine), Layers::load(machine, None)?);
    let router = site.router(&Settings::default());
    site.layers.check(&router)?;

    let name = format!("{}-{}", host_name(), std::process::id());
    let (folder, _lock) = take_folder(&machine.state.join("workers")).map_err(|error| {
        let cause = format!("cannot make a folder for the worker in {}: {error}", machine.state.display());
        CommandError::failed(cause, store::REMEDY)
    })?;
    ui.say(&format!("Models: {}", router.describe()));
    if sandbox == Sandbox::ReadOnly {
        ui.note(&format!("commands can only read here: {}", fanfold_tools::sandbox_advice()));
    }
    let slots =
        args.concurrency.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
    make_room_for(slots);
    let ceiling = Ceiling { policy, hooks: args.allow_hooks, servers: args.allow_mcp };
    let setup = WorkerSetup {
        address: args.nats,
        name,
        pool: args.pool,
        slots,
        lease: Duration::from_secs(args.lease.into()),
        folder: folder.clone(),
        workshop: Arc::new(Premises { machine: machine.clone(), ceiling }),
    };
    let served = Worker::serve(setup, drain_on_signal()).await;
    drop(remove_folder(&folder));
    served.map(|()| ExitCode::SUCCESS).map_err(|message| match message.rsplit_once("; ") {
        Some((cause, remedy)) => CommandError::failed(cause, remedy),
        None => CommandError::failed(&message, "see the server's log"),
    })
}

fn pool(name: &str) -> Result<String, String> {
    if name == LOCAL_POOL { Err("that name stands for a run's own machine".into()) } else { pool_name(name) }
}

fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes no more than it is told to, which leaves the last zero in place.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Makes a folder that is this worker's for as long as it holds the lock, and deletes those of workers that were killed.
fn take_folder(parent: &Path) -> io::Result<(PathBuf, File)> {
    store::private_folder(parent)?;
    let turn = File::open(parent)?;
    turn.lock()?;
    for folder in fs::read_dir(parent)?.flatten().map(|entry| entry.path()) {
        if File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok()) {
            drop(remove_folder(&folder));
        }
    }
    let folder = parent.canonicalize()?.join(format!("{:08x}", fastrand::u32(..)));
    fs::create_dir(&folder)?;
    let lock = File::open(&folder)?;
    lock.lock().map(|()| (folder, lock))
}

/// The first SIGTERM or Ctrl-C drains the worker, and the second ends it at once.
fn drain_on_signal() -> watch::Receiver<Level> {
    let (level, watched) = watch::channel(Level::Go);
    for mut signals in [SignalKind::terminate(), SignalKind::interrupt()].into_iter().flat_map(signal) {
        let level = level.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                level.send_modify(|level| *level = if *level == Level::Go { Level::Pause } else { Level::Cancel });
            }
        });
    }
    watched
}
