//! The Bash tool: a model's command, and what the model is told of it.

use std::{fmt::Write, pin::Pin, sync::Arc, time::Duration};

use fanfold_core::{Denial, Footprint};

use super::{
    Capture, Carried, DEFAULT_TIMEOUT, Ending, Handover, Leftovers, MAX_COMMAND_BYTES, MAX_TIMEOUT, Shell, process,
    weight,
};
use crate::{
    Access, Tool,
    arguments::Arguments,
    bounds::Bounds,
    permissions::lift::{self, Lift},
    rejection::Rejection,
    sandbox::Confinement,
};

/// An overlay cannot rename a folder of the workspace, and only some programs then copy it.
const CANNOT_RENAME: &str = "cross-device link";

impl Shell {
    /// `own` are the bounds of the call, which may be narrower than the shell's.
    pub async fn run(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        arguments: Arguments<'_>,
        access: Access,
        leftovers: &Leftovers,
        footprint: &mut Footprint,
        mut cancelled: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<String, Rejection> {
        let command = arguments.text("command")?;
        if command.trim().is_empty() || command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
            let limits = format!("must not be empty, hold a NUL or be over {MAX_COMMAND_BYTES} bytes");
            return Err(Rejection::Failed(format!("`command` {limits}. Put a long script in a file with Write.")));
        }
        let limit = arguments.count("timeout")?.filter(|ms| *ms > 0);
        let limit = limit.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms as u64).min(MAX_TIMEOUT));

        let slot = tokio::select! {
            biased;
            () = &mut cancelled => return Err(Rejection::cancelled()),
            slot = weight::admit(command) => slot,
        };
        let (start, access) = self.prepare(own, command, access, leftovers.take()).await?;
        let layer = start.layer.clone();
        let handover = Handover::before(&self.bounds, command);
        let mut capture = Capture::new(&self.bounds);
        let lift = lift::decide(&self.bounds, command, access);
        let ending = if let Lift::Out(script) = &lift {
            let job = lift::job(&self.bounds, &format!("exec 2>&1; {script}"));
            let ending = process::run(&self.bounds.helper, &job, limit, &mut capture, cancelled).await;
            ending.unwrap_or_else(|error| Ending::NotStarted(error.to_string()))
        } else {
            let text = command.to_owned();
            let job = move |confinement: Confinement| confinement.job(&text);
            self.execute(job, access, &start, limit, &mut capture, cancelled).await?
        };
        drop(slot);

        let mut text = capture.finish();
        // Models habitually pipe a build into `tail`, which hides its failure behind an exit code of 0.
        let hides_status = command.contains('|') || command.contains("$?");
        footprint.command_failed = match ending {
            Ending::Exited(0) => hides_status && !weight::is_cheap(command),
            Ending::Cancelled => false,
            _ => true,
        };
        footprint.read.insert(Footprint::ANYWHERE.into());
        let may_have_failed = footprint.command_failed || (hides_status && command.contains("2>&1"));
        let failure = (may_have_failed && !matches!(lift, Lift::Out(_))).then(|| text.clone());
        let (Carried { wrote, refusal, remark }, mut hints) = self.conclude(own, start, access, failure).await?;
        footprint.wrote = wrote;
        if may_have_failed {
            hints.extend(lift.explain(&self.bounds.setup.policy, command, access, footprint));
        }
        handover.after(footprint);
        let met_overlay = layer.is_some() && may_have_failed && text.contains(CANNOT_RENAME);
        if let Some(layer) = layer {
            leftovers.put(layer).await;
        }

        let mut note = |note: &str| {
            let _ = write!(text, "{}[{note}]", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
        };
        match &ending {
            Ending::Exited(0) if refusal.is_none() => {}
            Ending::Exited(code) => note(&format!("Exit code {code}")),
            Ending::TimedOut => note(&format!(
                "Timed out after {} ms, and was ended. If it needs longer, raise `timeout`.",
                limit.as_millis()
            )),
            Ending::Cancelled => note("Cancelled before it finished."),
            Ending::NotStarted(reason) => note(&format!("The command could not be started: {reason}")),
        }
        remark.iter().for_each(|remark| note(remark));
        if met_overlay {
            note("A folder cannot be renamed here. Move it with `mv`, and then `git add` both names if you need to.");
        }
        let strayed = refusal.is_some();
        for (reason, needs) in hints.into_iter().chain(refusal.map(|reason| (reason, None))) {
            note(&format!("Denied: {reason}."));
            footprint.denials.push(Denial { tool: Tool::Bash.name().into(), reason, needs });
        }
        match ending {
            Ending::Exited(0) if text.is_empty() => Ok("[No output]".into()),
            Ending::Exited(0) if !strayed => Ok(text),
            _ => Err(Rejection::Failed(text)),
        }
    }
}
