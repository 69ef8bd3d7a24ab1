//! A request's body, written straight from the transcript.

use std::borrow::Cow;

use fanfold_core::{Block, Content, Digest, Effort, Reply, Turn};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_options: Option<Explicit>,
    #[serde(skip_serializing_if = "is_blank")]
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(flatten)]
    search: Option<OneSearch>,
    input: Vec<Item<'a>>,
}

/// As a request's option, it caches nothing but what is marked. On a part, it is the mark.
#[derive(Serialize)]
#[serde(tag = "mode", rename = "explicit")]
struct Explicit {}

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
        content: Vec<Part<'a>>,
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
    InputText {
        text: &'a str,
    },
    #[serde(rename = "input_text")]
    Marked {
        text: &'a str,
        prompt_cache_breakpoint: Explicit,
    },
    InputImage {
        image_url: DataUrl<'a>,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Image([Part<'a>; 1]),
}

pub fn body(sending: &Sending<'_>, summaries: bool) -> Vec<u8> {
    let Request { preamble, turns } = sending.request;
    let Manner { effort, thinks, cache_marks, open_ended, searches, .. } = sending.manner;
    let tools = preamble.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.input_schema,
        strict: false,
    });
    let mut input = items(turns, sending.name);
    if cache_marks {
        mark_shared(&mut input, sending);
    }
    let summary = (thinks && summaries).then_some("auto");
    to_json(&Body {
        model: sending.model,
        stream: true,
        store: false,
        max_output_tokens: (!open_ended).then_some(sending.max_tokens),
        reasoning: (effort.is_some() || summary.is_some()).then_some(Reasoning { effort, summary }),
        include: (thinks && !searches).then_some(["reasoning.encrypted_content"]),
        prompt_cache_key: cache_key(sending),
        prompt_cache_options: (cache_marks && !sending.request.goes_on()).then_some(Explicit {}),
        instructions: if cache_marks { "" } else { &preamble.system },
        tools: tools.collect(),
        search: searches.then(|| OneSearch {
            tools: json!([{ "type": "web_search" }]),
            tool_choice: "required",
            max_tool_calls: 1,
            include: ["web_search_call.action.sources"],
        }),
        input,
    })
}

/// Sends agents that begin alike to the same cache, whatever their schemas.
fn cache_key(sending: &Sending<'_>) -> Digest {
    let preamble = sending.request.preamble;
    let names = preamble.tools.iter().map(|tool| tool.name.as_str()).filter(|name| *name != STRUCTURED_OUTPUT);
    Digest::of(names.chain([preamble.system.as_str()]).chain(sending.brief()).collect::<String>())
}

/// Marks what other agents send too. Only a message can have a mark, so the system prompt becomes one.
fn mark_shared<'a>(input: &mut Vec<Item<'a>>, sending: &Sending<'a>) {
    let marked = |text| Part::Marked { text, prompt_cache_breakpoint: Explicit {} };
    if let Some(brief) = sending.brief()
        && let Some(Item::Message { content, .. }) = input.first_mut()
        && let [Part::InputText { text }] = content[..]
        && let Some(rest) = text.strip_prefix(brief)
    {
        *content = vec![marked(brief), Part::InputText { text: rest }];
    }
    let system = &sending.request.preamble.system;
    if !is_blank(system) {
        input.insert(0, Item::Message { role: "developer", content: vec![marked(system)], rest: None });
    }
}

fn items<'a>(turns: &'a [Turn], model: &str) -> Vec<Item<'a>> {
    let (mut items, mut ids) = (Vec::new(), CallIds::default());
    for turn in turns {
        match turn {
            Turn::Preamble(_) => {}
            Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => {
                let content = vec![Part::InputText { text: not_blank(text) }];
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
                let content = vec![Part::OutputText { text, annotations: [] }];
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
