//! A script's questions: put to whoever is at the terminal, and listed when they are left open.

use std::{collections::VecDeque, io};

use fanfold_core::{CallId, Question, RunState};
use fanfold_engine::{Command, Control};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush},
};
use tokio::sync::mpsc;

use super::{Paint, Ui, clean_line, diagnostic, run::shown, text::hanging};

/// A terminal hands over no longer line than this.
const LINE_BYTES: usize = 4096;
const DETAIL_CHARACTERS: usize = 2_000;

/// Asks one question at a time. It never blocks, so an answer from elsewhere can withdraw the prompt.
pub struct Interview<'a> {
    ui: &'a Ui,
    controls: mpsc::UnboundedSender<Control>,
    waiting: VecDeque<CallId>,
    /// The question that has the terminal.
    current: Option<CallId>,
    typed: Vec<u8>,
}

impl<'a> Interview<'a> {
    /// `None` if nobody is there.
    pub fn begin(ui: &'a Ui, controls: mpsc::UnboundedSender<Control>) -> Option<Self> {
        let interview =
            ui.can_ask().then(|| Self { ui, controls, waiting: VecDeque::new(), current: None, typed: Vec::new() });
        interview.inspect(|interview| interview.send(Command::Attend(true)))
    }

    pub fn queue(&mut self, call: CallId) {
        self.waiting.push_back(call);
    }

    /// Whether a prompt is on the screen, which anything else that is printed would tear.
    pub fn has_terminal(&self) -> bool {
        self.current.is_some()
    }

    pub fn wants_terminal(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn ask_next(&mut self, state: &RunState) {
        let Some(call) = self.waiting.pop_front() else { return };
        let Some(question) = open(state, call).filter(|_| state.ending.is_none()) else { return };
        if !self.ui.can_ask() {
            return self.leave();
        }
        // An Enter that was pressed before the question was there is no consent to its default.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        self.typed.clear();
        self.current = Some(call);
        self.ui.say(&describe(self.ui.err, call, question));
        self.prompt(question);
    }

    /// Takes in what has been typed.
    pub fn listen(&mut self, state: &RunState) {
        let Some(call) = self.current else { return };
        let Some(question) = open(state, call) else {
            self.current = None;
            return self.ui.say(&self.ui.err.dim("answered from elsewhere"));
        };
        let stdin = io::stdin();
        if !self.ui.can_ask() {
            return self.leave();
        } else if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            return;
        }
        let mut buffer = [0; LINE_BYTES];
        let Ok(count @ 1..) = rustix::io::read(&stdin, &mut buffer) else { return self.leave() };
        self.typed.extend(&buffer[..count]);
        if !self.typed.ends_with(b"\n") {
            return;
        }
        let typed = std::mem::take(&mut self.typed);
        let answer = match (String::from_utf8_lossy(&typed).trim(), &question.default) {
            _ if typed.len() >= LINE_BYTES => Err("the terminal has cut the line; give it to `fanfold answer`".into()),
            ("", Some(default)) => Ok(default.clone()),
            (typed, _) => question.read(typed),
        };
        match answer {
            Ok(answer) => {
                self.current = None;
                self.send(Command::Answer(call, answer));
            }
            Err(fault) => {
                self.ui.say(&diagnostic::note(self.ui.err, &fault));
                self.prompt(question);
            }
        }
    }

    /// Gives the terminal back.
    pub fn withdraw(&mut self) {
        if self.current.take().is_some() {
            self.ui.say("");
        }
    }

    /// The questions stay open, and the run pauses once nothing else can go on.
    fn leave(&mut self) {
        self.withdraw();
        self.waiting.clear();
        self.send(Command::Attend(false));
    }

    fn prompt(&self, question: &Question) {
        let default = question.default.as_ref().map(|value| format!(" [{}]", clean_line(&shown(value), 200)));
        self.ui.prompt(&format!("Answer{}:", default.unwrap_or_default()));
    }

    fn send(&self, command: Command) {
        drop(self.controls.send(Control::unanswered(command)));
    }
}

fn open(state: &RunState, call: CallId) -> Option<&Question> {
    state.call(call)?.open_question()
}

pub fn describe(paint: Paint, call: CallId, question: &Question) -> String {
    let mut text = format!("{} {call} {}", paint.warn("question:"), hanging(&question.text, 2));
    let choices = (!question.choices.is_empty()).then(|| ("choices", question.choices.join(", ")));
    for (name, detail) in choices.into_iter().chain(question.schema.iter().map(|it| ("schema", it.to_string()))) {
        text += &format!("\n  {name}: {}", clean_line(&detail, DETAIL_CHARACTERS));
    }
    text
}

/// Each open question, with the command that answers it.
pub fn unanswered(paint: Paint, id: &str, state: &RunState) -> Vec<String> {
    let entry = |(call, question): (&fanfold_core::CallState, _)| {
        let command = paint.bold(&format!("fanfold answer {id} {} VALUE", call.id()));
        format!("{}\n  To answer: {command}", describe(paint, call.id(), question))
    };
    state.open_questions().map(entry).collect()
}

impl Ui {
    pub fn questions(&self, id: &str, state: &RunState) {
        unanswered(self.err, id, state).iter().for_each(|entry| self.say(entry));
    }
}
