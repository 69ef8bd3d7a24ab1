//! Running one job under the helper.

use std::{io, os::unix::process::ExitStatusExt, path::Path, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use crate::helper::{self, Job};

/// A process that cannot be killed, as on a dead network mount, must not hang the agent by holding the pipe open.
const LAST_DRAIN: Duration = Duration::from_secs(5);
const MAX_COMPLAINT_BYTES: usize = 2_000;

#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Exited(i32),
    TimedOut,
    Cancelled,
    /// The sandbox or the shell could not be set up, for this reason.
    NotStarted(String),
}

/// Where a command's output goes.
pub(super) trait Sink {
    /// A command is about to be tried, perhaps after its sandbox failed to start.
    fn begin(&mut self) {}
    fn push(&mut self, bytes: &[u8]);
    /// Standard error, which holds only the sandbox's complaints if the command joins its own to its output.
    fn push_error(&mut self, _bytes: &[u8]) {}
    fn is_empty(&self) -> bool;
    /// A command whose sink is full is cancelled.
    fn is_full(&self) -> bool {
        false
    }
}

/// Returns once the command and all that it started have ended. Dropping the future ends them too.
pub(super) async fn run(
    helper: &Path,
    job: &Job,
    limit: Duration,
    capture: &mut impl Sink,
    cancelled: impl Future<Output = ()>,
) -> io::Result<Ending> {
    capture.begin();
    let mut child = helper::command(helper).spawn()?;
    let (Some(mut lifeline), Some(mut output), Some(mut complaints)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let mut line = serde_json::to_vec(job)?;
    line.push(b'\n');
    lifeline.write_all(&line).await?;

    let mut buffer = line;
    buffer.resize(32 << 10, 0);
    let mut complaint = Vec::new();
    let ending = {
        let mut drain = std::pin::pin!(async {
            let (said, complained) = buffer.split_at_mut(16 << 10);
            let (mut speaks, mut complains) = (true, true);
            while (speaks || complains) && !capture.is_full() {
                tokio::select! {
                    count = output.read(said), if speaks => match count {
                        Ok(count @ 1..) => capture.push(&said[..count]),
                        _ => speaks = false,
                    },
                    count = complaints.read(complained), if complains => match count {
                        Ok(count @ 1..) => {
                            complaint.extend(&complained[..count.min(MAX_COMPLAINT_BYTES - complaint.len())]);
                            capture.push_error(&complained[..count]);
                        }
                        _ => complains = false,
                    },
                }
            }
            capture.is_full()
        });
        let (mut deadline, mut cancelled, mut drained) =
            (std::pin::pin!(sleep(limit)), std::pin::pin!(cancelled), false);
        let ending = loop {
            tokio::select! {
                biased;
                status = child.wait() => {
                    let status = status?;
                    break Ending::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
                }
                () = &mut cancelled => break Ending::Cancelled,
                () = &mut deadline => break Ending::TimedOut,
                is_full = &mut drain, if !drained => {
                    drained = true;
                    if is_full {
                        break Ending::Cancelled;
                    }
                }
            }
        };
        drop(lifeline);
        let _ = timeout(LAST_DRAIN, async {
            if !drained {
                drain.await;
            }
            child.wait().await
        })
        .await;
        ending
    };
    Ok(match ending {
        Ending::Exited(1..) if capture.is_empty() && !complaint.is_empty() => {
            Ending::NotStarted(String::from_utf8_lossy(&complaint).trim().into())
        }
        ending => ending,
    })
}
