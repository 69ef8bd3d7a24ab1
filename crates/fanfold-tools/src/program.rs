//! A long-lived program that talks in lines, under the helper, so that neither it nor its children outlive fanfold.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinHandle,
    time::timeout,
};

use crate::{
    helper::{self, Job},
    sandbox::Restriction,
};

/// A process that cannot be killed must not hang the agent.
const LAST_WAIT: Duration = Duration::from_secs(5);
/// A line is held in memory whole, so a program that never ends one must not fill it.
const MAX_LINE_BYTES: usize = 64 << 20;
const KEPT_COMPLAINT_BYTES: usize = 2_000;

/// A running program. Dropping this ends it too.
pub struct Supervised {
    helper: Child,
    /// Owns the helper's lifeline.
    writer: JoinHandle<()>,
    /// Gives why it stopped listening, unless the program had closed its output.
    reader: JoinHandle<Option<String>>,
    complaints: JoinHandle<String>,
}

/// Its standard input and output, without the line ends.
pub struct Lines {
    pub to: UnboundedSender<String>,
    pub from: UnboundedReceiver<String>,
}

impl Supervised {
    /// Starts `command` with no sandbox, which suits only a program that takes no orders from a model.
    pub fn unconfined(
        helper: &Path,
        command: &[OsString],
        environment: Vec<(OsString, OsString)>,
        folder: PathBuf,
    ) -> io::Result<(Self, Lines)> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (program, arguments, folder) = (program.clone(), arguments.to_vec(), folder.into());
        let job = Job {
            program,
            arguments,
            environment,
            folder,
            restriction: Restriction::None,
            converses: true,
            input: None,
        };
        Self::start(&helper::program(helper), &job)
    }

    pub(crate) fn start(helper: &Path, job: &Job) -> io::Result<(Self, Lines)> {
        let mut helper = helper::command(helper).spawn()?;
        let (Some(mut input), Some(output), Some(errors)) =
            (helper.stdin.take(), helper.stdout.take(), helper.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let ((to, mut unsent), (received, from)) = (unbounded_channel::<String>(), unbounded_channel());
        let _ = to.send(serde_json::to_string(job)?);
        let writer = tokio::spawn(async move {
            while let Some(line) = unsent.recv().await
                && input.write_all((line + "\n").as_bytes()).await.is_ok()
            {}
        });
        let reader = tokio::spawn(async move {
            let mut output = BufReader::new(output);
            loop {
                let mut line = Vec::new();
                let read = (&mut output).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line).await;
                read.ok().filter(|count| *count > 0)?;
                line.pop_if(|byte| *byte == b'\n');
                if line.len() > MAX_LINE_BYTES {
                    return Some(format!("it sent a message of over {} MiB", MAX_LINE_BYTES >> 20));
                }
                let _ = received.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Ok((Self { helper, writer, reader, complaints: tokio::spawn(last_words(errors)) }, Lines { to, from }))
    }

    /// Ends the program and all that it started. Gives its exit code, if it had ended by itself, and the last of what
    /// it wrote to standard error.
    pub async fn end(mut self) -> String {
        let had_ended = self.reader.is_finished();
        self.writer.abort();
        let ended = async {
            let code = self.helper.wait().await.ok().and_then(|status| status.code()).filter(|_| had_ended);
            if had_ended && let Ok(Some(fault)) = (&mut self.reader).await {
                return fault;
            }
            let complaints = (&mut self.complaints).await.ok().filter(|words| !words.is_empty());
            code.map(|code| format!("exit code {code}")).into_iter().chain(complaints).collect::<Vec<_>>().join(": ")
        };
        timeout(LAST_WAIT, ended).await.unwrap_or_default()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

async fn last_words(mut errors: ChildStderr) -> String {
    let mut kept = Vec::new();
    while let Ok(1..) = errors.read_buf(&mut kept).await {
        // Whole words go, since the end of a key could not be told from any other word.
        if let Some(excess @ 1..) = kept.len().checked_sub(KEPT_COMPLAINT_BYTES) {
            let rest_of_word = kept[excess..].iter().position(u8::is_ascii_whitespace).unwrap_or(0);
            kept.drain(..excess + rest_of_word);
        }
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
