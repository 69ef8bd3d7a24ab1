//! A request's body, written straight from the transcript.

use std::borrow::Cow;

use fanfold_core::{Block, Content, Digest, Effort, Preamble, Reply, Turn};
use serde::Serialize;
use serde_json::{Value, json};

use super::NATIVE;
use crate::{
    Manner, Request, STRUCTURED_OUTPUT, Sending,
    calls::{CallIds, portable_name},
    http::{is_blank, not_blank, to_json},
    openai::{Arguments, DataUrl, result_text},
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    prompt_cache_key: Digest,
    #[serde(skip_serializing_if = "is_blank")]
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(flatten)]
    search: Option<OneSearch>,
    input: Vec<Item<'a>>,
}

/// Takes the place of `tools` and `include`.
#[derive(Serialize)]
struct OneSearch {
    tools: Value,
    tool_choice: &'static str,
    max_tool_calls: u32,
    include: [&'static str; 1],
}

#[derive(Serialize)]
struct Reasoning {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// Strict mode, the default, would make every optional property a required one.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: [Part<'a>; 1],
        #[serde(flatten)]
        rest: Option<&'a Value>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: Arguments<'a>,
        #[serde(flatten)]
        rest: Option<&'a Value>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Output<'a>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: DataUrl<'a> },
    OutputText { text: &'a str, annotations: [(); 0] },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Image([Part<'a>; 1]),
}

pub fn body(sending: &Sending<'_>, summaries: bool) -> Vec<u8> {
    let Request { preamble, turns } = sending.request;
    let Manner { effort, thinks, open_ended, searches, .. } = sending.manner;
    let tools = preamble.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.input_schema,
        strict: false,
    });
    let summary = (thinks && summaries).then_some("auto");
    to_json(&Body {
        model: sending.model,
        stream: true,
        store: false,
        max_output_tokens: (!open_ended).then_some(sending.max_tokens),
        reasoning: (effort.is_some() || summary.is_some()).then_some(Reasoning { effort, summary }),
        include: (thinks && !searches).then_some(["reasoning.encrypted_content"]),
        prompt_cache_key: cache_key(preamble),
        instructions: &preamble.system,
        tools: tools.collect(),
        search: searches.then(|| OneSearch {
            tools: json!([{ "type": "web_search" }]),
            tool_choice: "required",
            max_tool_calls: 1,
            include: ["web_search_call.action.sources"],
        }),
        input: items(turns, sending.name),
    })
}

/// Sends agents that begin alike to the same cache, whatever their schemas.
fn cache_key(preamble: &Preamble) -> Digest {
    let names = preamble.tools.iter().map(|tool| tool.name.as_str()).filter(|name| *name != STRUCTURED_OUTPUT);
    Digest::of(names.chain([preamble.system.as_str()]).collect::<String>())
}

fn items<'a>(turns: &'a [Turn], model: &str) -> Vec<Item<'a>> {
    let (mut items, mut ids) = (Vec::new(), CallIds::default());
    for turn in turns {
        match turn {
            Turn::Preamble(_) => {}
            Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => {
                let content = [Part::InputText { text: not_blank(text) }];
                items.push(Item::Message { role: "user", content, rest: None });
            }
            Turn::ToolResult(result) => {
                let output = match &result.content {
                    Content::Text(_) => Output::Text(result_text(result)),
                    Content::Image { media_type, base64 } => {
                        Output::Image([Part::InputImage { image_url: DataUrl { media_type, base64 } }])
                    }
                };
                items.push(Item::FunctionCallOutput { call_id: ids.of_result(&result.id), output });
            }
            Turn::Reply(reply) => add_reply(&mut items, &mut ids, reply, reply.model == model),
        }
    }
    items
}

fn add_reply<'a>(items: &mut Vec<Item<'a>>, ids: &mut CallIds<'a>, reply: &'a Reply, is_own: bool) {
    let mut rest = None;
    for block in &reply.blocks {
        match block {
            Block::Native(native) => match native.get(NATIVE).filter(|_| is_own) {
                Some(item) if item.get("type").is_some() => items.push(Item::Native(item)),
                of_next => rest = of_next,
            },
            Block::Text(text) if text.is_empty() => {}
            Block::Text(text) => {
                let content = [Part::OutputText { text, annotations: [] }];
                items.push(Item::Message { role: "assistant", content, rest: rest.take() });
            }
            Block::ToolCall(call) => items.push(Item::FunctionCall {
                call_id: ids.of_call(call, is_own),
                name: portable_name(call),
                arguments: Arguments(&call.input),
                rest: rest.take(),
            }),
        }
    }
}
