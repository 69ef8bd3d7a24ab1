//! The long texts: one call's transcript, and a run's log and result.

use fanfold_core::{CallState, CallStatus, Content, Ending, RunState};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{
    look,
    text::{fit, plain, wrap},
};
use crate::{
    runs::transcript::{DiffLine, Entry},
    ui::{Paint, format, shown, summary},
};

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

    pub fn transcript(mut self, call: &CallState, entries: &[Entry]) -> Vec<Line<'static>> {
        if entries.iter().all(|entry| matches!(entry, Entry::Result { .. })) {
            self.part("Prompt", look::BOLD, &call.asked.excerpt);
            self.text("The whole prompt is recorded once a model is given it.", look::DIM);
        }
        for entry in entries {
            match entry {
                Entry::System { .. } => {}
                Entry::Task { text } if call.asked.question.is_some() => self.part("Question", look::ASKING, text),
                Entry::Task { text } => self.part("Prompt", look::BOLD, text),
                Entry::Note { text } => self.part("Note", look::WARN, text),
                Entry::Summary { text } => self.part("Summary of the turns above", look::WARN, text),
                Entry::Thinking { text } => {
                    self.heading(vec![Span::styled("Thinking", look::DIM)]);
                    self.folded([(text, look::DIM.italic())]);
                }
                Entry::Reply { text } => self.part("Agent", look::ACTIVE, text),
                Entry::Tool { headline, input, diff, output, failed } => {
                    self.tool(headline, input, diff.as_deref());
                    output.iter().for_each(|output| self.output(output, *failed));
                }
                Entry::Result { text } => self.part("Result", look::GOOD, text),
            }
        }
        call.notices.iter().for_each(|notice| self.part("Note", look::WARN, notice));
        call.denials.iter().for_each(|it| self.part("Denied", look::WARN, &format!("{}: {}", it.tool, it.reason)));
        if let CallStatus::Failed { failure, .. } = &call.status {
            self.part(&format!("Failed with {}", failure.cause), look::BAD, &failure.message);
        }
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

    fn tool(&mut self, headline: &str, input: &str, diff: Option<&[DiffLine]>) {
        let (name, subject) = headline.split_once(' ').unwrap_or((headline, ""));
        let name = plain(name, look::TOOL.bold());
        self.heading(vec![Span::styled("◆ ", look::TOOL), name, " ".into(), plain(subject, look::PLAIN)]);
        if let Some(diff) = diff {
            // Folded, its few lines go to what changed.
            let unfolded = self.unfolded;
            self.folded(diff.iter().filter(|line| unfolded || line.sign != " ").map(signed));
        } else if self.unfolded || subject.is_empty() {
            self.folded([(input, look::PLAIN)]);
        }
    }

    fn output(&mut self, output: &Content, failed: bool) {
        let (mark, style) = if failed { ("✗ ", look::BAD) } else { ("", look::DIM) };
        let text = match output {
            Content::Text(text) => format!("{mark}{text}"),
            Content::Image { media_type, .. } => format!("an image ({media_type})"),
        };
        self.folded([(text, style)]);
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

    fn folded(&mut self, texts: impl IntoIterator<Item = (impl AsRef<str>, Style)>) {
        let gutter = Span::styled(GUTTER, look::DIM);
        let width = self.width.saturating_sub(gutter.width());
        let mut lines = Vec::new();
        for (text, style) in texts {
            lines.extend(wrap(text.as_ref(), width).into_iter().map(|line| Span::styled(line, style)));
        }
        let kept = if self.unfolded || lines.len() <= FOLDED_LINES + 1 { lines.len() } else { FOLDED_LINES };
        let hidden = lines.len() - kept;
        let more = (hidden > 0).then(|| Span::styled(format!("… {}", format::count(hidden, "more line")), look::DIM));
        let spans = lines.into_iter().take(kept).chain(more);
        self.lines.extend(spans.map(|span| Line::from(vec![gutter.clone(), span])));
    }
}

fn signed(DiffLine { sign, parts }: &DiffLine) -> (String, Style) {
    let style = match sign.as_str() {
        "+" => look::GOOD,
        "-" => look::BAD,
        _ => look::DIM,
    };
    (format!("{sign} {}", parts.iter().map(|(_, text)| text.as_str()).collect::<String>()), style)
}
