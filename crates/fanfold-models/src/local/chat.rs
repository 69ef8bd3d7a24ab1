//! A request as a model with no tools can take it, and its answer as an agent expects it.

use fanfold_core::{Block, Content, StopReason, ToolCall, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use crate::provider::{Fault, Request, STRUCTURED_OUTPUT};

pub struct Chat {
    pub messages: Vec<Message>,
    pub schema: Option<Value>,
    pub max_tokens: usize,
}

#[derive(Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

pub enum Answer {
    Text(String, StopReason),
    /// `None` if the model did not finish it.
    Json(Option<Value>, StopReason),
}

impl Chat {
    pub fn new(request: Request<'_>, max_tokens: u32) -> Result<Self, Fault> {
        let schema = match &request.preamble.tools[..] {
            [] => None,
            [tool] if tool.name == STRUCTURED_OUTPUT => Some(tool.input_schema.clone()),
            _ => {
                let remedy = "Give the call `tools: []`, or choose another model.";
                return Err(Fault::Rejected(format!("A local model cannot use tools. {remedy}")));
            }
        };
        let mut chat = Self { messages: Vec::new(), schema: None, max_tokens: max_tokens as usize };
        chat.say(Role::System, &request.preamble.system);
        if let Some(schema) = &schema {
            chat.say(Role::System, &format!("Reply with JSON that fits this schema: {schema}"));
        }
        for turn in request.turns {
            match turn {
                Turn::Preamble(_) => {}
                Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => chat.say(Role::User, text),
                Turn::Reply(reply) => {
                    chat.say(Role::Assistant, &reply.text());
                    reply.tool_calls().for_each(|call| chat.say(Role::Assistant, &call.input.to_string()));
                }
                Turn::ToolResult(result) => match &result.content {
                    Content::Text(text) => chat.say(Role::User, text),
                    Content::Image { .. } => return Err(Fault::Rejected("A local model cannot see images.".into())),
                },
            }
        }
        Ok(Self { schema, ..chat })
    }

    /// Joins neighbours with one role, since many templates insist that roles alternate.
    fn say(&mut self, role: Role, text: &str) {
        match self.messages.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(["\n\n", text]),
            _ => self.messages.push(Message { role, content: text.to_owned() }),
        }
    }
}

impl Answer {
    /// `position` is the reply's place in its transcript, which makes a tool call's id unique there.
    pub fn into_blocks(self, position: usize) -> (Vec<Block>, StopReason) {
        match self {
            Self::Text(text, stop) if text.is_empty() => (Vec::new(), stop),
            Self::Text(text, stop) => (vec![Block::Text(text)], stop),
            Self::Json(value, stop) => {
                let call = ToolCall {
                    id: format!("local_{position}"),
                    name: STRUCTURED_OUTPUT.to_owned(),
                    garbled: value.is_none(),
                    input: value.unwrap_or_else(|| json!({})),
                };
                (vec![Block::ToolCall(call)], stop)
            }
        }
    }
}
