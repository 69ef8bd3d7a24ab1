//! A conversation in either of OpenAI's formats, gathered into what a script and the cache see of it.

use serde_json::Value;

use crate::{
    Request, ToolOutput,
    billing::{IMAGE_TOKENS, Lifetime, Prompt, tokens},
    request::UserTurn,
    rules::{Checked, ensure, fields, one_of, optional_list, string},
    wire::text,
};

const MIN_CACHED_TOKENS: u64 = 1024;
/// The vendor keeps an entry for longer, but charges for it as the other does for this.
const WRITE: Lifetime = Lifetime::FiveMinutes;

pub(super) struct Transcript<'a> {
    request: Request,
    prompt: Prompt,
    /// The id and name of each call that has no result yet.
    unanswered: Vec<(&'a str, &'a str)>,
    /// The model spoke last, or nobody has.
    between_turns: bool,
    caches_unasked: bool,
}

impl<'a> Transcript<'a> {
    /// `request` has all but the conversation.
    pub fn new(request: Request, body: &Value) -> Self {
        let mut prompt = Prompt::new(MIN_CACHED_TOKENS);
        prompt.depend_on((&request.model, &request.effort, &body["prompt_cache_key"]));
        for tool in &request.tools {
            let definition = format!("{} {} {}", tool.name, tool.description, tool.input_schema);
            prompt.push(&definition, tokens(&definition), None);
        }
        let caches_unasked = body["prompt_cache_options"]["mode"] != "explicit";
        Self { request, prompt, unanswered: Vec::new(), between_turns: true, caches_unasked }
    }

    /// `kinds` are the types that the parts of `content` may have.
    pub fn message(&mut self, path: &str, role: &str, content: &Value, kinds: &[&str]) -> Checked {
        let instructs = matches!(role, "system" | "developer");
        if !instructs && self.request.user_turns.is_empty() {
            self.mark_unasked();
        }
        self.prompt.depend_on(role);
        let said = self.content(path, content, kinds)?.text;
        match role {
            "user" => append(&mut self.user_turn().text, &said),
            "assistant" => self.between_turns = true,
            _ => append(&mut self.request.system, &said),
        }
        Ok(())
    }

    pub fn thought(&mut self, thought: String) {
        self.model_wrote(&thought);
        self.request.thoughts.push(thought);
    }

    pub fn call(&mut self, path: &str, id: &'a Value, name: &'a Value, arguments: &Value) -> Checked {
        let (id, name) = (string(&format!("{path}: the call's id"), id)?, string(&format!("{path}.name"), name)?);
        ensure((1..=64).contains(&id.len()), path, "Expected a call id of 1 to 64 characters.")?;
        self.model_wrote(&format!("{name}{}", string(&format!("{path}.arguments"), arguments)?));
        self.unanswered.push((id, name));
        Ok(())
    }

    pub fn result(&mut self, path: &str, id: &Value, content: &Value, kinds: &[&str]) -> Checked {
        let Some(call) = self.unanswered.iter().position(|(asked, _)| id == asked) else {
            return Err(format!("{path}: No tool call found for function call output with call_id {}.", text(id)));
        };
        let result = ToolOutput { tool: self.unanswered.remove(call).1.into(), ..self.content(path, content, kinds)? };
        self.user_turn().results.push(result);
        Ok(())
    }

    pub fn expect_all_answered(&self) -> Checked {
        self.unanswered.first().map_or(Ok(()), |(id, _)| Err(format!("No tool output found for function call {id}.")))
    }

    pub fn finish(mut self) -> Result<(Request, Prompt), String> {
        self.expect_all_answered()?;
        self.user_turn();
        self.mark_unasked();
        Ok((self.request, self.prompt))
    }

    /// The vendor puts its own breakpoints after the opening instructions and at the end.
    fn mark_unasked(&mut self) {
        if self.caches_unasked {
            self.prompt.mark_end(WRITE);
        }
    }

    fn model_wrote(&mut self, written: &str) {
        self.prompt.push(written, tokens(written), None);
        self.between_turns = true;
    }

    fn user_turn(&mut self) -> &mut UserTurn {
        if std::mem::take(&mut self.between_turns) {
            self.request.user_turns.push(UserTurn::default());
        }
        self.request.user_turns.last_mut().expect("a turn has begun")
    }

    fn content(&mut self, path: &str, content: &Value, kinds: &[&str]) -> Result<ToolOutput, String> {
        let mut gathered = ToolOutput::default();
        if let Some(text) = content.as_str() {
            self.prompt.push(text, tokens(text), None);
            return Ok(ToolOutput { text: text.into(), ..gathered });
        }
        for (index, part) in optional_list(path, content)?.iter().enumerate() {
            let path = format!("{path}.content[{index}]");
            one_of(&format!("{path}.type"), &part["type"], kinds)?;
            let breakpoint = part.get("prompt_cache_breakpoint").or(part.get("cache_control")).map(|_| WRITE);
            let (field, optional) = match text(&part["type"]) {
                "input_image" => ("image_url", "detail prompt_cache_breakpoint"),
                "image_url" => ("image_url", "prompt_cache_breakpoint"),
                "refusal" => ("refusal", ""),
                "output_text" => ("text", "annotations logprobs"),
                "text" if self.request.model.contains("claude") => ("text", "cache_control"),
                _ if is_before_breakpoints(&self.request.model) => ("text", ""),
                _ => ("text", "prompt_cache_breakpoint"),
            };
            fields(&path, part, &format!("type {field}"), optional)?;
            let value = string(&path, if part["type"] == "image_url" { &part[field]["url"] } else { &part[field] })?;
            if field == "image_url" {
                let image = value.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
                gathered.images.push(image.ok_or_else(|| format!("{path}: Expected a base64 data URL."))?.0.into());
                self.prompt.push(value, IMAGE_TOKENS, breakpoint);
            } else {
                append(&mut gathered.text, value);
                self.prompt.push(value, tokens(value), breakpoint);
            }
        }
        Ok(gathered)
    }
}

fn is_before_breakpoints(model: &str) -> bool {
    model.starts_with("gpt-") && model < "gpt-5.6"
}

/// Each piece begins on a line of its own.
fn append(text: &mut String, piece: &str) {
    if !text.is_empty() && !piece.is_empty() {
        text.push('\n');
    }
    text.push_str(piece);
}
