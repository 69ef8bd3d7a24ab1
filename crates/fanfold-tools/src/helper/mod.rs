//! The process between fanfold and each command. It confines the command, and sees that nothing outlives it.
//!
//! Its standard input is a lifeline: one line with the [`Job`], then only the input of a program that converses. The
//! kernel closes that pipe however fanfold ends, and the helper then ends the command. Standard output is the command's.
//! Standard error says why a command could not be started.

mod relay;
mod strays;

use std::{
    ffi::OsString,
    io::{self, BufRead, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    thread,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process_group, wait},
};
use serde::{Deserialize, Serialize};

use crate::{sandbox::Restriction, web};

/// The first argument that makes fanfold's binary act as the helper.
pub const HELPER_COMMAND: &str = "__confine";

/// Not in the helper's arguments, which any user can list, nor in its environment, where `LD_LIBRARY_PATH` would load
/// code from the workspace outside the sandbox.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub folder: OsString,
    pub restriction: Restriction,
    /// Whether the rest of the helper's standard input is the program's.
    pub converses: bool,
    /// All the input of a program that does not converse.
    pub input: Option<String>,
}

/// What to run as the helper. Where it can, this names the running image and not a file that a build may replace.
pub(crate) fn program(helper: &Path) -> PathBuf {
    let is_running = cfg!(target_os = "linux") && std::env::current_exe().is_ok_and(|running| running == helper);
    if is_running { "/proc/self/exe".into() } else { helper.into() }
}

/// Runs one command and exits as it did, or converts one web page. `args` are those after [`HELPER_COMMAND`].
pub fn helper_main(mut args: impl Iterator<Item = OsString>) -> ExitCode {
    let converts = args.next().is_some_and(|first| first == web::CONVERT_ARGUMENT);
    if converts { web::convert_main() } else { supervise() }.map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

/// In a group of its own, the helper survives Ctrl-C, and a kill of fanfold's group, to do its cleaning.
pub(crate) fn command(helper: &Path) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(helper);
    command.arg(HELPER_COMMAND).env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn supervise() -> io::Result<u8> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let job: Job =
        serde_json::from_str(&line).map_err(|_| io::Error::other("this command is for fanfold's own use"))?;
    withhold_inherited_descriptors();

    let mut command = Command::new(&job.program);
    command.args(job.arguments).env_clear().envs(job.environment).current_dir(job.folder);
    command.stdin(if job.converses || job.input.is_some() { Stdio::piped() } else { Stdio::null() });
    strays::adopt(&mut command)?;
    let prepare = move || {
        // With no controlling terminal, a command can neither prompt the user nor type into their shell.
        rustix::process::setsid()?;
        job.restriction.apply().inspect_err(|error| eprintln!("{error}"))
    };
    // SAFETY: this process has one thread until the child has started, so the closure may allocate and take locks.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let mut child = child.map_err(|error| io::Error::other(format!("{}: {error}", job.program.display())))?;
    let (mut input, child) = (child.stdin.take(), Pid::from_child(&child));

    let feeder = job.input.and_then(|text| Some((text, input.take()?)));
    let feeder = feeder.map(|(text, mut pipe)| thread::Builder::new().spawn(move || pipe.write_all(text.as_bytes())));
    let watcher = feeder.transpose().and_then(|_| thread::Builder::new().spawn(move || relay::watch(child, input)));
    let code = watcher.and_then(|_| wait_for(child));
    let _ = kill_process_group(child, Signal::KILL);
    strays::end_all();
    code
}

/// Reaps adopted processes meanwhile, and gives the exit code as a shell would.
fn wait_for(child: Pid) -> io::Result<u8> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                return Ok(
                    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
                );
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Whatever started fanfold may have left a file or a socket open, which would be a way out of any sandbox.
fn withhold_inherited_descriptors() {
    let Ok(entries) = Path::new("/dev/fd").read_dir() else { return };
    let numbers = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number| *number > 2) {
        // SAFETY: the descriptor was just listed as open, and this process has no other thread to close it.
        let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
        let _ = rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC);
    }
}
