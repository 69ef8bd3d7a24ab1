//! The tools as a script uses them: within the same bounds, but exact where a model gets an abridgement.

use std::{pin::pin, time::Duration};

use fanfold_core::{Action, CallId, Cause, CommandLine, Content, Denial, Failure, Footprint, Host, ToolCall};
use serde_json::{Value, json};

use crate::{
    Access, Output, Tool, Toolbox, Use, arguments::Arguments, files, permissions, rejection::Rejection, search,
};

/// How one step is to be done.
pub struct Errand<'a> {
    pub id: CallId,
    pub access: Access,
    pub timeout: Option<Duration>,
    pub host: &'a dyn Host,
    /// Called just before anything is changed, with whether the change may reach beyond the sandbox.
    pub announce: &'a (dyn Fn(bool) + Sync),
}

/// Why a step gave no value.
pub enum Trouble {
    Failed(Failure),
    /// It met a bound.
    Denied(Denial),
    /// The host asked for it, and nothing was done.
    Stopped,
    /// A command was ended part of the way: for this failure, or else because the host asked.
    CutOff(Option<Failure>),
}

impl From<Rejection> for Trouble {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Failed(message) => Self::Failed(Failure::new(Cause::StepError, message)),
            Rejection::Denied { reason, needs } => Self::Denied(Denial { tool: String::new(), reason, needs }),
        }
    }
}

impl Errand<'_> {
    /// Record first, then act.
    pub(crate) async fn commit(&self, reaches_outside: bool) -> Result<(), Trouble> {
        (self.announce)(reaches_outside);
        self.host.durable().await.map_err(|_| Trouble::Stopped)
    }
}

impl Toolbox {
    /// Does a step as the tool call that it stands for, which is how rules and hooks see it. What it touched is added
    /// to `footprint`, however it ends.
    pub async fn step(
        &self,
        action: &Action,
        errand: &Errand<'_>,
        footprint: &mut Footprint,
    ) -> Result<Value, Trouble> {
        let (tool, input) = match action {
            Action::Sh(sh) => (Tool::Bash, json!({ "command": sh.typed() })),
            Action::Read { path } => (Tool::Read, json!({ "file_path": path })),
            Action::Write { path, text } => (Tool::Write, json!({ "file_path": path, "content": text })),
            Action::Glob { pattern } => (Tool::Glob, json!({ "pattern": pattern })),
            Action::Now
            | Action::Ask(_)
            | Action::Tree(_)
            | Action::Once { .. }
            | Action::Handled { .. }
            | Action::Dropped { .. } => {
                return Err(Rejection::failed("No tool does this step.").into());
            }
        };
        let call = ToolCall { id: errand.id.to_string(), name: tool.name().into(), input, garbled: false };
        let using = Use { tool: Some(tool), call: &call, host: errand.host };
        let cleared = self
            .clear(using)
            .await
            .map_err(|mut output| output.footprint.denials.pop().map_or(Trouble::Stopped, Trouble::Denied))?;
        let value =
            self.do_step(action, tool, &cleared.input, errand, footprint).await.map_err(|trouble| match trouble {
                Trouble::Denied(denial) => Trouble::Denied(Denial { tool: call.name.clone(), ..denial }),
                trouble => trouble,
            })?;

        let text = value.get("stdout").unwrap_or(&value).as_str().unwrap_or_default().to_owned();
        let (length, is_error) = (text.len(), value.get("code").is_some_and(|code| code != 0));
        let mut output = Output { content: Content::Text(text), is_error, footprint: Footprint::default() };
        self.follow_up(using, cleared, &mut output).await;
        // There is no model to tell what hooks had to say, so it goes in the report.
        if let Content::Text(text) = &output.content
            && text.len() > length
        {
            errand.host.notice(text[length..].trim().to_owned());
        }
        Ok(value)
    }

    async fn do_step(
        &self,
        action: &Action,
        tool: Tool,
        input: &Value,
        errand: &Errand<'_>,
        footprint: &mut Footprint,
    ) -> Result<Value, Trouble> {
        let (bounds, cancelled) = (self.drawn().await, pin!(errand.host.cancelled()));
        let arguments = Arguments::new(tool, input)?;
        permissions::judge(bounds, tool, input)?;
        match action {
            Action::Sh(sh) => {
                let (mut sh, cleared) = (sh.clone(), arguments.text("command")?);
                // A hook has rewritten it.
                if cleared != sh.typed() {
                    (sh.command, sh.cwd) = (CommandLine::Text(cleared.into()), None);
                }
                self.shell().run_exactly(bounds, sh, errand, footprint, cancelled).await
            }
            Action::Read { .. } => Ok(files::whole(bounds, arguments.text("file_path")?, footprint).await?.into()),
            Action::Glob { .. } => Ok(search::all_matches(bounds, arguments, footprint, cancelled).await?.into()),
            _ => {
                errand.commit(false).await?;
                files::write(bounds, arguments, errand.access, footprint).await?;
                Ok(Value::Null)
            }
        }
    }
}
