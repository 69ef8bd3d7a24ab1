//! A request's body, written straight from the transcript.
//!
//! A thinking block is valid only while the system prompt, the tools and every message before it are as they were when
//! it was made. So how a turn is written must never depend on the turns after it. Cache marks are exempt.

use fanfold_core::{Block, Content, Effort, Reply, Turn};
use serde::Serialize;
use serde_json::Value;

use crate::{Request, STRUCTURED_OUTPUT, Sending};

/// The API refuses text that is blank.
const BLANK: &str = "(empty)";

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
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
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
        id: &'a str,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: &'a str,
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
    let is_own = |reply: &Reply| reply.model == sending.name;
    let mut messages = messages(turns, is_own);

    // Tools come first in the prompt, so a mark before the schema lets agents with different schemas share them.
    let last_shared_tool = preamble.tools.iter().rposition(|tool| tool.name != STRUCTURED_OUTPUT);
    let tools = preamble.tools.iter().enumerate().map(|(index, tool)| {
        let item = Tool { name: &tool.name, description: &tool.description, input_schema: &tool.input_schema };
        Marked::new(item, Some(index) == last_shared_tool)
    });
    // With no tools to call there is hardly ever a next turn to read what this one would pay to write.
    if last_shared_tool.is_some() {
        mark_conversation(&mut messages, turns);
    }

    let body = Body {
        model: sending.model,
        max_tokens: sending.max_tokens,
        stream: true,
        // Thinking that is not shown streams nothing, and a long spell of it would look like a stall.
        thinking: sending.manner.thinks.then_some(Thinking::Adaptive { display: "summarized" }),
        output_config: sending.manner.effort.map(|effort| OutputConfig { effort }),
        tools: tools.collect(),
        system: (!is_blank(&preamble.system)).then(|| [Marked::new(Part::Text { text: &preamble.system }, true)]),
        messages,
    };
    let mut bytes = Vec::with_capacity(8 << 10);
    serde_json::to_writer(&mut bytes, &body).expect("strings and JSON values always serialise");
    bytes
}

fn messages(turns: &[Turn], is_own: impl Fn(&Reply) -> bool) -> Vec<Message<'_>> {
    let preamble_changed_at = turns.iter().rposition(|turn| matches!(turn, Turn::Preamble(_))).unwrap_or(0);
    let mut messages: Vec<Message<'_>> = Vec::new();
    let mut push = |role, part| match messages.last_mut() {
        Some(message) if message.role == role => message.content.push(Marked::new(part, false)),
        _ => messages.push(Message { role, content: vec![Marked::new(part, false)] }),
    };
    for (index, turn) in turns.iter().enumerate() {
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
                push(Role::User, Part::ToolResult { tool_use_id: &result.id, content, is_error: result.is_error });
            }
            Turn::Reply(reply) => {
                let thinking_holds = index >= preamble_changed_at && is_own(reply);
                reply_parts(reply, thinking_holds).for_each(|part| push(Role::Assistant, part));
            }
        }
    }
    messages
}

fn reply_parts(reply: &Reply, thinking_holds: bool) -> impl Iterator<Item = Part<'_>> {
    fn part(block: &Block, thinking_holds: bool) -> Option<Part<'_>> {
        match block {
            Block::Text(text) => (!is_blank(text)).then_some(Part::Text { text }),
            Block::ToolCall(call) => Some(Part::ToolUse { id: &call.id, name: &call.name, input: &call.input }),
            Block::Native(block) => thinking_holds.then_some(Part::Native(block)),
        }
    }
    // A message may not end in thinking, as one cut off by the output limit can.
    let end = reply.blocks.iter().rposition(|block| part(block, false).is_some()).map_or(0, |last| last + 1);
    reply.blocks[..end].iter().filter_map(move |block| part(block, thinking_holds))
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

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn not_blank(text: &str) -> &str {
    if is_blank(text) { BLANK } else { text }
}
