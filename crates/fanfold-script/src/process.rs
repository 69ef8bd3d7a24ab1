//! A script in a child process, as its parent sees it.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::Stdio,
};

use fanfold_core::{ScriptError, excerpt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::{
    Input, Step,
    wire::{self, Length, SharedSchemas},
};

/// No step comes near this, so a larger length means that the child is not speaking the protocol.
const MAX_REPLY_BYTES: u64 = 1 << 34;
const MAX_LAST_WORDS: usize = 500;

/// Killed when dropped. If this process dies first, the child notices and exits.
pub struct ScriptProcess {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    schemas: SharedSchemas,
    ended: bool,
}

impl ScriptProcess {
    /// Starts `command`, which must call [`serve`](crate::serve). Needs a tokio runtime.
    pub fn spawn(mut command: std::process::Command) -> io::Result<Self> {
        // A process group of its own keeps a terminal's Ctrl-C away, so that the parent can stop in good order.
        command.env_clear().env("TZ", "UTC").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Command::from(command).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let output = BufReader::with_capacity(64 << 10, output);
        Ok(Self { child, input, output, schemas: SharedSchemas::default(), ended: false })
    }

    /// As [`Vm::step`](crate::Vm::step). If the future is dropped before it resolves, drop the process too.
    pub async fn step(&mut self, input: Input) -> Step {
        if self.ended {
            return Step::default();
        }
        let step = match self.exchange(&input).await {
            Ok(step) => step,
            Err(error) => Step::ending_in(self.post_mortem(&error).await),
        };
        self.ended = step.end.is_some();
        step
    }

    async fn exchange(&mut self, input: &Input) -> io::Result<Step> {
        self.input.write_all(&wire::frame(input)?).await?;
        let mut length = Length::default();
        self.output.read_exact(&mut length).await?;
        let length = u64::from_le_bytes(length);
        if length > MAX_REPLY_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it does not speak fanfold's protocol"));
        }
        let mut reply = vec![0; length as usize];
        self.output.read_exact(&mut reply).await?;
        Ok(self.schemas.unpack(serde_json::from_slice(&reply)?))
    }

    async fn post_mortem(&mut self, error: &io::Error) -> ScriptError {
        // A child that has closed its pipes is already exiting, and keeps its own status.
        let _ = self.child.start_kill();
        if error.kind() == io::ErrorKind::InvalidData {
            return ScriptError::new(format!("the script's process could not be understood: {error}"));
        }
        let status = match self.child.wait().await {
            Ok(status) => status,
            Err(error) => return ScriptError::new(format!("the script's process was lost: {error}")),
        };
        let mut last_words = Vec::new();
        if let Some(stderr) = self.child.stderr.take() {
            let _ = stderr.take(4 * MAX_LAST_WORDS as u64).read_to_end(&mut last_words).await;
        }
        let last_words = excerpt(&String::from_utf8_lossy(&last_words), MAX_LAST_WORDS);
        let separator = if last_words.is_empty() { "" } else { ": " };
        let error = ScriptError::new(format!("the script's process died ({status}){separator}{last_words}"));
        match status.signal() {
            Some(libc::SIGKILL) => error.with_hint("the system may have run out of memory, or someone killed it"),
            Some(libc::SIGSEGV | libc::SIGBUS | libc::SIGABRT) => {
                error.with_hint("look for endless recursion, or for data that is nested very deeply")
            }
            _ => error,
        }
    }
}
