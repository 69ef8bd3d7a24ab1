//! A script's own command, whose code and two streams come back apart and whole.

use std::{ffi::OsString, pin::Pin, sync::Arc, time::Duration};

use fanfold_core::{Cause, CommandLine, Denial, Failure, Footprint, Permission, Sh};
use serde_json::{Value, json};

use super::{Carried, Ending, Handover, MAX_COMMAND_BYTES, MAX_TIMEOUT, Shell, Sink, process, weight};
use crate::{
    Tool,
    bounds::Bounds,
    helper::Job,
    permissions::lift::{self, Lift},
    rejection::Rejection,
    sandbox::Confinement,
    steps::{Errand, Trouble},
};

/// Nobody is there to try again with more time, as a model would.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);
/// Of both streams together. They are held in memory, and in the journal.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
/// Of each end of each stream, where a command says which bound it met.
const DIAGNOSED_BYTES: usize = 16 << 10;

/// The dot shows that the sandbox started, so that its complaints are not taken for the command's. The words are passed
/// on as they are.
const LAUNCHER: &str = r#"cd -P -- "$1" && shift && printf . && exec "$@""#;

#[derive(Default)]
struct Streams {
    started: bool,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Sink for Streams {
    fn begin(&mut self) {
        self.stderr.clear();
    }

    fn push(&mut self, bytes: &[u8]) {
        let dot = usize::from(!std::mem::replace(&mut self.started, true));
        self.stdout.extend(&bytes[dot..]);
    }

    fn push_error(&mut self, bytes: &[u8]) {
        self.stderr.extend(bytes);
    }

    fn is_empty(&self) -> bool {
        !self.started
    }

    fn is_full(&self) -> bool {
        self.stdout.len() + self.stderr.len() > MAX_OUTPUT_BYTES
    }
}

impl Shell {
    pub async fn run_exactly(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        sh: Sh,
        errand: &Errand<'_>,
        footprint: &mut Footprint,
        mut cancelled: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Value, Trouble> {
        let typed = sh.typed();
        let is_unfit = |word: &String| word.contains('\0') || word.len() > MAX_COMMAND_BYTES;
        if matches!(&sh.command, CommandLine::Text(text) if is_unfit(text))
            || matches!(&sh.command, CommandLine::Argv(words) if words.iter().any(is_unfit))
        {
            let limits = format!("hold a NUL or be over {MAX_COMMAND_BYTES} bytes");
            return Err(Rejection::Failed(format!("No word of a command may {limits}. Pass it in `stdin`.")).into());
        }
        let limit = errand.timeout.map_or(DEFAULT_TIMEOUT, |limit| limit.min(MAX_TIMEOUT));
        footprint.read.insert(Footprint::ANYWHERE.into());
        let folder = OsString::from(self.bounds.for_reading(sh.cwd.as_deref().unwrap_or("."))?.seen);

        let slot = tokio::select! {
            biased;
            () = errand.host.paused() => return Err(Trouble::Stopped),
            slot = weight::admit(&typed) => slot,
        };
        let (start, access) = self.prepare(own, &typed, errand.access, None).await?;
        // Rules are about commands in the workspace's own folder.
        let lift =
            if folder == self.bounds.workspace { lift::decide(&self.bounds, &typed, access) } else { Lift::Unasked };
        let is_lifted = matches!(lift, Lift::Out(_));
        errand.commit(is_lifted || self.bounds.setup.policy.allows(&Permission::Net)).await?;
        let handover = Handover::before(&self.bounds, &typed);
        let Sh { command, stdin, .. } = sh.clone();
        let job = move |confinement: Confinement| {
            let mut words = vec!["/bin/sh".into(), "-c".into(), LAUNCHER.into(), "sh".into(), folder.clone()];
            match &command {
                CommandLine::Text(text) => words.extend(confinement.in_bash(text)),
                CommandLine::Argv(argv) => words.extend(argv.iter().map(OsString::from)),
            }
            Ok(Job { input: stdin.clone(), ..confinement.job_of(words)? })
        };
        let mut streams = Streams::default();
        let ending = if let Lift::Out(script) = &lift {
            let job = Job { input: sh.stdin.clone(), ..lift::job(&self.bounds, &format!("printf .; {script}")) };
            let ending = process::run(&self.bounds.helper, &job, limit, &mut streams, cancelled.as_mut()).await;
            ending.unwrap_or_else(|error| Ending::NotStarted(error.to_string()))
        } else {
            self.execute(job, access, &start, limit, &mut streams, cancelled.as_mut()).await?
        };
        drop(slot);

        footprint.command_failed = !matches!(ending, Ending::Exited(0) | Ending::Cancelled);
        let failure = (footprint.command_failed && !is_lifted)
            .then(|| [&streams.stdout, &streams.stderr].map(|it| ends(it)).join("\n"));
        let (Carried { wrote, mut refusal, remark }, mut hints) = self.conclude(own, start, access, failure).await?;
        footprint.wrote = wrote;
        handover.after(footprint);
        // No model is there to be told, and the script may count on those files.
        remark.into_iter().filter(|_| !errand.access.read_only).for_each(|remark| errand.host.notice(remark));
        if footprint.command_failed {
            hints.extend(lift.explain(&self.bounds.setup.policy, &typed, access, footprint));
        }
        // A read-only command has lost nothing that the script could have counted on.
        hints.extend(refusal.take_if(|_| errand.access.read_only).map(|reason| (reason, None)));
        let denial = |(reason, needs)| Denial { tool: Tool::Bash.name().into(), reason, needs };
        footprint.denials.extend(hints.into_iter().map(denial));

        let cut_off = |cause, message| Err(Trouble::CutOff(Some(Failure::new(cause, message))));
        match ending {
            Ending::Exited(_) if refusal.is_some() => Err(Rejection::forbidden(refusal.unwrap_or_default()).into()),
            _ if streams.is_full() => cut_off(
                Cause::StepError,
                format!("The command printed over {} MiB. Send its output to a file.", MAX_OUTPUT_BYTES >> 20),
            ),
            Ending::Exited(code) => {
                let [stdout, stderr] = [&streams.stdout, &streams.stderr].map(|bytes| String::from_utf8_lossy(bytes));
                Ok(json!({ "code": code, "stdout": stdout, "stderr": stderr }))
            }
            Ending::TimedOut => cut_off(
                Cause::Timeout,
                format!("The command was ended after {} ms. If it needs longer, raise timeoutMs.", limit.as_millis()),
            ),
            Ending::Cancelled => Err(Trouble::CutOff(None)),
            Ending::NotStarted(reason) => {
                Err(Rejection::Failed(format!("The command could not be started: {reason}")).into())
            }
        }
    }
}

fn ends(bytes: &[u8]) -> String {
    let (head, rest) = bytes.split_at(bytes.len().min(DIAGNOSED_BYTES));
    String::from_utf8_lossy_owned([head, &rest[rest.len().saturating_sub(DIAGNOSED_BYTES)..]].concat())
}
