//! One process, from the agent loop's side: results and notes go in, and replies come out.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
    time::Duration,
};

use fanfold_core::{Activity, Block, Halt, Host, StopReason, ToolCall, ToolResult, Turn};
use fanfold_models::Pulse;
use fanfold_tools::Output;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Programs, recap,
    session::{Event, Meter, Opened, Session, Trouble},
};

/// Programs ask for a tool's result before the reply has ended, and if the stream breaks there they wait for it.
const REST_OF_REPLY: Duration = Duration::from_secs(2);
/// A compaction or a tool of the program's own may take this many times the usual silence, and no more: it can hang too.
const BUSY_SILENCES: u32 = 5;

pub struct Exchange {
    session: Box<dyn Session>,
    /// Not yet passed on.
    unsaid: Option<String>,
    in_turn: bool,
    /// The program carries on by itself after a reply that called nothing, and needs no telling.
    unprompted: bool,
    results: HashMap<String, ToolResult>,
    waiting: Vec<(ToolCall, Value)>,
    /// Calls that went to the loop ahead of the reply that holds them.
    early: HashSet<String>,
    own_result: Option<(String, Output)>,
}

pub enum Heard {
    Reply(Vec<Block>, StopReason),
    /// The program has paid for a request and is sending another.
    Again,
    Trouble(Trouble),
    Halt(Halt),
}

/// How long to listen.
#[derive(Clone, Copy)]
pub struct Patience {
    pub silence: Duration,
    /// For a program that keeps retrying.
    pub outage: Duration,
}

impl Exchange {
    pub fn new(Opened { session, opening }: Opened) -> Self {
        Self {
            session,
            unsaid: Some(opening),
            in_turn: false,
            unprompted: false,
            results: HashMap::new(),
            waiting: Vec::new(),
            early: HashSet::new(),
            own_result: None,
        }
    }

    /// Takes in what has followed the program's last reply.
    pub fn catch_up(&mut self, turns: &[Turn]) {
        for turn in &turns[recap::last_reply(turns).unwrap_or(0)..] {
            match turn {
                Turn::ToolResult(result) => drop(self.results.insert(result.id.clone(), result.clone())),
                Turn::Note(note) => {
                    self.unsaid = Some(self.unsaid.take().map_or(note.clone(), |said| format!("{said}\n\n{note}")));
                }
                _ => {}
            }
        }
        // A note travels with a result, and a tool of the program's own has none to carry it.
        if self.own_result.take().is_some() && self.unsaid.is_some() {
            self.session.interrupt();
        }
    }

    pub fn own_result(&self, call: &ToolCall) -> Option<Output> {
        self.own_result.as_ref().filter(|(id, _)| *id == call.id).map(|(_, output)| output.clone())
    }

    /// Whether the last reply went ahead of its own end, where its usage is.
    pub fn is_ahead(&self) -> bool {
        !self.early.is_empty()
    }

    /// Lets the program go on, which spends money, until it has something to show.
    pub async fn listen(
        &mut self,
        meter: &mut Meter,
        patience: Patience,
        programs: &Programs,
        host: &dyn Host,
    ) -> Heard {
        let (mut silence, mut busy_until, mut retrying_since) = (patience.silence, None, None);
        let mut pulse = Pulse::new(host, silence);
        loop {
            if !self.pass_on() {
                return Heard::Trouble(Trouble::Crashed("it ended its turn without a reply".into()));
            }
            let deadline = busy_until.unwrap_or_else(|| Instant::now() + silence);
            let event = tokio::select! {
                biased;
                () = host.cancelled() => return Heard::Halt(Halt::Stopped),
                event = self.session.next(meter) => event,
                () = host.paused(), if retrying_since.is_some() => return Heard::Halt(Halt::Stopped),
                () = sleep(REST_OF_REPLY.min(silence)), if !self.waiting.is_empty() => return self.early_reply(),
                () = sleep_until(deadline) => return Heard::Trouble(Trouble::Stalled),
            };
            let (retried_since, was_busy_until) = (retrying_since.take(), busy_until.take());
            if (was_busy_until.is_some() || retried_since.is_some()) && !matches!(event, Ok(Event::Busy(_))) {
                host.progress(Activity::Thinking);
            }
            silence = patience.silence;
            match event {
                Err(trouble) => return Heard::Trouble(trouble),
                Ok(Event::Alive) => pulse.beat(),
                Ok(Event::Busy(activity)) => {
                    host.progress(activity);
                    busy_until = was_busy_until.or_else(|| Some(Instant::now() + silence * BUSY_SILENCES));
                }
                Ok(Event::Retrying { reason, wait }) => {
                    let since = retried_since.unwrap_or_else(Instant::now);
                    if since.elapsed() + wait > patience.outage {
                        return Heard::Trouble(Trouble::Outage(reason));
                    }
                    host.progress(Activity::Retrying {
                        reason: programs.scrub(&reason),
                        wait_ms: wait.as_millis() as u64,
                    });
                    self.waiting.clear();
                    (silence, retrying_since) = (silence + wait, Some(since));
                }
                Ok(Event::Again) => return Heard::Again,
                Ok(Event::Waiting { call, ticket }) => self.waiting.push((call, ticket)),
                Ok(Event::Replied { blocks, stop }) => return self.replied(blocks, stop),
                Ok(Event::Did { mut blocks, call, output }) => {
                    self.own_result = Some((call.id.clone(), output));
                    blocks.push(Block::ToolCall(call));
                    return self.reply(blocks, StopReason::ToolUse);
                }
                Ok(Event::Ended) => self.in_turn = false,
            }
        }
    }

    /// Gives the program all that it can take. False if it is idle, and there is nothing to tell it.
    fn pass_on(&mut self) -> bool {
        if !self.in_turn {
            // A turn can end in a call that was never made as one, such as an answer in plain JSON.
            let faults = self.results.drain().filter(|(_, result)| result.is_error);
            let faults = faults.filter_map(|(_, result)| recap::entry(&Turn::ToolResult(result)));
            let Some(text) = self.unsaid.take().or(faults.reduce(|all, fault| all + "\n\n" + &fault)) else {
                return false;
            };
            self.session.say(text);
            self.waiting.clear();
            (self.in_turn, self.unprompted) = (true, false);
        }
        for (call, ticket) in take(&mut self.waiting) {
            let Some(result) = self.results.remove(&call.id) else {
                self.waiting.push((call, ticket));
                continue;
            };
            if self.session.answer(ticket, result, self.unsaid.as_deref().unwrap_or_default()) {
                self.unsaid = None;
            } else if self.unsaid.is_some() {
                self.session.interrupt();
            }
        }
        true
    }

    fn replied(&mut self, mut blocks: Vec<Block>, stop: StopReason) -> Heard {
        let (early, count) = (take(&mut self.early), blocks.len());
        let is_call = |block: &Block| matches!(block, Block::ToolCall(_));
        blocks.retain(|block| match block {
            Block::ToolCall(call) => stop != StopReason::Refusal && !early.contains(&call.id),
            _ => true,
        });
        let has_calls = blocks.iter().any(is_call);
        if !has_calls && blocks.len() < count && stop != StopReason::Refusal {
            return Heard::Again;
        }
        if std::mem::replace(&mut self.unprompted, !has_calls) {
            self.unsaid = None;
        }
        self.reply(blocks, stop)
    }

    fn early_reply(&mut self) -> Heard {
        self.early.extend(self.waiting.iter().map(|(call, _)| call.id.clone()));
        let calls = self.waiting.iter().map(|(call, _)| Block::ToolCall(call.clone())).collect();
        self.reply(calls, StopReason::ToolUse)
    }

    fn reply(&mut self, mut blocks: Vec<Block>, stop: StopReason) -> Heard {
        self.results.clear();
        blocks.extend(self.session.id().map(recap::mark));
        Heard::Reply(blocks, stop)
    }

    pub async fn end(self) -> String {
        self.session.end().await
    }
}
