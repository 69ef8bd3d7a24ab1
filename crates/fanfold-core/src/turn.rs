//! An agent's transcript, in a form that no provider owns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Usage, excerpt, is_default};

/// One entry of a transcript. An agent continues from these alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    /// What the model is given ahead of the conversation, from here on. The journal stores equal ones once.
    Preamble(Arc<Preamble>),
    /// The script's prompt.
    Task(String),
    /// Words from fanfold to the model, such as a warning or what changed before a resume.
    Note(String),
    Reply(Reply),
    ToolResult(ToolResult),
    /// Stands in for everything between the task and this turn.
    Summary(String),
}

impl Turn {
    /// The note of a step whose command can reach the outside. It is known again by its exact words.
    pub const BEGUN_UNCONFINED: &str = "Begun, and able to reach the outside.";

    /// Whether a step with this transcript was cut off when it may have had effects that cannot be repeated safely.
    pub fn leave_doubt(turns: &[Self]) -> bool {
        matches!(turns.last(), Some(Self::Note(note)) if note == Self::BEGUN_UNCONFINED)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preamble {
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/model`, as requested.
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: StopReason,
    /// Tells how full the context was, which a continued agent could not otherwise know.
    pub usage: Usage,
}

impl Reply {
    pub fn text(&self) -> String {
        self.blocks
            .iter()
            .filter_map(|block| if let Block::Text(text) = block { Some(&**text) } else { None })
            .collect()
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| if let Block::ToolCall(call) = block { Some(call) } else { None })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text(String),
    ToolCall(ToolCall),
    /// A provider's own block, such as signed thinking. It goes back unchanged, and only to the model that made it.
    Native(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
    /// The arguments were cut off or were not JSON. `input` is then empty, and the tool must not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub garbled: bool,
}

impl ToolCall {
    /// The tool and what it is aimed at, in one short line.
    pub fn headline(&self) -> String {
        let subject = ["command", "pattern", "file_path", "url", "query", "skill", "name"]
            .iter()
            .find_map(|field| self.input[field].as_str());
        subject.map_or_else(|| self.name.clone(), |subject| format!("{} {}", self.name, excerpt(subject, 80)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Done,
    ToolUse,
    OutputLimit,
    ContextFull,
    Refusal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub id: String,
    pub content: Content,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Content {
    Text(String),
    Image { media_type: String, base64: String },
}
