//! A transcript as one message, for a program that was not there for all of it.

use fanfold_core::{Block, Content, Reply, Turn};
use serde_json::json;

use super::session::Brief;

const SESSION: &str = "session";
/// Keep a long transcript from filling a new context. What followed the last reply is never cut.
const ENTRY_BYTES: usize = 2_000;
const RECORD_BYTES: usize = 100_000;
const REMINDER_BYTES: usize = 30_000;

const INTERRUPTED: &str = "You were interrupted. This is your last step and what really came of it, whatever was said \
                           above. Go on from there.";
const REMINDER: &str = "These earlier steps of yours are done, whether or not you see them above.";
const BEGUN: &str = "Work on this task has begun, and this is the record of it. Go on from there, and repeat nothing \
                     that is done.";

/// Marks a reply as part of a program's session.
pub fn mark(session: &str) -> Block {
    Block::Native(json!({ SESSION: session }))
}

/// The session that gave the last reply, if it was this program's.
pub fn session(brief: Brief<'_>) -> Option<&str> {
    let Turn::Reply(reply) = &brief.turns[last_reply(brief.turns)?] else { return None };
    let mut marks = reply.blocks.iter().filter(|_| reply.model.split('/').next() == Some(brief.provider()));
    marks.find_map(|block| if let Block::Native(native) = block { native[SESSION].as_str() } else { None })
}

pub fn last_reply(turns: &[Turn]) -> Option<usize> {
    turns.iter().rposition(|turn| matches!(turn, Turn::Reply(_)))
}

/// For the session that gave the last reply. It may have been killed before it saved that, so that is told too.
pub fn since_interruption(turns: &[Turn]) -> String {
    let entries = turns[last_reply(turns).unwrap_or(0)..].iter().filter_map(entry);
    paragraphs([INTERRUPTED.to_owned()].into_iter().chain(entries))
}

/// The same for a program that saves its session only now and then, and so may have lost several steps.
pub fn with_earlier_steps(turns: &[Turn]) -> String {
    let mut record = abridged(&turns[first_reply(turns)..last_reply(turns).unwrap_or(turns.len())], REMINDER_BYTES);
    if !record.is_empty() {
        record.insert(0, REMINDER.to_owned());
    }
    paragraphs(record.into_iter().chain([since_interruption(turns)]))
}

/// For a new session.
pub fn from_the_start(turns: &[Turn]) -> String {
    let (task, work) = turns.split_at(first_reply(turns));
    let (earlier, latest) = work.split_at(last_reply(work).unwrap_or(0));
    let heading = (!work.is_empty()).then(|| BEGUN.to_owned());
    let (task, latest) = (task.iter().filter_map(entry), latest.iter().filter_map(entry));
    paragraphs(task.chain(heading).chain(abridged(earlier, RECORD_BYTES)).chain(latest))
}

fn first_reply(turns: &[Turn]) -> usize {
    turns.iter().position(|turn| matches!(turn, Turn::Reply(_))).unwrap_or(turns.len())
}

/// As many of the latest as there is room for, in order.
fn abridged(earlier: &[Turn], mut room: usize) -> Vec<String> {
    let mut record = Vec::new();
    for mut entry in earlier.iter().rev().filter_map(entry) {
        if entry.len() > ENTRY_BYTES {
            entry.truncate(entry.floor_char_boundary(ENTRY_BYTES));
            entry.push_str("… [cut]");
        }
        let Some(left) = room.checked_sub(entry.len()) else {
            record.push("[Earlier steps are left out.]".to_owned());
            break;
        };
        room = left;
        record.push(entry);
    }
    record.reverse();
    record
}

/// A model's API refuses a message with nothing in it.
fn paragraphs(entries: impl Iterator<Item = String>) -> String {
    let text = entries.collect::<Vec<_>>().join("\n\n");
    if text.trim().is_empty() { "(empty)".to_owned() } else { text }
}

pub fn entry(turn: &Turn) -> Option<String> {
    match turn {
        Turn::Preamble(_) => None,
        Turn::Task(text) | Turn::Note(text) | Turn::Summary(text) => Some(text.clone()),
        Turn::Reply(reply) => Some(said(reply)),
        Turn::ToolResult(result) => {
            let text = if let Content::Text(text) = &result.content { text } else { "an image, not shown here" };
            Some(format!("[{}] {text}", if result.is_error { "Error" } else { "Result" }))
        }
    }
}

fn said(reply: &Reply) -> String {
    let words = Some(reply.text()).filter(|text| !text.is_empty()).map(|text| format!("[You said] {text}"));
    let calls = reply.tool_calls().map(|call| format!("[You called {}] {}", call.name, call.input));
    words.into_iter().chain(calls).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_program_that_saves_late_is_told_of_every_recent_step() {
    let step = |text: &str| {
        Turn::Reply(Reply {
            blocks: vec![Block::Text(text.into())],
            model: String::new(),
            stop: fanfold_core::StopReason::Done,
            usage: Default::default(),
        })
    };
    let told = with_earlier_steps(&[Turn::Task("task".into()), step("one"), step("two")]);
    assert_eq!(told, format!("{REMINDER}\n\n[You said] one\n\n{INTERRUPTED}\n\n[You said] two"));
}
