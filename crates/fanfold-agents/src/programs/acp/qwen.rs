//! What Qwen Code does beyond the protocol. None of it touches another agent.

use std::time::Duration;

use agent_client_protocol::{UntypedMessage, v1::schema::ToolCallUpdate};
use fanfold_core::Denial;
use serde_json::{Map, Value};

use super::link::Message;
use crate::programs::wire::{count, text};

pub const VARIABLES: &[(&str, &str)] = &[
    // It would begin the task before it had the lent tools.
    ("QWEN_CODE_LEGACY_MCP_BLOCKING", "1"),
    // A prompt that it scheduled would run in the user's next session, outside the sandbox.
    ("QWEN_CODE_DISABLE_CRON", "1"),
];

/// It would pay for more requests, which it does not report, to leave memories of the task for the user's own sessions.
pub fn session_options() -> Map<String, Value> {
    Map::from_iter([("automaticMemory".into(), "off".into())])
}

/// It asks about this tool as it does about a lent one, under no kind.
pub fn objection(call: &ToolCallUpdate) -> Option<Denial> {
    let tool = call.meta.as_ref()?.get("toolName").filter(|name| *name == "send_message")?;
    Some(Denial { tool: text(tool), reason: "other sessions are outside the sandbox".into(), needs: None })
}

/// The protocol has no word for a retry, which could not otherwise be told from a stall.
pub fn retrying(UntypedMessage { method, params, .. }: &UntypedMessage) -> Option<Message> {
    (method == "qwen/notify/session/retry-status" && params["active"] == true).then(|| Message::Retrying {
        reason: text(&params["errorMessage"]),
        wait: Duration::from_millis(count(&params["delayMs"])),
    })
}
