//! Dry runs in which calls fail. All of them happen in one child process, since a script may hang or fill its memory.

mod child;
mod record;
mod schedule;
mod shape;
mod stage;
mod verdict;

use std::{io, os::unix::process::CommandExt, process::Stdio};

pub use child::serve;
use record::Message;
pub use record::{Args, Brief, Record};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
pub use verdict::Landmarks;

use crate::Setting;

pub async fn rehearse(brief: &Brief, setting: &dyn Setting) -> io::Result<Record> {
    let mut command = setting.rehearser();
    command.env_clear().env("TZ", "UTC").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let mut replies = BufReader::new(output).lines();
    input.write_all(&record::line(brief)?).await?;
    while let Some(line) = replies.next_line().await? {
        match serde_json::from_str(&line)? {
            Message::Load(reference) => input.write_all(&record::line(&setting.workflow(&reference))?).await?,
            Message::Done(record) => return child.wait().await.map(|_| *record),
        }
    }
    Err(io::Error::other(format!("their process died ({})", child.wait().await?)))
}
