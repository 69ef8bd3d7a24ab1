//! A process that a test started, and what it printed.

use std::{
    fmt, fs,
    io::Write,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::wait::holds_within;

/// A process in a group of its own, which is killed if this is dropped before it ends.
pub struct Running {
    child: Child,
    // Files and not pipes, which a detached descendant could hold open for ever.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    time_limit: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// The exit code, or the negated number of the signal that killed the process.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub(crate) fn start(mut command: Command, input: Option<Vec<u8>>, time_limit: Duration) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a scratch file"));
        let mut child = command
            .process_group(0)
            .stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(stdout.reopen().expect("a scratch file"))
            .stderr(stderr.reopen().expect("a scratch file"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        if let Some((mut pipe, input)) = child.stdin.take().zip(input) {
            thread::spawn(move || pipe.write_all(&input));
        }
        Self { child, stdout, stderr, time_limit }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        printed(&self.stdout)
    }

    /// What it has printed so far.
    pub fn stderr(&self) -> String {
        printed(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("a child of this process").is_some()
    }

    /// Signals this process alone. Does nothing once it has ended, since its id may then be another's.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// Interrupts the whole group, as a terminal does.
    pub fn press_ctrl_c(&mut self) {
        self.signal_group(Signal::INT);
    }

    /// `kill -9`, for this process alone.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Waits for the end, and panics at the time limit.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        let limit = self.time_limit;
        let ended = holds_within(limit, || self.has_ended());
        let (stdout, stderr) = (self.stdout(), self.stderr());
        assert!(ended, "the process was still running after {limit:?}\n--- stdout\n{stdout}--- stderr\n{stderr}");
        let status = self.child.wait().expect("a child of this process");
        Output { code: status.code().unwrap_or_else(|| -status.signal().unwrap_or_default()), stdout, stderr }
    }

    fn signal_group(&mut self, signal: Signal) {
        if !self.has_ended() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        let _ = self.child.wait();
    }
}

fn printed(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("a scratch file")).into_owned()
}

impl Output {
    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("standard output is not JSON: {error}\n{self}"),
        }
    }

    /// Panics on any other exit code, showing both streams.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}, but got\n{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
