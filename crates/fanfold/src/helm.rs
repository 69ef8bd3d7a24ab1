//! The ways in which a user reaches a run that this process holds: signals, other terminals, and this one.

use std::io;

use fanfold_engine::{Command, Control};
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::mpsc;

use crate::{
    notify::Notifier,
    runs::{RunFolder, control},
    series::Turn,
    signals,
    ui::Ui,
};

pub struct Helm {
    pub sender: mpsc::UnboundedSender<Control>,
    pub controls: mpsc::UnboundedReceiver<Control>,
    pub notifier: Notifier,
    /// Held by a run of a series, once it has waited for it.
    pub turn: Option<Turn>,
    listening: io::Result<control::Listening>,
}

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
        let is_told = std::iter::from_fn(|| self.controls.try_recv().ok()).any(stops);
        let_replies_go().await;
        is_told
    }

    /// Asks at the terminal, between legs. Gives `None` at the end of input, or if told to stop.
    pub async fn ask(&mut self, question: &str, ui: &Ui) -> Option<String> {
        // What was typed before the question was there is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        ui.prompt(question);
        let answer = tokio::select! {
            biased;
            () = told_to_stop(&mut self.controls) => None,
            answer = tokio::task::spawn_blocking(read_line) => answer.unwrap_or_default(),
        };
        if answer.is_none() {
            let_replies_go().await;
            ui.say("");
        }
        answer
    }
}

pub fn read_line() -> Option<String> {
    io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

async fn told_to_stop(controls: &mut mpsc::UnboundedReceiver<Control>) {
    while !controls.recv().await.is_none_or(stops) {}
}

/// Replies to a command that comes between legs, when there is no call to steer.
fn stops(Control { command, answer }: Control) -> bool {
    let stops = matches!(command, Command::Pause(None) | Command::Stop(None));
    let reply = if stops { Ok("paused".into()) } else { Err("the run waits for an answer at its own terminal".into()) };
    drop(answer.send(reply));
    stops
}

/// The socket's tasks write them, and this process may be about to end.
async fn let_replies_go() {
    tokio::task::yield_now().await;
}
