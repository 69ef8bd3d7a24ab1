//! A request to the scripted server, whatever its wire format.

use bytes::Bytes;
use fanfold_core::ToolSpec;
use hyper::HeaderMap;
use serde_json::Value;

/// What a client asked for. Only requests that the real API would accept get this far.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) number: usize,
    pub(crate) path: &'static str,
    pub(crate) model: String,
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) answer_schema: Option<Value>,
    pub(crate) compacts: bool,
    pub(crate) max_tokens: u64,
    pub(crate) effort: Option<String>,
    /// One more than there were replies.
    pub(crate) user_turns: Vec<UserTurn>,
    pub(crate) thoughts: Vec<String>,
    pub(crate) prompt_tokens: u64,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// All that the client said between two replies.
#[derive(Clone, Debug, Default)]
pub(crate) struct UserTurn {
    pub text: String,
    pub results: Vec<ToolOutput>,
}

/// A tool's result, as the model sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolOutput {
    /// The name of the tool that was called.
    pub tool: String,
    pub text: String,
    /// The media type of each image.
    pub images: Vec<String>,
    /// Only the Messages API can say so.
    pub is_error: bool,
}

impl Request {
    /// This request's place among all that reached the script, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Which reply of its conversation is being asked for, from 1.
    pub fn turn(&self) -> usize {
        self.user_turns.len()
    }

    /// `/v1/messages`, `/v1/responses` or `/v1/chat/completions`.
    pub fn path(&self) -> &str {
        self.path
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    /// All the text of the first user turn.
    pub fn prompt(&self) -> &str {
        self.user_turns.first().map_or("", |turn| &turn.text)
    }

    /// All the text of the last user turn. Empty when that holds only tool results.
    pub fn last_user_text(&self) -> &str {
        self.user_turns.last().map_or("", |turn| &turn.text)
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| &*tool.name).collect()
    }

    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// The schema that the reply's text must follow, if the client asked for that and not for a tool call.
    pub fn answer_schema(&self) -> Option<&Value> {
        self.answer_schema.as_ref()
    }

    /// Whether it asks the Responses API to compact the conversation. The reply's text then becomes the summary, which
    /// later requests show as part of their [`system`](Self::system).
    pub fn compacts(&self) -> bool {
        self.compacts
    }

    /// The results that answer the last reply.
    pub fn tool_results(&self) -> &[ToolOutput] {
        self.user_turns.last().map_or(&[], |turn| &turn.results)
    }

    /// The results of the whole conversation, in order.
    pub fn all_tool_results(&self) -> Vec<&ToolOutput> {
        self.user_turns.iter().flat_map(|turn| &turn.results).collect()
    }

    /// The thinking that the client sent back.
    pub fn thoughts(&self) -> &[String] {
        &self.thoughts
    }

    pub fn max_tokens(&self) -> u64 {
        self.max_tokens
    }

    pub fn effort(&self) -> Option<&str> {
        self.effort.as_deref()
    }

    /// The size of the whole prompt, at four bytes a token.
    pub fn prompt_tokens(&self) -> u64 {
        self.prompt_tokens
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as it was sent. Unlike the rest, this depends on the wire format.
    pub fn body(&self) -> &str {
        std::str::from_utf8(&self.body).expect("an accepted body is UTF-8")
    }

    /// [`Self::body`], parsed.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("an accepted body is JSON")
    }
}
