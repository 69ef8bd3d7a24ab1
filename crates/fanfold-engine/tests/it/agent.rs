//! A stand-in agent that takes one small step at a time, and keeps all that it knows in its transcript.

use std::sync::atomic::{AtomicU64, Ordering};

use fanfold_core::{Bill, Cause, Cost, Failure, Footprint, Halt, Turn, Usage};
use fanfold_engine::Report;
use fastrand::Rng;
use serde_json::Value;

pub const REQUEST_COST: Cost = Cost::from_nanos(10);
const LEAST: Cost = Cost::from_nanos(20);
const MOST: Cost = Cost::from_nanos(100);

/// Orders everything that happens, in every leg, and tells purchases apart.
pub fn tick() -> u64 {
    static TICKS: AtomicU64 = AtomicU64::new(1);
    TICKS.fetch_add(1, Ordering::Relaxed)
}

/// The file that a prompt names after `verb`.
pub fn file<'a>(prompt: &'a str, verb: &str) -> Option<&'a str> {
    prompt.split(' ').find_map(|word| word.strip_prefix(verb)?.strip_prefix(':'))
}

/// What an answer says about how it was come by.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub bought_at: u64,
    pub looked_at: u64,
    /// Zero if it never wrote.
    pub wrote_at: u64,
}

impl Answer {
    pub fn parse(value: &Value) -> Self {
        let ticks: Vec<u64> = value.as_str().unwrap().split('-').map(|tick| tick.parse().unwrap()).collect();
        Self { bought_at: ticks[0], looked_at: ticks[1], wrote_at: ticks[2] }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    AwaitingGrant,
    InFlight,
    Refused,
}

pub struct Agent {
    pub prompt: String,
    pub state: State,
    pub paused: bool,
    pub cancelled: bool,
    /// Lines such as `look 7`, `reply 8` and `write 9`.
    transcript: Vec<String>,
    must_look: bool,
}

impl Agent {
    pub fn new(prompt: &str, transcript: Vec<String>, noted: bool) -> Self {
        let must_look = noted || transcript.is_empty();
        Self { prompt: prompt.into(), state: State::Ready, paused: false, cancelled: false, transcript, must_look }
    }

    /// The reports of one step, which reach the journal together.
    pub fn step(&mut self, rng: &mut Rng, fails: bool) -> Vec<Report> {
        let bill =
            Bill { cost: REQUEST_COST, usage: Usage { output_tokens: 5, ..Usage::default() }, ..Bill::default() };
        let stopped = Report::Ended(Err(Halt::Stopped));
        match self.state {
            State::InFlight if self.cancelled => vec![Report::Bill(Bill { lost: true, ..Bill::default() }), stopped],
            State::InFlight if fails => {
                let failure = Failure::new(Cause::ApiError, "simulated");
                vec![Report::Bill(Bill::default()), Report::Ended(Err(failure.into()))]
            }
            State::InFlight => {
                self.state = State::Ready;
                let mut reports = vec![Report::Bill(bill), self.record("reply", Footprint::default())];
                // A writer that looks again often finds nothing left to do.
                let writes = self.replies() == 1 && (self.latest("write") == 0 || rng.bool());
                if let Some(file) = file(&self.prompt, "writes").filter(|_| writes) {
                    let wrote = [file.to_owned()].into();
                    reports.push(self.record("write", Footprint { wrote, ..Footprint::default() }));
                }
                reports
            }
            State::Ready if self.must_look => {
                self.must_look = false;
                let read =
                    ["reads", "writes"].iter().filter_map(|verb| file(&self.prompt, verb)).map(String::from).collect();
                vec![self.record("look", Footprint { read, ..Footprint::default() })]
            }
            State::Ready if self.replies() > self.prompt.len() % 2 => {
                let answer = ["reply", "look", "write"].map(|kind| self.latest(kind).to_string()).join("-");
                vec![Report::Ended(Ok(answer.into()))]
            }
            State::Ready if !self.paused => {
                self.state = State::AwaitingGrant;
                vec![Report::Reserve { least: LEAST, most: MOST }]
            }
            State::Ready | State::Refused => vec![stopped],
            State::AwaitingGrant => unreachable!("it cannot step"),
        }
    }

    fn record(&mut self, kind: &str, footprint: Footprint) -> Report {
        let line = format!("{kind} {}", tick());
        self.transcript.push(line.clone());
        Report::Turn(Turn::Note(line), footprint)
    }

    fn replies(&self) -> usize {
        let since_look = self.transcript.iter().rev().take_while(|line| !line.starts_with("look"));
        since_look.filter(|line| line.starts_with("reply")).count()
    }

    fn latest(&self, kind: &str) -> u64 {
        self.transcript.iter().rev().find_map(|line| line.strip_prefix(kind)?.trim().parse().ok()).unwrap_or(0)
    }
}
