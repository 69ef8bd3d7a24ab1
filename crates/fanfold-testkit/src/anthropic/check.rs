//! What the real API refuses. Each error is the message of its 400.

use std::collections::HashSet;

use serde_json::Value;

use super::turns;
use crate::{
    rules::{self, Checked, ensure, is_name, one_of, optional_list, output_limit, string},
    wire::{signature, text},
};

const OPTIONAL_FIELDS: &str = "cache_control container diagnostics inference_geo metadata output_config service_tier \
                               speed stop_sequences stream system thinking tool_choice tools";
const OPTIONAL_TOOL_FIELDS: &str =
    "allowed_callers cache_control defer_loading description eager_input_streaming input_examples strict type";

/// What a request may add if it asks for any beta, as `claude` does.
const BETA_FIELDS: &str = "context_management";

/// Expects content that was a bare string to have been made a text block.
pub(super) fn request(body: &Value, beta: bool) -> Checked {
    let optional = if beta { &format!("{OPTIONAL_FIELDS} {BETA_FIELDS}") } else { OPTIONAL_FIELDS };
    fields("", body, "model max_tokens messages", optional)?;
    string("model", &body["model"])?;
    settings(body)?;
    tools(optional_list("tools", &body["tools"])?)?;
    for (index, system) in optional_list("system", &body["system"])?.iter().enumerate() {
        block(&format!("system.{index}"), system, &["text"], "")?;
    }
    let messages = optional_list("messages", &body["messages"])?;
    for (index, content) in messages.iter().enumerate() {
        message(&format!("messages.{index}"), content, text(&body["model"]))?;
    }
    match messages.last() {
        None => Err("messages: at least one message is required".into()),
        Some(last) if last["role"] == "assistant" => Err("This model does not support assistant message prefill. \
                                                          The conversation must end with a user message."
            .into()),
        Some(_) => pairing(messages),
    }
}

fn settings(body: &Value) -> Checked {
    output_limit("max_tokens", &body["max_tokens"], 0)?;
    if let Some(choice) = body.get("tool_choice") {
        let forced = choice["type"] == "tool" || choice["type"] == "any";
        ensure(!forced, "tool_choice", "type \"tool\" and \"any\" are not supported for this model.")?;
        fields("tool_choice", choice, "type", "disable_parallel_tool_use")?;
        one_of("tool_choice.type", &choice["type"], &["auto", "none"])?;
    }
    if let Some(thinking) = body.get("thinking") {
        fields("thinking", thinking, "type", "budget_tokens display")?;
        one_of("thinking.type", &thinking["type"], &["adaptive", "between_tools", "disabled", "enabled"])?;
        let budgeted = thinking.get("budget_tokens").is_some();
        ensure(budgeted == (thinking["type"] == "enabled"), "thinking.budget_tokens", "goes with type \"enabled\"")?;
    }
    if let Some(output) = body.get("output_config") {
        fields("output_config", output, "", "effort format")?;
        if !output["effort"].is_null() {
            one_of("output_config.effort", &output["effort"], &["low", "medium", "high", "xhigh", "max"])?;
        }
    }
    Ok(())
}

fn tools(tools: &[Value]) -> Checked {
    let mut names = HashSet::new();
    for (index, tool) in tools.iter().enumerate() {
        if tool["type"] == "web_search_20250305" {
            let path = format!("tools.{index}.web_search_20250305");
            fields(&path, tool, "type name", "allowed_domains blocked_domains cache_control max_uses user_location")?;
            one_of(&format!("{path}.name"), &tool["name"], &["web_search"])?;
            continue;
        }
        let path = format!("tools.{index}.custom");
        fields(&path, tool, "name input_schema", OPTIONAL_TOOL_FIELDS)?;
        let name = text(&tool["name"]);
        let rule = "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'";
        ensure(is_name(name, "_-", 128), &format!("{path}.name"), rule)?;
        ensure(names.insert(name), "tools", "Tool names must be unique.")?;

        let (path, schema) = (format!("{path}.input_schema"), &tool["input_schema"]);
        one_of(&format!("{path}.type"), &schema["type"], &["object"])?;
        let plain = ["oneOf", "allOf", "anyOf"].iter().all(|keyword| schema.get(keyword).is_none());
        ensure(plain, &path, "input_schema does not support oneOf, allOf, or anyOf at the top level")?;
        let mut keys = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let rule = "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'";
        ensure(keys.all(|key| is_name(key, "_.-", 64)), &format!("{path}.properties"), rule)?;
    }
    Ok(())
}

fn message(path: &str, message: &Value, model: &str) -> Checked {
    fields(path, message, "role content", if message["role"] == "system" { "output_config" } else { "" })?;
    one_of(&format!("{path}.role"), &message["role"], &["user", "assistant", "system"])?;
    let kinds: &[&str] = match text(&message["role"]) {
        "user" => &["text", "image", "tool_result"],
        "assistant" => &["text", "thinking", "tool_use"],
        _ => &["text"],
    };
    let content = optional_list(&format!("{path}.content"), &message["content"])?;
    let rule = "all messages must have non-empty content except for the optional final assistant message";
    ensure(!content.is_empty(), path, rule)?;
    for (index, content) in content.iter().enumerate() {
        block(&format!("{path}.content.{index}"), content, kinds, model)?;
    }
    let ends_in_thinking = content.last().is_some_and(|last| last["type"] == "thinking");
    ensure(!ends_in_thinking, path, "The final block in an assistant message cannot be `thinking`.")
}

fn block(path: &str, block: &Value, kinds: &[&str], model: &str) -> Checked {
    one_of(&format!("{path}.type"), &block["type"], kinds)?;
    match text(&block["type"]) {
        "text" => {
            fields(path, block, "type text", "cache_control citations")?;
            let text = string(&format!("{path}.text"), &block["text"])?;
            ensure(!text.is_empty(), path, "text content blocks must be non-empty")?;
            ensure(!text.trim().is_empty(), path, "text content blocks must contain non-whitespace text")
        }
        "thinking" => {
            fields(path, block, "type thinking signature", "")?;
            let signed = block["signature"] == signature(model, text(&block["thinking"]));
            ensure(signed, path, "Invalid `signature` in `thinking` block")
        }
        "tool_use" => {
            fields(path, block, "type id name input", "cache_control caller toolset_name")?;
            let rule = "String should match pattern '^[a-zA-Z0-9_-]+$'";
            ensure(is_name(text(&block["id"]), "_-", usize::MAX), &format!("{path}.tool_use.id"), rule)?;
            ensure(block["input"].is_object(), &format!("{path}.tool_use.input"), "Input should be a valid dictionary")
        }
        "tool_result" => {
            fields(path, block, "type tool_use_id", "cache_control content is_error status toolset_name")?;
            let content = optional_list(&format!("{path}.content"), &block["content"])?;
            let explained = block["is_error"] != true || !content.is_empty();
            ensure(explained, path, "content cannot be empty if `is_error` is true")?;
            content.iter().enumerate().try_for_each(|(index, inner)| {
                self::block(&format!("{path}.content.{index}"), inner, &["text", "image"], model)
            })
        }
        _ => {
            fields(path, block, "type source", "cache_control transformations")?;
            let (path, source) = (format!("{path}.source"), &block["source"]);
            fields(&path, source, "type media_type data", "")?;
            let media_types = ["image/jpeg", "image/png", "image/gif", "image/webp"];
            one_of(&format!("{path}.media_type"), &source["media_type"], &media_types)
        }
    }
}

/// Each call has one result, at the head of the next turn, and each result has a call.
fn pairing(messages: &[Value]) -> Checked {
    let mut seen = HashSet::new();
    let mut unanswered: Vec<&str> = Vec::new();
    let mut asked_at = 0;
    for (index, role, blocks) in turns(messages) {
        let path = format!("messages.{index}");
        if role == "assistant" {
            let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
            (unanswered, asked_at) = (calls.map(|call| text(&call["id"])).collect(), index);
            ensure(unanswered.iter().all(|id| seen.insert(*id)), &path, "`tool_use` ids must be unique")?;
            continue;
        }
        let leading = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        for (position, result) in blocks.iter().enumerate().filter(|(_, block)| block["type"] == "tool_result") {
            let id = text(&result["tool_use_id"]);
            let Some(call) = unanswered.iter().position(|asked| *asked == id) else {
                return Err(format!(
                    "{path}.content.{position}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each \
                     `tool_result` block must have a corresponding `tool_use` block in the previous message."
                ));
            };
            if position < leading {
                unanswered.remove(call);
            }
        }
        if !unanswered.is_empty() {
            return Err(format!(
                "messages.{asked_at}: `tool_use` ids were found without `tool_result` blocks immediately after: {}. \
                 Each `tool_use` block must have a corresponding `tool_result` block in the next message.",
                unanswered.join(", ")
            ));
        }
    }
    Ok(())
}

/// Also checks the breakpoint that most objects may carry.
fn fields(path: &str, value: &Value, required: &str, optional: &str) -> Checked {
    rules::fields(path, value, required, optional)?;
    let Some(control) = value.get("cache_control").filter(|control| !control.is_null()) else { return Ok(()) };
    let path = rules::within(path, "cache_control");
    rules::fields(&path, control, "type", "ttl")?;
    one_of(&format!("{path}.type"), &control["type"], &["ephemeral"])?;
    control.get("ttl").map_or(Ok(()), |ttl| one_of(&format!("{path}.ttl"), ttl, &["5m", "1h"]))
}
