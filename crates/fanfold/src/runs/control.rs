//! The socket in a run's folder, through which other processes steer it: one line of JSON each way.

use std::{fs::File, io, os::fd::AsRawFd, path::PathBuf, time::Duration};

use fanfold_engine::{Command, Control};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot},
};

use super::RunFolder;
use crate::error::{CommandError, Result};

const NAME: &str = "control";
/// Room for the longest answer to a question.
const MOST_BYTES: u64 = 2 << 20;

/// A live run has no socket while it starts, or while its watchdog restarts it.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(20);

type Answer = std::result::Result<String, String>;

/// Removes the socket when dropped.
pub struct Listening(PathBuf);

impl Drop for Listening {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}

/// The caller holds the run's lock, so any socket that is there is a dead process's.
pub fn listen(run: &RunFolder, controls: mpsc::UnboundedSender<Control>) -> io::Result<Listening> {
    drop(std::fs::remove_file(run.path.join(NAME)));
    let (_folder, address) = address(run)?;
    let listener = UnixListener::bind(address)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve(stream, controls.clone()))),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    });
    Ok(Listening(run.path.join(NAME)))
}

async fn serve(mut stream: UnixStream, controls: mpsc::UnboundedSender<Control>) -> io::Result<()> {
    let command = receive(&mut stream).await?;
    let (answer, answered) = oneshot::channel();
    drop(controls.send(Control { command, answer }));
    transmit(&mut stream, &answered.await.map_err(io::Error::other)?).await
}

/// Gives `None` if the run is not live.
pub async fn send(run: &RunFolder, command: Command) -> Result<Option<Answer>> {
    let exchange = async || {
        let (_folder, address) = address(run)?;
        let mut stream = UnixStream::connect(address).await?;
        transmit(&mut stream, &command).await?;
        receive(&mut stream).await
    };
    let keep_trying = async {
        while run.is_live() {
            match exchange().await {
                Ok(answer) => return Some(answer),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
        None
    };
    tokio::time::timeout(PATIENCE, keep_trying).await.map_err(|_| {
        let remedy =
            "if it was suspended with Ctrl-Z, bring it back; ending its process loses nothing that is recorded";
        CommandError::failed(format!("run {} is running, and does not answer", run.id), remedy)
    })
}

/// A socket's address holds about 100 bytes. On Linux, going through the open folder fits any path in that.
fn address(run: &RunFolder) -> io::Result<(File, PathBuf)> {
    let folder = File::open(&run.path)?;
    let path = if cfg!(target_os = "linux") {
        format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
    } else {
        run.path.clone()
    };
    Ok((folder, path.join(NAME)))
}

async fn transmit(stream: &mut UnixStream, message: &impl serde::Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

async fn receive<T: serde::de::DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(MOST_BYTES)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
