//! Lending tools by the Model Context Protocol: the few messages that it takes, whatever carries them.

use fanfold_core::{Content, ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::wire::text;

pub const SERVER: &str = "fanfold";
const NO_SUCH_METHOD: i32 = -32601;
/// Above any tool's own limit. Claude Code would put a longer result in a file that agents cannot read.
const LONGEST_RESULT: u32 = 400_000;

/// The call that `message` makes, under `id`.
pub fn call(message: &Value, id: String) -> Option<ToolCall> {
    let params = (message["method"] == "tools/call").then(|| &message["params"])?;
    let input = params.get("arguments").filter(|input| input.is_object()).cloned().unwrap_or_else(|| json!({}));
    Some(ToolCall { id, name: text(&params["name"]), input, garbled: false })
}

/// Answers any message but a call.
pub fn response(message: &Value, tools: &[ToolSpec]) -> Value {
    let id = message.get("id").cloned().unwrap_or(0.into());
    let result = match message["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": message["params"]["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
        }),
        Some("tools/list") => json!({ "tools": tools.iter().map(listing).collect::<Vec<_>>() }),
        Some("ping") => json!({}),
        _ if message.get("id").is_none() => json!({}),
        _ => {
            return json!({ "jsonrpc": "2.0", "id": id, "error": { "code": NO_SUCH_METHOD, "message": "no such method" } });
        }
    };
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn listing(tool: &ToolSpec) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        "_meta": { "anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": LONGEST_RESULT },
    })
}

/// Answers the call that came under `id`.
pub fn result(id: &Value, result: ToolResult, note: &str) -> Value {
    let mut content = vec![match result.content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Image { media_type, base64 } => json!({ "type": "image", "mimeType": media_type, "data": base64 }),
    }];
    content.extend((!note.is_empty()).then(|| json!({ "type": "text", "text": note })));
    json!({ "jsonrpc": "2.0", "id": id, "result": { "content": content, "isError": result.is_error } })
}
