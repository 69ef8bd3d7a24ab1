//! `PreToolUse` and `PostToolUse` hooks.

mod process;
pub(crate) mod scripts;

use std::{borrow::Cow, sync::Arc};

use fancy_regex::Regex;
use fanfold_core::{Content, Footprint, Hook, HookEvent, Host, ToolCall, ToolRule, excerpt};
pub(crate) use scripts::content;
pub use scripts::pin_scripts;
use serde_json::{Value, json};

use crate::{Output, Tool, Toolbox, bounds::Bounds, permissions, rejection::Rejection};

/// Keeps a hook's words from filling a model's context.
const MAX_WORDS_BYTES: usize = 10_000;
const SHOWN_CHARACTERS: usize = 80;

/// One tool call, as hooks are told of it.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    /// `None` for an MCP server's.
    pub tool: Option<Tool>,
    pub call: &'a ToolCall,
    pub host: &'a dyn Host,
}

impl Use<'_> {
    fn judge(&self, bounds: &Bounds, input: &Value) -> Result<(), Rejection> {
        match self.tool {
            Some(tool) => permissions::judge(bounds, tool, input),
            None => permissions::judge_mcp(&bounds.setup, &self.call.name),
        }
    }

    fn fits(&self, bounds: &Bounds, rule: &ToolRule, input: &Value) -> bool {
        self.tool.map_or_else(|| rule.names(&self.call.name), |tool| permissions::fits(bounds, rule, tool, input))
    }

    fn is_matched_by(&self, hook: &Hook) -> bool {
        let fits = |pattern: &String| Regex::new(pattern).and_then(|it| it.is_match(&self.call.name)).unwrap_or(true);
        self.tool.map_or_else(|| hook.mcp_tools.as_ref().is_some_and(fits), |tool| hook.tools.contains(&tool.name()))
    }
}

/// A call that may go ahead.
pub struct Cleared<'a> {
    pub input: Cow<'a, Value>,
    /// What hooks want the model told.
    notes: Vec<String>,
}

#[derive(Default)]
struct Verdict {
    objection: Option<String>,
    input: Option<Value>,
    context: Option<String>,
}

impl Toolbox {
    /// Puts a call to the rules and then to each `PreToolUse` hook in turn. The error is the call's result.
    pub async fn clear<'a>(&self, using: Use<'a>) -> Result<Cleared<'a>, Box<Output>> {
        let mut cleared = Cleared { input: Cow::Borrowed(&using.call.input), notes: Vec::new() };
        let is_judged_later = using.tool.is_some_and(|tool| tool != Tool::WebSearch);
        if is_judged_later && self.hooks(HookEvent::PreToolUse, using).next().is_none() {
            return Ok(cleared);
        }
        let bounds = self.drawn().await;
        let judged = async {
            using.judge(bounds, &cleared.input)?;
            for hook in self.hooks(HookEvent::PreToolUse, using) {
                let verdict = tokio::select! {
                    biased;
                    () = using.host.cancelled() => return Err(Rejection::cancelled()),
                    verdict = consult(bounds, hook, using, &cleared.input, None) => verdict,
                };
                // A guard that cannot answer has not said yes.
                let verdict = verdict.map_err(|fault| Rejection::forbidden(format!("{} {fault}", name(hook))))?;
                if let Some(objection) = verdict.objection {
                    return Err(Rejection::forbidden(format!(
                        "{} blocked it: {}",
                        name(hook),
                        objection.trim_end_matches('.')
                    )));
                }
                cleared.notes.extend(verdict.context);
                if let Some(input) = verdict.input {
                    using.judge(bounds, &input)?;
                    cleared.input = Cow::Owned(input);
                }
            }
            Ok(())
        };
        match judged.await {
            Ok(()) => Ok(cleared),
            Err(rejection) => Err(Output::named(&using.call.name, Err(rejection), Footprint::default()).into()),
        }
    }

    /// Shows a call that succeeded to the `PostToolUse` hooks, and adds what any hook had to say to its output.
    pub async fn follow_up(&self, using: Use<'_>, Cleared { input, mut notes }: Cleared<'_>, output: &mut Output) {
        for hook in self.hooks(HookEvent::PostToolUse, using).filter(|_| !output.is_error) {
            let bounds = self.drawn().await;
            let verdict = tokio::select! {
                biased;
                () = using.host.cancelled() => break,
                verdict = consult(bounds, hook, using, &input, Some(&output.content)) => verdict,
            };
            match verdict {
                Ok(verdict) => notes.extend(verdict.objection.into_iter().chain(verdict.context)),
                Err(fault) => using.host.notice(format!("{} {fault}", name(hook))),
            }
        }
        if let Content::Text(text) = &mut output.content {
            text.extend(notes.iter().map(|note| format!("\n[A hook says: {note}]")));
        }
    }

    fn hooks(&self, event: HookEvent, using: Use<'_>) -> impl Iterator<Item = &Hook> {
        self.setup().guards.hooks.iter().filter(move |hook| hook.event == event && using.is_matched_by(hook))
    }
}

fn name(hook: &Hook) -> String {
    format!("the {:?} hook `{}`", hook.event, excerpt(&hook.command, SHOWN_CHARACTERS))
}

async fn consult(
    bounds: &Arc<Bounds>,
    hook: &Hook,
    using: Use<'_>,
    input: &Value,
    response: Option<&Content>,
) -> Result<Verdict, String> {
    if hook.condition.as_ref().is_some_and(|rule| !using.fits(bounds, rule, input)) {
        return Ok(Verdict::default());
    }
    let answer = process::run(bounds, hook, message(bounds, hook, using, input, response).to_string()).await?;
    let said: Value = serde_json::from_str(&answer.stdout).unwrap_or_default();
    let specific = &said["hookSpecificOutput"];
    let bounded = |text: &str| text[..text.floor_char_boundary(MAX_WORDS_BYTES)].to_owned();
    let objects = answer.code == Some(2)
        || ["deny", "ask", "defer"].iter().any(|decision| specific["permissionDecision"] == *decision)
        || said["decision"] == "block"
        || said["continue"] == false;
    if !objects && answer.code != Some(0) {
        let (code, words) = (answer.code.unwrap_or(1), excerpt(&answer.stderr, 200));
        using.host.notice(format!("{} exited with {code}, which blocks nothing: {words}", name(hook)));
    }
    let reasons = [&specific["permissionDecisionReason"], &said["reason"], &said["stopReason"]];
    let mut reasons = reasons.into_iter().filter_map(Value::as_str).chain([&*answer.stderr]);
    let reason = bounded(reasons.find(|reason| !reason.is_empty()).unwrap_or("it gave no reason"));
    let asks = specific["permissionDecision"] == "ask";
    Ok(Verdict {
        objection: objects
            .then(|| if asks { format!("it asks for a person, and nobody can be asked: {reason}") } else { reason }),
        input: Some(&specific["updatedInput"]).filter(|input| input.is_object()).cloned(),
        context: specific["additionalContext"].as_str().map(bounded),
    })
}

fn message(bounds: &Bounds, hook: &Hook, using: Use<'_>, input: &Value, response: Option<&Content>) -> Value {
    let mut input = input.clone();
    // Hooks are written for absolute paths, and one that guards a file must not be led past it by a link.
    for field in ["file_path", "path"].into_iter().filter(|_| using.tool.is_some()) {
        if let Some(place) = input[field].as_str().and_then(|path| bounds.locate(path).ok()) {
            input[field] = place.host.to_string_lossy().into();
        }
    }
    let mut message = json!({
        "hook_event_name": format!("{:?}", hook.event),
        "session_id": format!("fanfold-{}", std::process::id()),
        "cwd": bounds.workspace.to_string_lossy(),
        "permission_mode": "dontAsk",
        "tool_name": using.call.name,
        "tool_use_id": using.call.id,
        "tool_input": input,
    });
    if let Some(content) = response {
        let text = if let Content::Text(text) = content { text } else { "" };
        message["tool_response"] = match using.tool {
            None => json!([{ "type": "text", "text": text }]),
            Some(Tool::Bash) => json!({ "stdout": text, "stderr": "", "interrupted": false }),
            _ => json!({ "filePath": input["file_path"], "success": true, "content": text }),
        };
    }
    message
}
