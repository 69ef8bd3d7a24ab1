//! Replacing a conversation that has outgrown the context with a summary of it.

use std::borrow::Cow;

use fanfold_core::{Activity, Block, Cause, Content, Failure, Halt, Preamble, Reply, StopReason, Turn};
use fanfold_models::{Request, Unanswered};

use super::{
    agent::{Agent, request},
    words,
};

/// Leaves room for the summary, and for an estimate that is too low.
const FULL_PERCENT: u64 = 80;
/// Below this a summary frees too little, and a long task would be compacted on every turn.
const WORTHWHILE_PERCENT: u64 = 10;
/// How often a digest is halved when even it does not fit.
const HALVINGS: u32 = 8;
/// Keeps one tool's output, or a long task, from crowding the rest out of a digest.
const ENTRIES_AT_LEAST: usize = 8;

impl Agent<'_> {
    pub fn is_nearly_full(&self, request: Request<'_>) -> bool {
        let Some(first_reply) = request.turns.iter().position(|turn| matches!(turn, Turn::Reply(_))) else {
            return false;
        };
        let percent = |turns| self.client.likely_tokens(Request { turns, ..request }) * 100;
        let (whole, window) = (percent(request.turns), self.client.context_tokens());
        !self.kit.allowance.tools.is_empty()
            && whole > window * FULL_PERCENT
            && whole.saturating_sub(percent(&request.turns[..first_reply])) > window * WORTHWHILE_PERCENT
    }

    /// Fails, giving `reason`, if there is no work to summarise: then it is the task that does not fit.
    pub async fn compact(&mut self, reason: &str) -> Result<(), Halt> {
        let unfit =
            || Failure::dead_end(Cause::Context, format!("the task does not fit the model's context: {reason}"));
        let has_worked = self.conversation.turns().iter().any(|turn| matches!(turn, Turn::ToolResult(_)));
        let mut since_reply = self.conversation.turns().iter().skip_while(|turn| !matches!(turn, Turn::Reply(_)));
        let has_conversed = since_reply.any(|turn| matches!(turn, Turn::Task(_)));
        if !has_conversed && (!has_worked || self.kit.allowance.tools.is_empty()) {
            return Err(unfit().into());
        }
        self.host.progress(Activity::Compacting);
        let summary = self.summary().await?.ok_or_else(unfit)?;

        let mut text = format!("{}\n\n{summary}", words::SUMMARY_HEADING);
        let changed: Vec<_> = self.conversation.changed_files().iter().map(String::as_str).collect();
        if !changed.is_empty() {
            text += &format!("\n\nFiles that you have changed with Edit or Write: {}", changed.join(", "));
        }
        self.record(Turn::Summary(text));
        self.host.progress(Activity::Thinking);
        Ok(())
    }

    /// Asks within the conversation, which is cached and whole. If that overflows, asks about ever shorter digests.
    async fn summary(&mut self) -> Result<Option<String>, Halt> {
        let whole = request(&self.conversation, &self.kit);
        let turns = [whole.turns, &[Turn::Note(words::SUMMARISE.to_owned())]].concat();
        if let Some(summary) = usable(self.client.ask(Request { turns: &turns, ..whole }, self.host).await)? {
            return Ok(Some(summary));
        }

        let preamble = Preamble { system: words::TOOLLESS_SYSTEM.to_owned(), tools: Vec::new() };
        // At two bytes a token this is well within what was just too much.
        let room = self.client.likely_tokens(whole).min(self.client.context_tokens()) as usize * 2;
        for halvings in 0..HALVINGS {
            let digest = digest(whole.turns, room >> halvings);
            let turns = [Turn::Task(format!("A record of your work:\n\n{digest}\n\n{}", words::SUMMARISE))];
            match self.client.ask(Request { preamble: &preamble, turns: &turns }, self.host).await {
                Err(Unanswered::ContextFull(_)) => {}
                answer => return usable(answer),
            }
        }
        Ok(None)
    }
}

fn usable(answer: Result<Reply, Unanswered>) -> Result<Option<String>, Halt> {
    match answer {
        Ok(reply) if reply.stop == StopReason::Done => Ok(Some(reply.text()).filter(|text| !text.trim().is_empty())),
        Ok(_) | Err(Unanswered::ContextFull(_)) => Ok(None),
        Err(Unanswered::Halt(halt)) => Err(halt),
    }
}

/// The conversation as text of about `room` bytes. The longest entries are cut first, and each keeps both its ends.
fn digest(turns: &[Turn], room: usize) -> String {
    let entries: Vec<String> = turns.iter().flat_map(entries).collect();
    let mut longest = room / ENTRIES_AT_LEAST;
    while entries.iter().map(|entry| entry.len().min(longest)).sum::<usize>() > room {
        longest /= 2;
    }
    entries.iter().map(|entry| clip(entry, longest)).collect::<Vec<_>>().join("\n")
}

fn entries(turn: &Turn) -> Vec<String> {
    match turn {
        Turn::Preamble(_) => Vec::new(),
        Turn::Task(text) => vec![format!("Task: {text}")],
        Turn::Note(text) | Turn::Summary(text) => vec![format!("Note: {text}")],
        Turn::ToolResult(result) => vec![match &result.content {
            Content::Text(text) => format!("Result: {text}"),
            Content::Image { .. } => "Result: an image".to_owned(),
        }],
        Turn::Reply(reply) => {
            let entry = |block: &Block| match block {
                Block::Text(text) => Some(format!("You: {text}")),
                Block::ToolCall(call) => Some(format!("You called {} {}", call.name, call.input)),
                Block::Native(_) => None,
            };
            reply.blocks.iter().filter_map(entry).collect()
        }
    }
}

fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{} […] {}", &text[..head], &text[tail..]).into()
}
