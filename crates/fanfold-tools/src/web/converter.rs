//! The process that converts a page.
//!
//! Parsing HTML takes quadratic time and memory on pages that are made for it, and a thread cannot be stopped. So each
//! page gets a process with limits and an empty environment. As for a command, its standard input is a lifeline.

use std::{
    io::{self, BufRead, Write},
    path::Path,
    process::Stdio,
    thread,
};

use reqwest::Url;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{MAX_BODY_BYTES, markdown::markdown};
use crate::{helper, rejection::Rejection};

/// After [`HELPER_COMMAND`](crate::HELPER_COMMAND), makes the helper convert a page.
pub(crate) const CONVERT_ARGUMENT: &str = "page";

/// Seconds and bytes. A page that passes them leaves no core file behind.
const LIMITS: [(Resource, u64); 3] = [(Resource::Cpu, 5), (Resource::Data, 1 << 30), (Resource::Core, 0)];
/// Resolved links and nested quotes can make the Markdown far longer than the page.
const MAX_MARKDOWN_BYTES: u64 = 4 * MAX_BODY_BYTES as u64;

pub(super) async fn convert(program: &Path, url: &Url, html: &str) -> Result<String, Rejection> {
    let mut child = helper::command(&helper::program(program))
        .arg(CONVERT_ARGUMENT)
        .kill_on_drop(true)
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| Rejection::Failed(format!("The page's converter could not be started: {error}.")))?;
    let exchange = async {
        let (mut lifeline, output) = child.stdin.take().zip(child.stdout.take())?;
        let mut line = serde_json::to_vec(&(url.as_str(), html)).ok()?;
        line.push(b'\n');
        lifeline.write_all(&line).await.ok()?;
        let (mut text, mut output) = (String::new(), output.take(MAX_MARKDOWN_BYTES));
        output.read_to_string(&mut text).await.ok()?;
        (output.limit() > 0 && child.wait().await.ok()?.success()).then_some(text)
    };
    exchange.await.ok_or_else(|| Rejection::Failed(format!("{url} is too deeply nested or too complex to be read.")))
}

pub(crate) fn convert_main() -> io::Result<u8> {
    for (resource, most) in LIMITS {
        // It fails where the limit is lower already, or the system has no such limit.
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let (url, html): (String, String) = serde_json::from_str(&line)?;
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1)
    })?;
    let text = markdown(&html, Url::parse(&url).map_err(io::Error::other)?)?;
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes())?;
    output.flush().map(|()| 0)
}
