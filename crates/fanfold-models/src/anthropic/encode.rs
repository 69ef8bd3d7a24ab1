//! A request's body, written straight from the transcript.
//!
//! A thinking block is valid only while the system prompt, the tools and every message before it are as they were when
//! it was made. So how a turn is written must never depend on the turns after it. Cache marks are exempt.

use std::borrow::Cow;

use fanfold_core::{Block, Content, Effort, Reply, Turn};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Request, STRUCTURED_OUTPUT, Sending,
    calls::{CallIds, portable_name},
    http::{is_blank, not_blank, to_json},
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Marked<Tool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Marked<Part<'a>>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Thinking {
    Adaptive { display: &'static str },
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Effort,
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Tool<'a> {
    /// The first version, which every model has. Later ones filter their results by running code.
    #[serde(rename = "web_search_20250305")]
    Search { name: &'a str, max_uses: u32 },
    #[serde(untagged)]
    Custom { name: &'a str, description: &'a str, input_schema: &'a Value },
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Marked<Part<'a>>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Output<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Image([Image<'a>; 1]),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "image")]
struct Image<'a> {
    source: Base64<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Base64<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// Something after which the prompt so far may be cached. A request can have four such marks.
#[derive(Serialize)]
struct Marked<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Cache {
    Ephemeral,
}

impl<T> Marked<T> {
    fn new(item: T, mark: bool) -> Self {
        Self { item, cache_control: mark.then_some(Cache::Ephemeral) }
    }
}

pub fn body(sending: &Sending<'_>) -> Vec<u8> {
    let Request { preamble, turns } = sending.request;
    let mut messages = messages(sending.request, sending.name);
    if let Some(bytes) = sending.manner.brief_bytes {
        split_task(&mut messages, bytes);
    }

    // Tools come first in the prompt, so a mark before the schema lets agents with different schemas share them.
    let last_shared_tool = preamble.tools.iter().rposition(|tool| tool.name != STRUCTURED_OUTPUT);
    let tools = preamble.tools.iter().enumerate().map(|(index, tool)| {
        let item = Tool::Custom { name: &tool.name, description: &tool.description, input_schema: &tool.input_schema };
        Marked::new(item, Some(index) == last_shared_tool)
    });
    let search = sending.manner.searches.then(|| Marked::new(Tool::Search { name: "web_search", max_uses: 1 }, false));
    if sending.request.goes_on() {
        mark_conversation(&mut messages, turns);
    }

    to_json(&Body {
        model: sending.model,
        max_tokens: sending.max_tokens,
        stream: true,
        // Thinking that is not shown streams nothing, and a long spell of it would look like a stall.
        thinking: sending.manner.thinks.then_some(Thinking::Adaptive { display: "summarized" }),
        output_config: sending.manner.effort.map(|effort| OutputConfig { effort }),
        tools: tools.chain(search).collect(),
        system: (!is_blank(&preamble.system)).then(|| [Marked::new(Part::Text { text: &preamble.system }, true)]),
        messages,
    })
}

fn messages<'a>(request: Request<'a>, model: &str) -> Vec<Message<'a>> {
    let (preamble_changed_at, mut ids) = (request.preamble_changed_at(), CallIds::default());
    let mut messages: Vec<Message<'_>> = Vec::new();
    let mut push = |role, part| match messages.last_mut() {
        Some(message) if message.role == role => message.content.push(Marked::new(part, false)),
        _ => messages.push(Message { role, content: vec![Marked::new(part, false)] }),
    };
    for (index, turn) in request.turns.iter().enumerate() {
        match turn {
            Turn::Preamble(_) => {}
            Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => {
                push(Role::User, Part::Text { text: not_blank(text) });
            }
            Turn::ToolResult(result) => {
                let content = match &result.content {
                    Content::Text(text) => Output::Text(not_blank(text)),
                    Content::Image { media_type, base64 } => {
                        Output::Image([Image { source: Base64 { media_type, data: base64 } }])
                    }
                };
                push(
                    Role::User,
                    Part::ToolResult { tool_use_id: ids.of_result(&result.id), content, is_error: result.is_error },
                );
            }
            Turn::Reply(reply) => {
                let is_own = reply.model == model;
                let thinking_holds = is_own && index >= preamble_changed_at;
                for block in sendable(reply) {
                    let part = match block {
                        Block::Text(text) if !is_blank(text) => Part::Text { text },
                        Block::ToolCall(call) => Part::ToolUse {
                            id: ids.of_call(call, is_own),
                            name: portable_name(call),
                            input: &call.input,
                        },
                        // One with no type is another format's, from before the provider's `api` was changed.
                        Block::Native(block) if thinking_holds && block.get("type").is_some() => Part::Native(block),
                        _ => continue,
                    };
                    push(Role::Assistant, part);
                }
            }
        }
    }
    messages
}

/// Later requests need no mark here, since those of the conversation take the brief in.
fn split_task(messages: &mut [Message<'_>], brief_bytes: usize) {
    let is_first_request = messages.len() == 1;
    if let Some(Message { content, .. }) = messages.first_mut()
        && let Some(Marked { item: Part::Text { text }, .. }) = content.first_mut()
        && let Some((brief, rest)) = text.split_at_checked(brief_bytes)
    {
        *text = rest;
        content.insert(0, Marked::new(Part::Text { text: brief }, is_first_request));
    }
}

/// A message may not end in thinking, as one cut off by the output limit can.
fn sendable(reply: &Reply) -> &[Block] {
    let may_end = |block: &Block| match block {
        Block::Text(text) => !is_blank(text),
        Block::ToolCall(_) => true,
        Block::Native(_) => false,
    };
    &reply.blocks[..reply.blocks.iter().rposition(may_end).map_or(0, |last| last + 1)]
}

/// Marks this request's end, for the next to read, and the end of the one before, which the API would not find by
/// itself behind a turn of many tool calls. A closing note mostly asks for last words, which nothing follows.
fn mark_conversation(messages: &mut [Message<'_>], turns: &[Turn]) {
    let goes_on = !matches!(turns.last(), Some(Turn::Note(_)));
    let requests = messages.iter_mut().rev().filter(|message| message.role == Role::User).take(2);
    for last in requests.skip(usize::from(!goes_on)).filter_map(|message| message.content.last_mut()) {
        last.cache_control = Some(Cache::Ephemeral);
    }
}
