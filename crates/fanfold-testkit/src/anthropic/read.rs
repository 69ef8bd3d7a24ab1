//! From an HTTP request to what a script and the cache see of it.

use std::collections::HashMap;

use fanfold_core::ToolSpec;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{check, turns};
use crate::{
    Request, ToolOutput,
    billing::{IMAGE_TOKENS, Lifetime, Prompt, tokens},
    request::UserTurn,
    wire::{list, text},
};

/// Both are held to the fields and rules of the later one, which is the stricter.
const VERSIONS: [&str; 2] = ["2023-06-01", "2026-10-21"];
const MAX_BREAKPOINTS: usize = 4;
const MIN_CACHED_TOKENS: u64 = 512;

pub(super) fn read(head: &Parts, mut body: Value) -> Result<(Request, Prompt), String> {
    match head.headers.get("anthropic-version") {
        None => return Err("anthropic-version: header is required".into()),
        Some(version) if !VERSIONS.iter().any(|known| version == known) => {
            return Err(format!("anthropic-version: {version:?} is not a valid version"));
        }
        Some(_) => {}
    }
    if let Some(system) = body.get_mut("system") {
        expand(system);
    }
    if let Some(messages) = body.get_mut("messages") {
        expand_within(messages);
    }
    check::request(&body, head.headers.contains_key("anthropic-beta"))?;

    Ok((conversation(&body), prompt(&mut body)?))
}

/// Turns content given as a string into the blocks that it is short for.
fn expand(content: &mut Value) {
    match content {
        Value::String(text) if text.is_empty() => *content = json!([]),
        Value::String(_) => *content = json!([{ "type": "text", "text": content.take() }]),
        _ => expand_within(content),
    }
}

fn expand_within(items: &mut Value) {
    items.as_array_mut().into_iter().flatten().filter_map(|item| item.get_mut("content")).for_each(expand);
}

fn conversation(body: &Value) -> Request {
    let tool = |tool: &Value| ToolSpec {
        name: text(&tool["name"]).into(),
        description: text(&tool["description"]).into(),
        input_schema: tool["input_schema"].clone(),
    };
    let mut request = Request {
        model: text(&body["model"]).into(),
        system: joined_text(list(&body["system"])),
        tools: list(&body["tools"]).iter().map(tool).collect(),
        max_tokens: body["max_tokens"].as_u64().unwrap_or_default(),
        effort: body["output_config"]["effort"].as_str().map(Into::into),
        ..Request::default()
    };
    let mut tools_called = HashMap::new();
    for (_, role, blocks) in turns(list(&body["messages"])) {
        let of_kind = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        request.thoughts.extend(of_kind("thinking").map(|block| text(&block["thinking"]).into()));
        tools_called.extend(of_kind("tool_use").map(|call| (text(&call["id"]), text(&call["name"]))));
        if role == "user" {
            let results = of_kind("tool_result").map(|result| {
                let content = list(&result["content"]);
                ToolOutput {
                    tool: tools_called[text(&result["tool_use_id"])].into(),
                    text: joined_text(content),
                    images: content
                        .iter()
                        .filter_map(|block| block["source"]["media_type"].as_str())
                        .map(Into::into)
                        .collect(),
                    is_error: result["is_error"] == true,
                }
            });
            request.user_turns.push(UserTurn { text: joined_text(blocks.iter().copied()), results: results.collect() });
        }
    }
    request
}

fn joined_text<'a>(blocks: impl IntoIterator<Item = &'a Value>) -> String {
    blocks.into_iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

/// Takes the breakpoints out of `body` as it goes, since moving one does not change what is cached.
fn prompt(body: &mut Value) -> Result<Prompt, String> {
    let mut prompt = Prompt::new(MIN_CACHED_TOKENS);
    prompt.depend_on(text(&body["model"]));
    push_blocks(&mut prompt, &mut body["tools"]);
    push_blocks(&mut prompt, &mut body["system"]);
    prompt.depend_on([&body["tool_choice"], &body["thinking"], &body["output_config"]]);
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        prompt.depend_on(text(&message["role"]));
        push_blocks(&mut prompt, &mut message["content"]);
    }
    if let Some(lifetime) = take_breakpoint(body) {
        prompt.mark_end(lifetime);
    }

    let breakpoints: Vec<_> = prompt.breakpoints().collect();
    if breakpoints.len() > MAX_BREAKPOINTS {
        let found = breakpoints.len();
        return Err(format!(
            "A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {found}."
        ));
    }
    if breakpoints.windows(2).any(|pair| pair == [Lifetime::FiveMinutes, Lifetime::Hour]) {
        return Err("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.".into());
    }
    Ok(prompt)
}

fn push_blocks(prompt: &mut Prompt, blocks: &mut Value) {
    for block in blocks.as_array_mut().into_iter().flatten() {
        let mut breakpoint = take_breakpoint(block);
        for inner in block.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
            breakpoint = breakpoint.or(take_breakpoint(inner));
        }
        match block["text"].as_str() {
            Some(text) => prompt.push(text, block_tokens(block), breakpoint),
            None => prompt.push(&block.to_string(), block_tokens(block), breakpoint),
        }
    }
}

fn block_tokens(block: &Value) -> u64 {
    match text(&block["type"]) {
        kind @ ("text" | "thinking") => tokens(text(&block[kind])),
        "image" => IMAGE_TOKENS,
        "tool_use" => tokens(text(&block["name"])) + tokens(&block["input"].to_string()),
        "tool_result" => list(&block["content"]).iter().map(block_tokens).sum(),
        _ => tokens(&block.to_string()),
    }
}

fn take_breakpoint(holder: &mut Value) -> Option<Lifetime> {
    let control = holder.as_object_mut()?.shift_remove("cache_control").filter(|control| !control.is_null())?;
    Some(if control["ttl"] == "1h" { Lifetime::Hour } else { Lifetime::FiveMinutes })
}
