//! Transcripts as the page shows them: each tool call beside its result, and edits as diffs.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use fanfold_core::{Block, CallId, CallState, Content, Digest, ToolCall, Turn};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::ui::shown;

/// Past this, a diff is still right, but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default, Serialize)]
pub struct Transcripts {
    calls: BTreeMap<CallId, Vec<Entry>>,
    /// System prompts, which thousands of calls may share.
    systems: BTreeMap<Digest, String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Entry {
    System { digest: Digest, tools: Vec<String> },
    Task { text: String },
    Note { text: String },
    Summary { text: String },
    Thinking { text: String },
    Reply { text: String },
    Tool { headline: String, input: String, diff: Option<Vec<Line>>, output: Option<Content>, failed: bool },
    Result { text: String },
}

#[derive(Serialize)]
struct Line {
    sign: String,
    /// Its text in pieces, each with whether it is what changed within the line.
    parts: Vec<(bool, String)>,
}

impl Transcripts {
    pub fn add(&mut self, call: &CallState, turns: Vec<Turn>, value: Option<&Value>) {
        let mut entries =
            Vec::from_iter(call.asked.question.as_ref().map(|asked| Entry::Task { text: asked.text.clone() }));
        let mut unanswered = HashMap::new();
        for turn in turns {
            match turn {
                Turn::Preamble(preamble) => {
                    let digest = Digest::of(&preamble.system);
                    self.systems.entry(digest).or_insert_with(|| preamble.system.clone());
                    let tools = preamble.tools.iter().map(|tool| tool.name.clone()).collect();
                    entries.push(Entry::System { digest, tools });
                }
                Turn::Task(text) => entries.push(Entry::Task { text }),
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
        if let Some(text) = value.map(shown) {
            entries.pop_if(|last| matches!(last, Entry::Reply { text: said } if *said == text));
            entries.push(Entry::Result { text });
        }
        self.calls.insert(call.id(), entries);
    }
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

fn diff(call: &ToolCall) -> Option<Vec<Line>> {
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
        .map(|change| Line { sign: change.tag().to_string(), parts: change.values().iter().map(part).collect() });
    Some(lines.collect())
}
