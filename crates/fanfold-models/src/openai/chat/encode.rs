//! A request's body, written straight from the transcript.

use std::{borrow::Cow, collections::BTreeMap, mem};

use fanfold_core::{Block, Content, Effort, Reply, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Dialect, NATIVE, NATIVE_CALLS, NATIVE_THOUGHT, schema};
use crate::{
    Request, Sending,
    calls::{CallIds, portable_name},
    catalog::{ANTHROPIC, OPENAI},
    http::{is_blank, not_blank, to_json},
    openai::{Arguments, DataUrl, list, result_text},
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    /// Those that depend on the dialect.
    #[serde(flatten)]
    fields: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
}

/// Content is a plain string wherever it can be, since that is all that some servers take.
#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Cow<'a, str>,
    },
    #[serde(rename = "user")]
    Images {
        content: Vec<Image<'a>>,
    },
    #[serde(rename = "user")]
    Briefed {
        content: [Text<'a>; 2],
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(flatten)]
        reasoning: Option<&'a Value>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

#[derive(Serialize)]
#[serde(tag = "type", rename = "image_url")]
struct Image<'a> {
    image_url: ImageUrl<'a>,
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: Arguments<'a>,
}

pub fn body(dialect: &Dialect, sending: &Sending<'_>) -> Vec<u8> {
    let tools = sending.request.preamble.tools.iter().map(|tool| {
        let source = &tool.input_schema;
        let parameters = if dialect.plain_schemas { Cow::Owned(schema::plain(source)) } else { Cow::Borrowed(source) };
        Tool { function: Definition { name: &tool.name, description: &tool.description, parameters } }
    });
    to_json(&Body {
        model: sending.model,
        stream: true,
        reasoning_effort: sending.manner.effort,
        fields: fields(dialect, sending),
        tools: tools.collect(),
        messages: messages(dialect, sending),
    })
}

fn fields(dialect: &Dialect, sending: &Sending<'_>) -> BTreeMap<&'static str, Value> {
    let mut fields = BTreeMap::new();
    if !sending.manner.open_ended {
        let is_newer = dialect.max_completion_tokens || OPENAI.made(sending.model);
        fields.insert(if is_newer { "max_completion_tokens" } else { "max_tokens" }, sending.max_tokens.into());
    }
    if dialect.asks_for_usage {
        fields.insert("stream_options", json!({ "include_usage": true }));
    }
    if dialect.is_openrouter {
        fields.insert("plugins", json!([{ "id": "context-compression", "enabled": false }]));
        if sending.request.goes_on() && ANTHROPIC.made(sending.model) {
            fields.insert("cache_control", json!(Ephemeral {}));
        }
    }
    fields
}

fn messages<'a>(dialect: &Dialect, sending: &Sending<'a>) -> Vec<Message<'a>> {
    let Request { preamble, turns } = sending.request;
    let mut messages =
        Vec::from_iter((!is_blank(&preamble.system)).then(|| Message::System { content: &preamble.system }));
    let (mut ids, mut images) = (CallIds::default(), Vec::new());
    let preamble_changed_at = sending.request.preamble_changed_at();
    for (index, turn) in turns.iter().enumerate() {
        match turn {
            Turn::Preamble(_) => {}
            // Many models' templates insist that the user and the assistant take turns.
            Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => match messages.last_mut() {
                Some(Message::User { content }) => content.to_mut().extend(["\n\n", text]),
                _ => messages.push(Message::User { content: not_blank(text).into() }),
            },
            Turn::ToolResult(result) => {
                messages.push(Message::Tool { tool_call_id: ids.of_result(&result.id), content: result_text(result) });
                if let Content::Image { media_type, base64 } = &result.content {
                    images.push(Image { image_url: ImageUrl { url: DataUrl { media_type, base64 } } });
                }
                // Only the user can show an image, and nothing may come between a call and its result.
                if !images.is_empty() && !matches!(turns.get(index + 1), Some(Turn::ToolResult(_))) {
                    messages.push(Message::Images { content: mem::take(&mut images) });
                }
            }
            Turn::Reply(reply) => {
                let is_own = reply.model == sending.name;
                // Claude's thinking is signed together with what came before it.
                let holds = is_own && (index >= preamble_changed_at || !ANTHROPIC.made(sending.model));
                messages.extend(assistant(dialect, reply, &mut ids, is_own, holds));
            }
        }
    }
    if let Some(brief) = sending.brief().filter(|_| dialect.is_openrouter && ANTHROPIC.made(sending.model)) {
        mark_brief(&mut messages, brief);
    }
    messages
}

fn mark_brief<'a>(messages: &mut [Message<'a>], brief: &'a str) {
    if let Some(first) = messages.iter_mut().find(|message| !matches!(message, Message::System { .. }))
        && let Message::User { content } = first
        && let Some(rest) = content.strip_prefix(brief)
    {
        let rest = Text { text: rest.to_owned().into(), cache_control: None };
        *first = Message::Briefed { content: [Text { text: brief.into(), cache_control: Some(Ephemeral {}) }, rest] };
    }
}

/// `None` for a reply with neither text nor calls, which would be refused.
fn assistant<'a>(
    dialect: &Dialect,
    reply: &'a Reply,
    ids: &mut CallIds<'a>,
    is_own: bool,
    reasoning_holds: bool,
) -> Option<Message<'a>> {
    let native = |key| match reply.blocks.first() {
        Some(Block::Native(native)) if reasoning_holds => native.get(key),
        _ => None,
    };
    let extras = native(NATIVE_CALLS).map_or(&[][..], list);
    let calls = reply.tool_calls().enumerate().map(|(index, call)| {
        // Of calls that are made together, only the first is signed.
        let stand_in = dialect.stand_in_signature.filter(|_| index == 0);
        let stand_in = stand_in.map(|signature| Cow::Owned(json!({ "google": { "thought_signature": signature } })));
        Call {
            id: ids.of_call(call, is_own),
            function: Function { name: portable_name(call), arguments: Arguments(&call.input) },
            extra_content: extras.get(index).filter(|extra| !extra.is_null()).map(Cow::Borrowed).or(stand_in),
        }
    });
    let mut content = reply.text();
    if let Some(thought) = native(NATIVE_THOUGHT).and_then(Value::as_str) {
        content.insert_str(0, thought);
    }
    let (tool_calls, content): (Vec<_>, _) = (calls.collect(), Some(content).filter(|text| !is_blank(text)));
    (content.is_some() || !tool_calls.is_empty()).then(|| Message::Assistant {
        content,
        tool_calls,
        reasoning: native(NATIVE),
    })
}
