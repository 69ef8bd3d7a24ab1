//! The long texts: one call's transcript, and a run's log and result.

use fanfold_core::{Block, CallState, CallStatus, Content, Ending, RunState, ToolCall, Turn};
use ratatui::{
    style::Style,
    text::{Line, Span},
};
use serde_json::Value;

use super::{
    look,
    text::{fit, plain, wrap},
};
use crate::ui::{Paint, format, shown, summary};

/// Of a tool's input or output, until the user asks for all of it.
const FOLDED_LINES: usize = 6;
const MARGIN: &str = "  ";
const GUTTER: &str = "  │ ";

pub struct Page {
    lines: Vec<Line<'static>>,
    width: usize,
    unfolded: bool,
}

impl Page {
    pub fn new(width: usize, unfolded: bool) -> Self {
        Self { lines: Vec::new(), width, unfolded }
    }

    pub fn transcript(mut self, call: &CallState, turns: &[Turn], result: Option<&Value>) -> Vec<Line<'static>> {
        if let Some(question) = &call.asked.question {
            self.part("Question", look::ASKING, &question.text);
        } else if turns.is_empty() {
            self.part("Prompt", look::BOLD, &call.asked.excerpt);
            self.text("The whole prompt is recorded once a model is given it.", look::DIM);
        }
        let result = result.filter(|_| call.status == CallStatus::Succeeded).map(shown);
        for (index, turn) in turns.iter().enumerate() {
            match turn {
                Turn::Preamble(_) => {}
                Turn::Task(text) => self.part("Prompt", look::BOLD, text),
                Turn::Note(text) => self.part("Note", look::WARN, text),
                Turn::Summary(text) => self.part("Summary of the turns above", look::WARN, text),
                Turn::Reply(reply) => {
                    let is_result = |text: &str| index + 1 == turns.len() && result.as_deref() == Some(text);
                    for block in &reply.blocks {
                        match block {
                            Block::Text(text) if is_result(text) => {}
                            Block::Text(text) => self.part("Agent", look::ACTIVE, text),
                            Block::ToolCall(tool) => self.tool(tool, &turns[index + 1..]),
                            Block::Native(block) => self.thinking(block["thinking"].as_str().unwrap_or_default()),
                        }
                    }
                }
                // A step has no reply for its output to stand under.
                Turn::ToolResult(_) if call.asked.step && result.is_none() => self.output(turn),
                Turn::ToolResult(_) => {}
            }
        }
        call.notices.iter().for_each(|notice| self.part("Note", look::WARN, notice));
        call.denials.iter().for_each(|it| self.part("Denied", look::WARN, &format!("{}: {}", it.tool, it.reason)));
        if let CallStatus::Failed { failure, .. } = &call.status {
            self.part(&format!("Failed with {}", failure.cause), look::BAD, &failure.message);
        }
        result.inspect(|result| self.part("Result", look::GOOD, result));
        self.lines
    }

    pub fn output_of_run(mut self, id: &str, state: &RunState) -> Vec<Line<'static>> {
        self.part("Summary", look::BOLD, summary(Paint::PLAIN, id, state, false).trim_start());
        if let Some(Ending::Returned(value)) = &state.ending {
            self.part("Result", look::GOOD, &shown(value));
        }
        state.notices.iter().for_each(|notice| self.part("Note", look::WARN, notice));
        if !state.logs.is_empty() {
            self.part("Log", look::BOLD, &state.logs.join("\n"));
        }
        self.lines
    }

    /// With its own output, though that was recorded after the other calls of its turn.
    fn tool(&mut self, call: &ToolCall, later: &[Turn]) {
        let headline = call.headline();
        let subject = plain(headline.strip_prefix(&call.name).unwrap_or_default(), look::PLAIN);
        self.heading(vec![Span::styled("◆ ", look::TOOL), plain(&call.name, look::TOOL.bold()), " ".into(), subject]);
        let field = |name| call.input[name].as_str();
        let signed = |sign, text: &str| text.lines().map(|line| format!("{sign} {line}\n")).collect::<String>();
        if let Some((old, new)) = field("old_string").zip(field("new_string")) {
            self.folded(&signed('-', old), look::BAD);
            self.folded(&signed('+', new), look::GOOD);
        } else if let Some(content) = field("content").filter(|_| field("file_path").is_some()) {
            self.folded(&signed('+', content), look::GOOD);
        } else if self.unfolded || headline == call.name {
            self.folded(&format!("{:#}", call.input), look::PLAIN);
        }
        let mut until_reply = later.iter().take_while(|turn| !matches!(turn, Turn::Reply(_)));
        if let Some(turn) = until_reply.find(|turn| matches!(turn, Turn::ToolResult(result) if result.id == call.id)) {
            self.output(turn);
        }
    }

    fn output(&mut self, turn: &Turn) {
        let Turn::ToolResult(result) = turn else { return };
        let (mark, style) = if result.is_error { ("✗ ", look::BAD) } else { ("", look::DIM) };
        match &result.content {
            Content::Text(text) => self.folded(&format!("{mark}{text}"), style),
            Content::Image { media_type, .. } => self.folded(&format!("an image ({media_type})"), style),
        }
    }

    fn thinking(&mut self, text: &str) {
        if !text.is_empty() {
            self.heading(vec![Span::styled("Thinking", look::DIM)]);
            self.folded(text, look::DIM.italic());
        }
    }

    fn part(&mut self, heading: &str, style: Style, body: &str) {
        self.heading(vec![plain(heading, style.bold())]);
        self.text(body, look::PLAIN);
    }

    fn heading(&mut self, spans: Vec<Span<'static>>) {
        self.lines.extend((!self.lines.is_empty()).then(Line::default));
        self.lines.push(fit(spans.into(), self.width));
    }

    fn text(&mut self, text: &str, style: Style) {
        let lines = wrap(text, self.width.saturating_sub(MARGIN.len()));
        self.lines.extend(lines.into_iter().map(|line| Line::from(vec![MARGIN.into(), Span::styled(line, style)])));
    }

    fn folded(&mut self, text: &str, style: Style) {
        let gutter = Span::styled(GUTTER, look::DIM);
        let lines = wrap(text, self.width.saturating_sub(gutter.width()));
        let kept = if self.unfolded || lines.len() <= FOLDED_LINES + 1 { lines.len() } else { FOLDED_LINES };
        let hidden = lines.len() - kept;
        let more = (hidden > 0).then(|| Span::styled(format!("… {}", format::count(hidden, "more line")), look::DIM));
        let spans = lines.into_iter().take(kept).map(|line| Span::styled(line, style)).chain(more);
        self.lines.extend(spans.map(|span| Line::from(vec![gutter.clone(), span])));
    }
}
