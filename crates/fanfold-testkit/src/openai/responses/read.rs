//! From a request's body to what a script and the cache see of it, refusing what the real API refuses.

use fanfold_core::ToolSpec;
use serde_json::Value;

use super::{offered, unseal};
use crate::{
    Request,
    billing::Prompt,
    openai::{effort, max_tokens, schemas, transcript::Transcript, unless_null},
    rules::{Checked, ensure, fields, one_of, optional_list, string},
    wire::{list, text},
};

/// `client_metadata` is not in the SDK, but the vendor's own `codex` sends it.
const OPTIONAL_FIELDS: &str = "background client_metadata context_management include instructions max_output_tokens \
                               max_tool_calls metadata moderation parallel_tool_calls previous_response_id \
                               prompt_cache_key prompt_cache_options prompt_cache_retention reasoning \
                               safety_identifier service_tier store stream stream_options temperature text tool_choice \
                               tools top_logprobs top_p truncation user";
const MIN_OUTPUT_TOKENS: u64 = 16;
const INPUT_PARTS: &[&str] = &["input_text", "input_image"];

pub(super) fn read(body: &Value) -> Result<(Request, Prompt), String> {
    fields("", body, "model input", OPTIONAL_FIELDS)?;
    ensure(body["previous_response_id"].is_null(), "previous_response_id", "Previous response not found.")?;
    ensure(text(&body["prompt_cache_key"]).len() <= 64, "prompt_cache_key", "Expected at most 64 characters.")?;
    unless_null(&body["reasoning"], |it| fields("reasoning", it, "", "context effort generate_summary mode summary"))?;
    unless_null(&body["text"], |it| fields("text", it, "", "format verbosity"))?;
    let model = string("model", &body["model"])?;
    let tools = offered(body).into_iter().enumerate().map(|(index, (_, it))| tool(&format!("tools[{index}]"), it));
    let request = Request {
        model: model.into(),
        tools: tools.collect::<Result<_, _>>()?,
        answer_schema: schemas::answer_format("text.format", &body["text"]["format"])?,
        max_tokens: max_tokens(body, "max_output_tokens", MIN_OUTPUT_TOKENS)?,
        compacts: list(&body["input"]).last().is_some_and(|last| last["type"] == "compaction_trigger"),
        effort: effort("reasoning.effort", &body["reasoning"]["effort"])?,
        ..Request::default()
    };

    let mut transcript = Transcript::new(request, body);
    transcript.message("instructions", "system", &body["instructions"], &[])?;
    if body["input"].is_string() {
        transcript.message("input", "user", &body["input"], &[])?;
        return transcript.finish();
    }
    let items = optional_list("input", &body["input"])?;
    ensure(!items.is_empty(), "input", "One of \"input\" or \"previous_response_id\" must be provided.")?;
    for (index, content) in items.iter().enumerate() {
        let path = format!("input[{index}]");
        match text(&content["type"]) {
            "reasoning" => transcript.thought(thought(&path, content, items.get(index + 1), model)?),
            _ => item(&mut transcript, &path, content)?,
        }
    }
    transcript.finish()
}

/// A tool that the vendor runs goes by its type, and neither it nor a free-form one has a schema.
fn tool(path: &str, tool: &Value) -> Result<ToolSpec, String> {
    let kind = string(&format!("{path}.type"), &tool["type"])?;
    if kind == "function" {
        fields(path, tool, "type name", "allowed_callers defer_loading description output_schema parameters strict")?;
        return schemas::function(path, tool);
    }
    let (name, description) = (tool["name"].as_str().unwrap_or(kind), text(&tool["description"]));
    Ok(ToolSpec { name: name.into(), description: description.into(), input_schema: Value::Null })
}

fn item<'a>(transcript: &mut Transcript<'a>, path: &str, item: &'a Value) -> Checked {
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            item_fields(path, item, "role content", "phase type")?;
            id(path, item, "msg")?;
            one_of(&format!("{path}.role"), &item["role"], &["system", "developer", "user", "assistant"])?;
            let kinds = if item["role"] == "assistant" { &["output_text", "refusal"] } else { INPUT_PARTS };
            transcript.message(path, text(&item["role"]), &item["content"], kinds)
        }
        kind @ ("function_call" | "custom_tool_call") => {
            let (prefix, field) = if kind == "function_call" { ("fc", "arguments") } else { ("ctc", "input") };
            item_fields(path, item, &format!("type call_id name {field}"), "caller namespace")?;
            id(path, item, prefix)?;
            transcript.call(path, &item["call_id"], &item["name"], &item[field])
        }
        "function_call_output" | "custom_tool_call_output" => {
            item_fields(path, item, "type call_id output", "caller name namespace")?;
            transcript.result(path, &item["call_id"], &item["output"], INPUT_PARTS)
        }
        "compaction" => transcript.message(path, "developer", &item["encrypted_content"], &[]),
        "additional_tools" | "compaction_trigger" | "web_search_call" => Ok(()),
        "item_reference" => Err(not_stored(item)),
        kind => Err(format!("{path}.type: Invalid value: '{kind}'.")),
    }
}

fn thought(path: &str, item: &Value, next: Option<&Value>, model: &str) -> Result<String, String> {
    item_fields(path, item, "type summary", "content encrypted_content")?;
    id(path, item, "rs")?;
    let id = text(&item["id"]);
    let sealed = item["encrypted_content"].as_str().ok_or_else(|| not_stored(item))?;
    let thought =
        unseal(model, sealed).ok_or_else(|| format!("The encrypted content for item {id} could not be verified."))?;
    let by_the_model = |next: &Value| {
        next["role"] == "assistant" || next["type"] == "reasoning" || text(&next["type"]).ends_with("_call")
    };
    if !next.is_some_and(by_the_model) {
        return Err(format!("Item '{id}' of type 'reasoning' was provided without its required following item."));
    }
    Ok(thought.into())
}

/// The long name is not in the SDK, but the vendor's own `codex` sends it.
fn item_fields(path: &str, item: &Value, required: &str, optional: &str) -> Checked {
    fields(path, item, required, &format!("{optional} id status internal_chat_message_metadata_passthrough"))
}

fn id(path: &str, item: &Value, prefix: &str) -> Checked {
    let fits = item["id"].as_str().is_none_or(|id| id.starts_with(prefix));
    ensure(fits, &format!("{path}.id"), &format!("Expected an ID that begins with '{prefix}'."))
}

fn not_stored(item: &Value) -> String {
    format!("Item with id '{}' not found. Items are not persisted when `store` is set to false.", text(&item["id"]))
}
