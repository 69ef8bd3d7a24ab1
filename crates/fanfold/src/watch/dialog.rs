//! The boxes that take the keyboard for a moment: help, a confirmation, a question, and saving.

use fanfold_core::{CallId, Question};
use fanfold_project::Keeper;
use ratatui::{
    Frame,
    crossterm::event::KeyCode,
    layout::{Constraint, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, Padding},
};

use super::{
    cursor::Cursor,
    frame, look,
    steering::{Deed, Order},
    text::{fit, plain, wrap},
};
use crate::{
    runs::RunFolder,
    ui::{clean, shown},
};

const WIDTH: u16 = 76;
const MOST_CHOICES: usize = 8;

const HELP: [(&str, &str); 14] = [
    ("↑ ↓  k j", "Move; also PgUp, PgDn, and g and G for the two ends"),
    ("Enter  →", "Open; in a transcript, unfold tool calls"),
    ("Esc  ←", "Go back"),
    ("f", "Filter: running, stragglers, failed, waiting, done"),
    ("/", "Search; in a transcript, n and N go to the next and last"),
    ("o", "The run's output: summary, result and log"),
    ("a", "Answer a question"),
    ("p", "Pause or resume the agent, or among the phases the run"),
    ("x", "Stop the agent or the run"),
    ("r", "Retry the agent, or the run's failed ones"),
    ("s", "Save the script as a workflow"),
    ("q", "Leave. The run goes on"),
    ("▲4×", "A straggler, at 4 times the usual time in its phase"),
    ("QUIET", "How long since the agent last did anything"),
];

pub enum Dialog {
    Help,
    Confirm(String, Order),
    Answer(Answering),
    Save(Saving),
}

pub struct Saving {
    pub run: RunFolder,
    pub name: String,
    pub keeper: Keeper,
    pub fault: String,
}

pub struct Answering {
    run: RunFolder,
    call: CallId,
    question: Question,
    typed: String,
    choice: Cursor,
    /// The first line of the question that is shown.
    top: usize,
    fault: String,
}

/// Edits a line at its end.
pub fn edit(text: &mut String, key: KeyCode) {
    match key {
        KeyCode::Char(character) => text.push(character),
        KeyCode::Backspace => drop(text.pop()),
        _ => {}
    }
}

/// The end of what has been typed, with a cursor.
pub fn field(prefix: &'static str, text: &str, width: usize) -> Line<'static> {
    let mut text = clean(text).replace(['\n', '\t'], " ");
    let room = width.saturating_sub(Span::raw(prefix).width() + 1);
    text.drain(..text.char_indices().nth_back(room).map_or(0, |(at, _)| at));
    while Span::raw(&text).width() > room {
        text.remove(0);
    }
    vec![Span::styled(prefix, look::ACTIVE.bold()), text.into(), Span::styled(" ", look::PLAIN.reversed())].into()
}

impl Answering {
    pub fn new(run: RunFolder, call: CallId, question: Question) -> Self {
        let mut choice = Cursor::default();
        let is_default = |choice: &String| question.default.as_ref().is_some_and(|default| default == choice);
        choice.at = question.choices.iter().position(is_default).unwrap_or(0);
        Self { run, call, question, typed: String::new(), choice, top: 0, fault: String::new() }
    }

    /// Gives the order once Enter has confirmed an answer that the question takes.
    pub fn press(&mut self, key: KeyCode) -> Option<Order> {
        let Question { choices, default, .. } = &self.question;
        match key {
            KeyCode::Enter => {
                let answer = match (choices.get(self.choice.at), default) {
                    (Some(choice), _) => Ok(choice.as_str().into()),
                    (None, Some(default)) if self.typed.trim().is_empty() => Ok(default.clone()),
                    (None, _) => self.question.read(&self.typed),
                };
                let answer = answer.map_err(|fault| self.fault = fault).ok()?;
                return Some(Order { run: self.run.clone(), deed: Deed::Answer(self.call, answer) });
            }
            KeyCode::PageUp => self.top = self.top.saturating_sub(MOST_CHOICES),
            KeyCode::PageDown => self.top += MOST_CHOICES,
            _ if choices.is_empty() => edit(&mut self.typed, key),
            _ => drop(self.choice.press(key, choices.len())),
        }
        None
    }

    fn lines(&mut self, width: usize, height: usize) -> Vec<Line<'static>> {
        let Question { text, choices, schema, default } = &self.question;
        let mut foot = vec![Line::default()];
        if choices.is_empty() {
            let default = default.as_ref().map(|value| format!("Enter alone gives: {}", shown(value)));
            foot.push(field("❯ ", &self.typed, width));
            foot.extend(default.map(|default| fit(plain(&default, look::DIM).into(), width)));
        }
        for row in self.choice.window(choices.len(), MOST_CHOICES) {
            let (pointer, style) =
                if row == self.choice.at { ("❯ ", look::ACTIVE.bold()) } else { ("  ", look::PLAIN) };
            foot.push(fit(vec![Span::styled(pointer, style), plain(&choices[row], style)].into(), width));
        }
        foot.extend(paragraph(&self.fault, look::BAD, width).into_iter().take(3));

        let mut head = paragraph(text, look::PLAIN, width);
        head.extend(schema.iter().flat_map(|schema| paragraph(&format!("schema: {schema}"), look::DIM, width)));
        let room = height.saturating_sub(foot.len());
        self.top = self.top.min(head.len().saturating_sub(room));
        if head.len() > room {
            let position = frame::position(&(self.top..self.top + room), head.len());
            foot[0] = Line::styled(format!("lines {position}; PgUp and PgDn scroll"), look::DIM);
        }
        head.into_iter().skip(self.top).take(room).chain(foot).collect()
    }
}

impl Saving {
    fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let place = |keeper, text| {
            let (mark, style) = if keeper == self.keeper { ("●", look::PLAIN) } else { ("○", look::DIM) };
            Line::styled(format!("{mark} {text}"), style)
        };
        let mut lines = vec![
            field("Name: ", &self.name, width),
            Line::default(),
            place(Keeper::Project, "For this project, in .fanfold/workflows"),
            place(Keeper::User, "For you, in ~/.fanfold/workflows"),
        ];
        lines.extend(paragraph(&self.fault, look::BAD, width));
        lines
    }
}

impl Dialog {
    /// What a paste goes into.
    pub fn typed(&mut self) -> Option<&mut String> {
        match self {
            Self::Answer(answering) => Some(&mut answering.typed),
            Self::Save(saving) => Some(&mut saving.name),
            Self::Help | Self::Confirm(..) => None,
        }
    }

    pub fn keys(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Help => &[("esc", "close")],
            Self::Confirm(..) => &[("y", "yes"), ("n", "no")],
            Self::Answer(_) => &[("enter", "answer"), ("esc", "not now")],
            Self::Save(_) => &[("enter", "save"), ("tab", "for whom"), ("esc", "cancel")],
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let width = WIDTH.min(area.width);
        let inner = usize::from(width.saturating_sub(4));
        let (title, style, lines) = match self {
            Self::Help => ("Keys", look::ACTIVE, HELP.map(help_line).into()),
            Self::Confirm(question, _) => {
                ("Confirm", look::WARN, paragraph(&format!("{question} (y/n)"), look::PLAIN, inner))
            }
            Self::Answer(answering) => {
                ("Question", look::ASKING, answering.lines(inner, area.height.saturating_sub(2).into()))
            }
            Self::Save(saving) => ("Save as a workflow", look::ACTIVE, saving.lines(inner)),
        };
        frame.buffer_mut().set_style(area, look::DIM);
        let height = (lines.len() + 2).min(area.height.into()) as u16;
        let band = area.centered_vertically(Constraint::Length(height));
        let place = band.centered_horizontally(Constraint::Length(width));
        let border = Block::bordered().border_type(BorderType::Rounded).border_style(style);
        let border = border.title(Span::styled(format!(" {title} "), style.bold())).padding(Padding::horizontal(1));
        // The whole band, since a wide character that is cut by the border would push it aside.
        frame.render_widget(Clear, band);
        frame::lines(frame, border.inner(place), lines);
        frame.render_widget(border, place);
    }
}

fn help_line((key, does): (&'static str, &'static str)) -> Line<'static> {
    vec![Span::styled(format!("{key:10}"), look::BOLD), does.into()].into()
}

pub fn paragraph(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    wrap(text, width).into_iter().filter(|_| !text.is_empty()).map(|line| Line::styled(line, style)).collect()
}
