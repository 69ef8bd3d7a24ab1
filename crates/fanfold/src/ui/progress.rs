//! A live run on standard error: a board that redraws on a terminal, and plain lines anywhere else.

use std::{
    collections::HashSet,
    io::{self, Write},
    time::{Duration, Instant},
};

use console::{Term, truncate_str};
use fanfold_core::{Activity, CallId, CallState, CallStatus, Event, Outcome, RunState, Stamped};
use fanfold_engine::{Command, Control, Observer, wall_clock};
use tokio::sync::mpsc;

use super::{
    Ui, board, clean_line, diagnostic, format,
    questions::{self, Interview},
    text::hanging,
};

const FRAME: Duration = Duration::from_millis(100);

/// Drawing takes no more than this share of the time, however large the run.
const DRAWING_SHARE: u32 = 50;

pub struct Progress<'a> {
    ui: &'a Ui,
    /// Lines for standard error that are not yet written.
    lines: String,
    /// The same for standard output, with `--events`.
    events: Option<Vec<u8>>,
    controls: mpsc::UnboundedSender<Control>,
    /// What has been said about waits and downloads, which hundreds of agents would otherwise repeat.
    said: HashSet<String>,
    board: Option<Board>,
    interview: Option<Interview<'a>>,
    /// Questions that nobody is there to answer, and that have not been printed.
    untold: Vec<CallId>,
}

struct Board {
    height: usize,
    next_frame: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(ui: &'a Ui, events: bool, controls: mpsc::UnboundedSender<Control>) -> Self {
        // Events that scroll on the same terminal would tear the board.
        let drawn = ui.err.interactive && !(events && ui.out.interactive);
        let board = drawn.then(|| Board { height: 0, next_frame: Instant::now() });
        let interview = Interview::begin(ui, controls.clone());
        Self {
            ui,
            interview,
            untold: Vec::new(),
            lines: String::new(),
            events: events.then(Vec::new),
            controls,
            said: HashSet::new(),
            board,
        }
    }

    /// Leaves the phases on a terminal as they ended.
    pub fn finish(mut self, state: &RunState) {
        self.interview.iter_mut().for_each(Interview::withdraw);
        let dry_run = state.launch.as_ref().is_some_and(|launch| launch.settings.dry_run);
        let phases = if self.board.is_some() && !dry_run { board::phases(self.ui.err, state) } else { Vec::new() };
        self.write(&phases);
    }

    fn describe(&mut self, event: &Event, state: &RunState) -> Option<String> {
        let (paint, plain) = (self.ui.err, self.board.is_none());
        match event {
            Event::Log { text } => Some(format!("{} {}", paint.dim("log:"), hanging(text, 5))),
            Event::Notice { call: None, text } => Some(diagnostic::note(paint, text)),
            Event::Swallowed { error } => Some(diagnostic::note(paint, &format!("an exception became null: {error}"))),
            Event::Grew { agents, projected } => {
                let ceiling = state.launch.as_ref()?.settings.max_cost;
                let text = format!(
                    "this run has grown to {agents} agents, projected to cost {projected}; it pauses before {ceiling}"
                );
                Some(diagnostic::note(paint, &text))
            }
            Event::Asked(asked) if !state.launch.as_ref()?.settings.dry_run => {
                state.call(asked.call)?.open_question()?;
                match &mut self.interview {
                    Some(interview) => interview.queue(asked.call),
                    None => self.untold.push(asked.call),
                }
                None
            }
            Event::Phase { title } if plain => Some(format!("{} {}", paint.bold("phase:"), clean_line(title, 200))),
            Event::Ended { call, outcome } if plain || matches!(outcome, Outcome::Failure(_)) => {
                Some(self.ended(state.call(*call)?, outcome))
            }
            Event::Progress { call, activity } => {
                let topic = match activity {
                    Activity::AwaitingQuota { reason, .. } | Activity::Unserved { reason } => reason.clone(),
                    Activity::Retrying { reason, .. } if plain => reason.clone(),
                    Activity::Preparing { what, done, total, .. } if plain => {
                        format!("{what} {}", (done * 10).checked_div(*total)?)
                    }
                    _ => return None,
                };
                self.said
                    .insert(topic)
                    .then(|| format!("{} {}", paint.dim(&format!("{call}:")), format::activity(activity)))
            }
            _ => None,
        }
    }

    fn ended(&self, call: &CallState, outcome: &Outcome) -> String {
        let (paint, id, title) = (self.ui.err, call.id(), format::title(call));
        match outcome {
            Outcome::Value(_) => format!("{} {id} {title} ({})", paint.good("ok:"), format::call_time(call)),
            Outcome::Failure(failure) => format!("{} {id} {title} ({})", paint.bad("failed:"), failure.cause),
        }
    }

    /// Only while other work goes on. Otherwise the run is about to pause, and its summary lists them.
    fn tell_questions(&mut self, state: &RunState) {
        let is_at_work = |call: &CallState| {
            call.open_question().is_none() && matches!(call.status, CallStatus::Queued | CallStatus::Running(_))
        };
        if self.untold.is_empty() || state.ending.is_some() || !state.calls().any(is_at_work) {
            return;
        }
        for call in self.untold.drain(..) {
            if let Some(question) = state.call(call).and_then(CallState::open_question) {
                self.lines.extend([&*questions::describe(self.ui.err, call, question), "\n"]);
            }
        }
    }

    /// While a question has the terminal, the board is taken down and lines wait. The run itself goes on.
    fn yields_to_question(&mut self, state: &RunState) -> bool {
        let Some(mut interview) = self.interview.take() else { return false };
        interview.listen(state);
        if interview.wants_terminal() && !interview.has_terminal() {
            self.write(&[]);
            interview.ask_next(state);
        }
        self.interview.insert(interview).has_terminal()
    }

    /// Writes the waiting lines, with `footer` as the board beneath them.
    fn write(&mut self, footer: &[String]) {
        let mut text = std::mem::take(&mut self.lines);
        if let Some(board) = &mut self.board {
            let (rows, columns) = Term::stderr().size();
            // A board that wrapped or scrolled could not be erased.
            let footer = &footer[footer.len().saturating_sub(usize::from(rows).saturating_sub(1))..];
            if board.height > 0 {
                text.insert_str(0, &format!("\r\x1b[{}A\x1b[J", board.height));
            }
            text.extend(footer.iter().map(|line| format!("{}\n", truncate_str(line, columns.into(), "…"))));
            board.height = footer.len();
        }
        drop(io::stderr().write_all(text.as_bytes()));
    }
}

impl Observer for Progress<'_> {
    fn event(&mut self, stamped: &Stamped, state: &RunState) {
        if let Some(events) = &mut self.events {
            serde_json::to_writer(&mut *events, stamped).expect("events are plain data");
            events.push(b'\n');
        }
        if let Some(line) = self.describe(&stamped.event, state) {
            self.lines.extend([&*line, "\n"]);
        }
    }

    fn flush(&mut self, state: &RunState) {
        if let Some(events) = self.events.as_mut().map(std::mem::take).filter(|events| !events.is_empty()) {
            // Whoever was following the run has gone, so it must not go on spending unwatched.
            if self.ui.write_data(&String::from_utf8_lossy(&events)).is_err() {
                drop(self.controls.send(Control::unanswered(Command::Stop(None))));
            }
        }
        self.tell_questions(state);
        if self.yields_to_question(state) {
            return;
        }
        let began = Instant::now();
        match &self.board {
            None => self.write(&[]),
            Some(board) if began < board.next_frame => {}
            Some(_) => {
                self.write(&board::board(self.ui.err, state, wall_clock()));
                let next_frame = began + FRAME.max(began.elapsed() * DRAWING_SHARE);
                self.board.iter_mut().for_each(|board| board.next_frame = next_frame);
            }
        }
    }

    fn refresh(&self) -> Option<Duration> {
        (self.board.is_some() || self.interview.is_some()).then_some(FRAME)
    }
}
