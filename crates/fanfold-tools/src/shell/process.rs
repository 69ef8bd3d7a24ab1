//! Running one job under the helper.

use std::{io, os::unix::process::ExitStatusExt, path::Path, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::capture::Capture;
use crate::helper::{self, Job};

/// A process that cannot be killed, as on a dead network mount, must not hang the agent by holding the pipe open.
const LAST_DRAIN: Duration = Duration::from_secs(5);
const MAX_COMPLAINT_BYTES: u64 = 2_000;

#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    Exited(i32),
    TimedOut,
    Cancelled,
    /// The sandbox or the shell could not be set up, for this reason.
    NotStarted(String),
}

/// Returns once the command and all that it started have ended. Dropping the future ends them too.
pub(super) async fn run(
    helper: &Path,
    job: &Job,
    limit: Duration,
    capture: &mut Capture<'_>,
    cancelled: impl Future<Output = ()>,
) -> io::Result<Ending> {
    let mut child = helper::command(helper).spawn()?;
    let (Some(mut lifeline), Some(mut output), Some(complaints)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let mut line = serde_json::to_vec(job)?;
    line.push(b'\n');
    lifeline.write_all(&line).await?;

    let mut buffer = line;
    buffer.resize(16 << 10, 0);
    let mut complaint = Vec::new();
    let ending = {
        let mut drain = std::pin::pin!(async {
            while let Ok(count @ 1..) = output.read(&mut buffer).await {
                capture.push(&buffer[..count]);
            }
            let _ = complaints.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint).await;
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
                () = &mut drain, if !drained => drained = true,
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
