//! Running one hook, under the helper and outside the sandbox.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    sync::Arc,
};

use fanfold_core::Hook;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::scripts::{self, Pinned};
use crate::{
    Toolbox,
    bounds::Bounds,
    environment::Environment,
    helper::{self, Job},
    permissions::lift::{avoid_planted_code, is_plantable},
    sandbox::{Restriction, trusted_program},
};

/// Room for an `updatedInput` that holds a large file.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub(super) struct Answer {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The error completes a sentence about the hook. Dropping the future ends it.
pub(super) async fn run(bounds: &Arc<Bounds>, hook: &Hook, input: String) -> Result<Answer, String> {
    let (shared, owned) = (bounds.clone(), hook.clone());
    let job = tokio::task::spawn_blocking(move || job(&shared, &owned, input)).await.map_err(|it| it.to_string())??;
    match tokio::time::timeout(hook.timeout, converse(bounds, &job)).await {
        Ok(answer) => answer.map_err(|error| format!("could not be run: {error}")),
        Err(_) => Err(format!("did not answer within {} s", hook.timeout.as_secs_f64())),
    }
}

impl Toolbox {
    /// The environment for a command of the user's own that runs outside the sandbox, on the same terms as a hook.
    /// `scripts` are those that it names, as they were. The error completes a sentence about the command.
    pub fn clear_outside(&self, command: &str, folder: &Path, scripts: &[Pinned]) -> Result<Environment, String> {
        let bounds = self.bounds();
        if let Some(link) = scripts::planted_link(bounds, command, folder) {
            return Err(format!("was not run, since {} is a link, and lies where agents write", bounds.show(&link)));
        }
        let exposed: Vec<_> = scripts.iter().filter(|(path, _)| is_plantable(bounds, path)).cloned().collect();
        environment(bounds, command, folder, &exposed)
    }
}

fn environment(bounds: &Bounds, command: &str, folder: &Path, scripts: &[Pinned]) -> Result<Environment, String> {
    if let Some(path) = scripts::changed(scripts) {
        return Err(format!("was not run, since {} has changed during the run", bounds.show(path)));
    }
    let mut environment: Environment = bounds.setup.env.iter().cloned().collect();
    avoid_planted_code(bounds, &mut environment);
    let mut modules = scripts::python_folders(bounds, command, folder);
    if !modules.is_empty() {
        modules.extend(environment.get(OsStr::new("PYTHONPATH")).into_iter().flat_map(std::env::split_paths));
        environment.extend(std::env::join_paths(modules).map(|folders| ("PYTHONPATH".into(), folders)));
    }
    Ok(environment)
}

fn job(bounds: &Bounds, hook: &Hook, input: String) -> Result<Job, String> {
    let mut environment = environment(bounds, &hook.command, &hook.folder, &hook.scripts)?;
    environment.insert("CLAUDE_PROJECT_DIR".into(), hook.folder.clone().into());
    let shell = trusted_program("bash", bounds).map_or("/bin/sh".into(), OsString::from);
    Ok(Job {
        program: shell,
        arguments: vec!["-c".into(), (&hook.command).into()],
        environment: environment.into_iter().collect(),
        folder: hook.folder.clone().into(),
        restriction: Restriction::None,
        converses: false,
        input: Some(input),
    })
}

async fn converse(bounds: &Bounds, job: &Job) -> io::Result<Answer> {
    let mut child = helper::command(&bounds.helper).spawn()?;
    let (Some(mut lifeline), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let message = format!("{}\n", serde_json::to_string(job)?);
    let (_, stdout, stderr, status) =
        tokio::join!(lifeline.write_all(message.as_bytes()), drain(output), drain(errors), child.wait());
    Ok(Answer { code: status?.code(), stdout: stdout?, stderr: stderr? })
}

async fn drain(mut stream: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut kept = Vec::new();
    (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut kept).await?;
    // JSON that was cut short would be passed over, and any objection with it.
    if tokio::io::copy(&mut stream, &mut tokio::io::sink()).await? > 0 && kept.trim_ascii_start().starts_with(b"{") {
        return Err(io::Error::other(format!("its answer is over {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&kept).trim().to_owned())
}
