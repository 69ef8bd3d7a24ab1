//! The ways in which a user reaches a run that this process holds: signals, other terminals, and this one.

use std::io;

use fanfold_engine::{Command, Control};
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::mpsc;

use super::signals;
use crate::{
    runs::{Notifier, RunFolder, control},
    series::Turn,
    ui::{Ui, read_line},
};

pub struct Helm {
    pub sender: mpsc::UnboundedSender<Control>,
    pub controls: mpsc::UnboundedReceiver<Control>,
    pub notifier: Notifier,
    /// Held by a run of a series, once it has waited for it.
    pub turn: Option<Turn>,
    listening: io::Result<control::Listening>,
}

/// What a command is told that comes between legs, when there is no call to steer.
pub struct Replies {
    pub to_stop: &'static str,
    pub to_others: &'static str,
}

const AT_TERMINAL: Replies =
    Replies { to_stop: "paused", to_others: "the run waits for an answer at its own terminal" };

impl Helm {
    /// The caller holds the run's lock.
    pub fn take(run: &RunFolder) -> Self {
        let (sender, controls) = mpsc::unbounded_channel();
        signals::forward(&sender);
        Self {
            listening: control::listen(run, sender.clone()),
            sender,
            controls,
            notifier: Notifier::of(run),
            turn: None,
        }
    }

    /// Lets the run go, and leaves what can tell of its end.
    pub fn release(self) -> Notifier {
        self.notifier
    }

    pub fn notice(&self) -> Option<String> {
        self.listening.as_ref().err().map(|error| format!("other terminals cannot steer this run: {error}"))
    }

    /// Between legs. Ctrl-C and `fanfold stop` arrive as commands.
    pub async fn is_told_to_stop(&mut self) -> bool {
        let is_told = std::iter::from_fn(|| self.controls.try_recv().ok()).any(|control| AT_TERMINAL.stops(control));
        let_replies_go().await;
        is_told
    }

    /// Resolves on Ctrl-C, `fanfold stop` or `fanfold pause`.
    pub async fn stop_request(&mut self, replies: &Replies) {
        while !self.controls.recv().await.is_none_or(|control| replies.stops(control)) {}
    }

    /// Asks at the terminal, between legs. Gives `None` at the end of input, or if told to stop.
    pub async fn ask(&mut self, question: &str, ui: &Ui) -> Option<String> {
        // What was typed before the question was there is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        ui.prompt(question);
        let answer = tokio::select! {
            biased;
            () = self.stop_request(&AT_TERMINAL) => None,
            answer = tokio::task::spawn_blocking(read_line) => answer.unwrap_or_default(),
        };
        if answer.is_none() {
            let_replies_go().await;
            ui.say("");
        }
        answer
    }
}

impl Replies {
    fn stops(&self, Control { command, answer }: Control) -> bool {
        let stops = matches!(command, Command::Pause(None) | Command::Stop(None));
        drop(answer.send(if stops { Ok(self.to_stop.into()) } else { Err(self.to_others.into()) }));
        stops
    }
}

/// The socket's tasks write them, and this process may be about to end.
async fn let_replies_go() {
    tokio::task::yield_now().await;
}
