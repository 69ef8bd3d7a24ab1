//! A transcript and its tools, in Codex's terms.

use fanfold_core::{Block, Content, ToolCall, ToolResult, ToolSpec, Turn};
use fanfold_models::STRUCTURED_OUTPUT;
use serde_json::{Value, json};

use crate::programs::wire::{list, text};

/// Codex's own function, which goes with its JavaScript tool.
const WAIT: &str = "wait";

pub fn tool(tool: &ToolSpec) -> Value {
    let mut description = tool.description.clone();
    // Codex drops or rewrites the keywords that it does not know.
    if tool.name == STRUCTURED_OUTPUT {
        description += &format!(" The arguments must fit this JSON Schema: {}", tool.input_schema);
    }
    json!({ "type": "function", "name": tool.name, "description": description, "inputSchema": tool.input_schema })
}

/// `turns` as items of the Responses API. Reasoning goes back only to the `model` that made it.
pub fn history(turns: &[Turn], model: &str) -> Vec<Value> {
    let mut items = Vec::new();
    for turn in turns {
        match turn {
            Turn::Preamble(_) => {}
            Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => {
                items.push(message("user", "input_text", text))
            }
            Turn::Reply(reply) => items.extend(reply.blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(message("assistant", "output_text", text)),
                Block::Native(item) => (reply.model == model).then(|| item.clone()),
                Block::ToolCall(ToolCall { id, name, input, .. }) => Some(
                    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() }),
                ),
            })),
            Turn::ToolResult(ToolResult { id, content, .. }) => {
                let output = match content {
                    Content::Text(text) => json!(text),
                    Content::Image { media_type, base64 } => {
                        json!([{ "type": "input_image", "image_url": data_url(media_type, base64) }])
                    }
                };
                items.push(json!({ "type": "function_call_output", "call_id": id, "output": output }));
            }
        }
    }
    items
}

fn message(role: &str, kind: &str, text: &str) -> Value {
    json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] })
}

fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

pub fn result(result: ToolResult, note: &str) -> Value {
    let mut items = vec![match result.content {
        Content::Text(text) => json!({ "type": "inputText", "text": text }),
        Content::Image { media_type, base64 } => {
            json!({ "type": "inputImage", "imageUrl": data_url(&media_type, &base64) })
        }
    }];
    items.extend((!note.is_empty()).then(|| json!({ "type": "inputText", "text": note })));
    json!({ "contentItems": items, "success": !result.is_error })
}

/// Whether Codex answers this item itself, and then asks the model again.
pub fn is_own_call(item: &Value) -> bool {
    item["type"] == "custom_tool_call" || item["type"] == "function_call" && item["name"] == WAIT
}

/// What the transcript keeps of an item that the model made.
pub fn block(item: &Value) -> Option<Block> {
    match item["type"].as_str()? {
        "message" if item["role"] == "assistant" => {
            Some(Block::Text(list(&item["content"]).iter().filter_map(|part| part["text"].as_str()).collect()))
        }
        "reasoning" if item["encrypted_content"].is_string() => Some(Block::Native(item.clone())),
        "function_call" if !is_own_call(item) => {
            let input = serde_json::from_str(item["arguments"].as_str()?).ok().filter(Value::is_object);
            let (id, name, garbled) = (text(&item["call_id"]), text(&item["name"]), input.is_none());
            Some(Block::ToolCall(ToolCall { id, name, garbled, input: input.unwrap_or_else(|| json!({})) }))
        }
        _ => None,
    }
}
