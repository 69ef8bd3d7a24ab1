//! A transcript as the views show it: each tool call beside its result, and edits as diffs.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fanfold_core::{Block, CallState, CallStatus, Content, Digest, Preamble, ToolCall, Turn};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::ui::shown;

/// Past this, a diff is still right, but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Entry {
    System {
        digest: Digest,
        tools: Vec<String>,
        /// Thousands of calls may share it, so a page is given it once.
        #[serde(skip)]
        preamble: Arc<Preamble>,
    },
    Task {
        text: String,
    },
    Note {
        text: String,
    },
    Summary {
        text: String,
    },
    Thinking {
        text: String,
    },
    Reply {
        text: String,
    },
    Tool {
        headline: String,
        input: String,
        diff: Option<Vec<DiffLine>>,
        output: Option<Content>,
        failed: bool,
    },
    Result {
        text: String,
    },
}

#[derive(Serialize)]
pub struct DiffLine {
    pub sign: String,
    /// Its text in pieces, each with whether it is what changed within the line.
    pub parts: Vec<(bool, String)>,
}

/// `value` is the last that the call gave.
pub fn entries(call: &CallState, turns: Vec<Turn>, value: Option<&Value>) -> Vec<Entry> {
    let mut entries =
        Vec::from_iter(call.asked.question.as_ref().map(|asked| Entry::Task { text: asked.text.clone() }));
    let mut unanswered = HashMap::new();
    for turn in turns {
        match turn {
            Turn::Preamble(preamble) => {
                let tools = preamble.tools.iter().map(|tool| tool.name.clone()).collect();
                entries.push(Entry::System { digest: Digest::of(&preamble.system), tools, preamble });
            }
            Turn::Task(text) => entries.push(Entry::Task { text }),
            // A step's notes are marks for a resume to read.
            Turn::Note(_) if call.asked.step => {}
            Turn::Note(text) => entries.push(Entry::Note { text }),
            Turn::Summary(text) => entries.push(Entry::Summary { text }),
            Turn::Reply(reply) => {
                for block in reply.blocks {
                    if let Block::ToolCall(call) = &block {
                        unanswered.insert(call.id.clone(), entries.len());
                    }
                    entries.extend(entry(block));
                }
            }
            Turn::ToolResult(result) => {
                let asked = unanswered.remove(&result.id).map(|place| &mut entries[place]);
                if let Some(Entry::Tool { output, failed, .. }) = asked {
                    (*output, *failed) = (Some(result.content), result.is_error);
                }
            }
        }
    }
    if let Some(text) = value.filter(|_| call.status == CallStatus::Succeeded).map(shown) {
        entries.pop_if(|last| matches!(last, Entry::Reply { text: said } if *said == text));
        entries.push(Entry::Result { text });
    }
    entries
}

fn entry(block: Block) -> Option<Entry> {
    match block {
        Block::Text(text) => Some(Entry::Reply { text }),
        Block::ToolCall(call) => Some(Entry::Tool {
            headline: call.headline(),
            input: format!("{:#}", call.input),
            diff: diff(&call),
            output: None,
            failed: false,
        }),
        Block::Native(block) => {
            let text = block["thinking"].as_str().filter(|text| !text.is_empty())?;
            Some(Entry::Thinking { text: text.into() })
        }
    }
}

fn diff(call: &ToolCall) -> Option<Vec<DiffLine>> {
    let (old, new) = match call.name.as_str() {
        "Edit" => (call.input["old_string"].as_str()?, call.input["new_string"].as_str()?),
        "Write" => ("", call.input["content"].as_str()?),
        _ => return None,
    };
    // An edit's text seldom ends its line, and a last line with no end would never match the same line with one.
    let ended = |text: &str| if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") };
    let (old, new, deadline) = (ended(old), ended(new), Instant::now() + DIFF_PATIENCE);
    let diff = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
    let changes = diff.ops().iter().flat_map(|op| diff.iter_inline_changes_deadline(op, Some(deadline)));
    let part = |&(changed, text): &(bool, &str)| (changed, text.trim_end_matches(['\r', '\n']).to_owned());
    let lines = changes
        .map(|change| DiffLine { sign: change.tag().to_string(), parts: change.values().iter().map(part).collect() });
    Some(lines.collect())
}
