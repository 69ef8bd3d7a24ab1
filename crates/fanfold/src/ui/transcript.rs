//! One call: what it was told, and all that it did.

use fanfold_core::{Block, CallState, CallStatus, Content, Turn};
use serde_json::json;

use super::{Paint, Ui, clean, clean_line, format, text::hanging};
use crate::error::Result;

pub fn transcript_json(call: &CallState, turns: &[Turn]) -> serde_json::Value {
    let (status, failure) = match &call.status {
        CallStatus::Succeeded => ("succeeded", None),
        CallStatus::Failed { failure, .. } => ("failed", Some(failure)),
        _ => ("unfinished", None),
    };
    json!({
        "call": call.id(),
        "label": call.title(),
        "phase": call.asked.phase,
        "status": status,
        "failure": failure,
        "model": call.model,
        "attempts": call.attempts,
        "usage": call.usage,
        "costUsd": call.cost,
        "denials": call.denials,
        "turns": turns,
    })
}

impl Ui {
    pub fn transcript(&self, call: &CallState, turns: &[Turn], as_json: bool) -> Result<()> {
        let failure = if let CallStatus::Failed { failure, .. } = &call.status { Some(failure) } else { None };
        if as_json {
            return self.print_json(&transcript_json(call, turns));
        }
        let paint = self.out;
        let facts = [
            format!("{} {}", call.id(), paint.bold(&format::title(call))),
            format::call_status(paint, call),
            clean(call.model.as_deref().unwrap_or("no model")),
            format::usage(&call.usage),
            call.cost.to_string(),
        ];
        let mut sections = vec![facts.join(" · ")];
        sections.extend(turns.iter().flat_map(|turn| describe(paint, turn)));
        sections.extend(failure.map(|failure| section(&paint.bad(&failure.cause.to_string()), &failure.message)));
        self.print(&sections.join("\n\n"))
    }
}

fn describe(paint: Paint, turn: &Turn) -> Vec<String> {
    match turn {
        Turn::Preamble(preamble) => {
            let tools: Vec<_> = preamble.tools.iter().map(|tool| tool.name.as_str()).collect();
            let tools = if tools.is_empty() { "none".into() } else { tools.join(", ") };
            vec![paint.dim(&format!("Tools: {}. --json has the system prompt.", clean(&tools)))]
        }
        Turn::Task(text) => vec![section(&paint.bold("Task"), text)],
        Turn::Note(text) => vec![section(&paint.warn("Note"), text)],
        Turn::Summary(text) => vec![section(&paint.warn("Summary of the turns above"), text)],
        Turn::Reply(reply) => reply.blocks.iter().filter_map(|block| describe_block(paint, block)).collect(),
        Turn::ToolResult(result) => {
            let heading = if result.is_error { paint.bad("Error") } else { paint.dim("Result") };
            vec![match &result.content {
                Content::Text(text) => section(&heading, text),
                Content::Image { media_type, .. } => section(&heading, &format!("an image ({media_type})")),
            }]
        }
    }
}

fn describe_block(paint: Paint, block: &Block) -> Option<String> {
    match block {
        Block::Text(text) => Some(section(&paint.good("Agent"), text)),
        Block::ToolCall(call) => {
            Some(section(&paint.active(&clean_line(&call.name, 80)), &format!("{:#}", call.input)))
        }
        Block::Native(block) => {
            let thinking = block["thinking"].as_str().filter(|text| !text.is_empty())?;
            Some(section(&paint.dim("Thinking"), thinking))
        }
    }
}

fn section(heading: &str, body: &str) -> String {
    format!("{heading}\n  {}", hanging(body, 2))
}
