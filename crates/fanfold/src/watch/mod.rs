//! `fanfold watch`: a full-screen view of runs. It only reads journals and sends commands, so leaving it ends nothing.

mod app;
mod cursor;
mod dialog;
mod frame;
mod grid;
mod look;
mod pager;
mod pages;
mod roster;
mod run_list;
mod run_screen;
mod run_view;
mod screen;
mod steering;
mod text;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

pub use app::App;
use app::Outcome;
use fanfold_engine::wall_clock;
use futures_util::{StreamExt, stream::FuturesUnordered};
use ratatui::crossterm::event::{self, Event};
use rustix::process::{Signal, kill_current_process_group};
use screen::Screen;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::error::INTERRUPTED;

const LIVE_PERIOD: Duration = Duration::from_millis(200);
const IDLE_PERIOD: Duration = Duration::from_secs(1);

/// Draws only when something has changed, and otherwise sleeps.
pub async fn show(mut app: App<'_>) -> io::Result<ExitCode> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    let mut signalled = futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
    let mut screen = Screen::enter()?;
    let mut input = read_input();
    let mut orders = FuturesUnordered::new();
    let (mut stale, mut next_look) = (true, Instant::now());
    // A terminal can go away without a signal, and then it is no terminal any more.
    while io::stdout().is_terminal() {
        // Keys that are already waiting come first, so that a held key never runs ahead of the screen.
        if stale && input.is_empty() {
            screen.draw(|frame| app.draw(frame, wall_clock()))?;
            stale = false;
        }
        tokio::select! {
            biased;
            _ = &mut signalled => break,
            event = input.recv() => {
                match app.handle(event.ok_or(io::ErrorKind::UnexpectedEof)??, wall_clock()) {
                    Outcome::Stay => {}
                    Outcome::Send(order) => orders.push(order.send(app.machine)),
                    Outcome::Leave => return Ok(ExitCode::SUCCESS),
                    Outcome::Suspend => {
                        drop(screen);
                        kill_current_process_group(Signal::TSTP)?;
                        screen = Screen::enter()?;
                    }
                }
                stale = true;
            }
            Some(receipt) = orders.next() => {
                app.receive(receipt, wall_clock());
                stale = true;
            }
            () = sleep_until(next_look) => {
                stale |= app.catch_up(wall_clock());
                next_look = Instant::now() + if app.is_live() { LIVE_PERIOD } else { IDLE_PERIOD };
            }
        }
    }
    Ok(INTERRUPTED.into())
}

fn read_input() -> mpsc::UnboundedReceiver<io::Result<Event>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || while sender.send(event::read()).is_ok() {});
    receiver
}
