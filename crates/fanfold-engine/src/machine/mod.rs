//! The engine's decisions, as a synchronous state machine: inputs in, effects out.

mod alarms;
mod commands;
mod io;
mod jobs;
mod money;
mod needs;
mod ownership;
mod questions;
mod script;
mod steps;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use alarms::{Alarm, AlarmId, Alarms};
use fanfold_core::{
    Call, CallId, Cause, Ending, Event, Launch, Pause, ScriptError, Seq, Settings, Stamped, Turn, WorkspaceState,
};
use fanfold_script::{Handle, Script};
pub use io::{Command, Conclusion, Effect, Input, Now, Planner, Report, Signal, Start};
use jobs::Running;
use money::Purse;
use ownership::Ownership;
use questions::Questions;
use script::{Delivery, Origin};
use serde_json::Value;
pub use steps::STEPS_AT_ONCE;

use crate::{
    Past, Retry,
    resume::{Claims, Opening, Retries, Tries, Writes},
};

pub struct Setup {
    pub past: Past,
    pub launch: Launch,
    pub script: Script,
    pub args: Option<Value>,
    pub planner: Planner,
    pub max_agents: u64,
}

/// One leg of a run.
pub struct Engine {
    past: Past,
    settings: Settings,
    planner: Planner,
    now: Now,
    stage: Stage,
    again: Option<Vec<CallId>>,
    effects: VecDeque<Effect>,
    durable: Seq,
    /// Effects that must wait for the journal: record first, then act.
    deferred: VecDeque<(Seq, Effect)>,

    /// Why the script is running, if it is.
    stepping: Option<Origin>,
    /// Outcomes and timers, in the order recorded. That puts every replayed one ahead of every live one.
    deliveries: BTreeMap<(Seq, Handle), (Delivery, Origin)>,
    /// How many outcomes to offer behind the next. It grows while they lead to nothing, as in a fan-out.
    reach: usize,
    /// The script's timers, with the alarm of each one that is waiting.
    timers: HashMap<Handle, Option<AlarmId>>,
    alarms: Alarms,
    /// Timers that a dry run has skipped since the script last asked for an agent.
    idle_firings: u32,
    /// What `budget.spent()` gives.
    delivered_tokens: u64,
    claims: Claims,
    writes: Writes,
    retries: Retries,

    /// The calls that the script is waiting for.
    calls: HashMap<CallId, Awaited>,
    queue: BTreeSet<Place>,
    step_queue: BTreeSet<Place>,
    ownership: Ownership,
    running: BTreeMap<CallId, Running>,
    questions: Questions,
    /// The sends of sessions, by the script's handles.
    sends: HashMap<Handle, CallId>,
    /// Calls that would be in the queue, had the user not paused them.
    held: BTreeSet<CallId>,
    slots_taken: usize,
    steps_taken: usize,
    /// The depth of the first step that a dry run started.
    first_placeholder: Option<u32>,
    /// Calls replayed or started, against `max_agents`.
    agents: u64,
    max_agents: u64,
    failure_streak: Option<(Cause, u32)>,
    /// A workflow has said that it needs the web, so any call that could use it is taken to want it.
    declares_web: bool,
    purse: Purse,
}

/// Orders calls that wait. Deepest first, so that a run which stops early has whole items to show.
type Place = (Reverse<u32>, Handle, CallId);

enum Stage {
    Running,
    /// What is under way may finish, and the script still hears of it. Nothing new begins.
    Pausing(Pause),
    /// What was under way has been cancelled.
    Ending(Ending),
    Concluded,
}

struct Awaited {
    call: Arc<Call>,
    handle: Handle,
    /// How many results led up to it.
    depth: u32,
    opening: Opening,
    /// The failures that it seems to retry.
    retried: Tries,
    /// It has started in this leg.
    counted: bool,
    holds_slot: bool,
    /// Its turns must be in the journal up to here before it can go on from them.
    suspended_at: Seq,
}

impl Engine {
    pub fn new(Setup { past, launch, script, args, planner, max_agents }: Setup, now: Now) -> Self {
        let mut engine = Self {
            claims: Claims::new(&past.history),
            durable: past.seq,
            past,
            settings: launch.settings.clone(),
            planner,
            now,
            stage: Stage::Running,
            again: None,
            effects: VecDeque::new(),
            deferred: VecDeque::new(),
            stepping: Some(Origin::default()),
            deliveries: BTreeMap::new(),
            reach: 0,
            timers: HashMap::new(),
            alarms: Alarms::default(),
            idle_firings: 0,
            delivered_tokens: 0,
            writes: Writes::default(),
            retries: Retries::default(),
            calls: HashMap::new(),
            queue: BTreeSet::new(),
            step_queue: BTreeSet::new(),
            ownership: Ownership::default(),
            running: BTreeMap::new(),
            questions: Questions::default(),
            sends: HashMap::new(),
            held: BTreeSet::new(),
            slots_taken: 0,
            steps_taken: 0,
            first_placeholder: None,
            agents: 0,
            max_agents,
            failure_streak: None,
            declares_web: false,
            purse: Purse::default(),
        };
        let budget = launch.settings.budget;
        engine.emit(Event::Launched(Box::new(launch)));
        engine.meet_workflow(&script.meta);
        engine.effects.push_back(Effect::Script(fanfold_script::Input::Start { script, args, budget }));
        engine
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        self.pass_time(now);
        match input {
            Input::Stepped(step) => self.stepped(step),
            Input::Child(meta) => self.meet_workflow(&meta),
            Input::Durable(seq) => self.durable = seq,
            Input::Tick => {}
            Input::Job(call, report) => self.reported(call, report),
            Input::Note(event) => drop(self.emit(event)),
            Input::End(ending) => self.end(ending),
        }
        self.advance();
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When the engine next needs an [`Input::Tick`], on the steady clock.
    pub fn next_alarm(&self) -> Option<u64> {
        self.alarms.until_next().filter(|_| self.clock_runs()).map(|ms| self.now.steady.saturating_add(ms))
    }

    /// Records the end of a leg that has concluded.
    pub fn finish(&mut self, ending: Ending, recovered: &[Retry], workspace: WorkspaceState, now: Now) {
        self.now = now;
        for &Retry { call, by } in recovered {
            self.emit(Event::Recovered { call, by });
        }
        let state = &self.past.state;
        let (status, agents, cost) = (state.status_after(&ending), state.counts(), state.ledger.billed);
        self.emit(Event::Finished { ending, status, agents, cost, workspace });
    }

    pub fn past(&self) -> &Past {
        &self.past
    }

    pub fn into_past(self) -> Past {
        self.past
    }

    /// Does all that the state now allows.
    fn advance(&mut self) {
        while let Some((_, effect)) = self.deferred.pop_front_if(|(seq, _)| *seq <= self.durable) {
            self.effects.push_back(effect);
        }
        self.ring_alarms();
        self.grant_money();
        self.deliver();
        // Starting only once the script has heard all the news lets a replay finish before anything is bought, and
        // lets the next stage of a pipeline ask before its slot is given away.
        if self.stepping.is_none() {
            self.admit();
            self.admit_steps();
            // A step that has left a line for files may have called up an agent, and the reverse.
            while self.ownership.has_called_up() {
                self.admit();
                self.admit_steps();
            }
        }
        if self.running.is_empty() {
            self.resolve_standstill();
        }
    }

    /// No job is running, so if the script is waiting too, nothing more will happen unless the engine acts.
    fn resolve_standstill(&mut self) {
        let script_waits = self.stepping.is_none() && self.deliveries.is_empty();
        let ending = match &self.stage {
            Stage::Ending(ending) => ending.clone(),
            Stage::Pausing(pause) if script_waits => Ending::Paused(pause.clone()),
            Stage::Running if script_waits => match self.stuck() {
                Some(ending) => ending,
                None => return,
            },
            _ => return,
        };
        self.stage = Stage::Concluded;
        let retries = if matches!(ending, Ending::Returned(_)) { self.retries.take_made_good() } else { Vec::new() };
        let again = self.again.take().filter(|_| matches!(ending, Ending::Paused(Pause::User) | Ending::Returned(_)));
        self.effects.push_back(Effect::Conclude(Conclusion { ending, retries, again }));
    }

    fn stuck(&mut self) -> Option<Ending> {
        if !self.queue.is_empty() || !self.step_queue.is_empty() {
            let waits_for_journal = self.durable < self.past.seq;
            (!waits_for_journal).then_some(Ending::Paused(Pause::MaxAgents { ceiling: self.max_agents }))
        } else if !self.questions.open.is_empty() {
            self.wait_for_answer()
        } else if !self.held.is_empty() {
            Some(Ending::Paused(Pause::User))
        } else if self.timers.is_empty() {
            let error = ScriptError::new("the script is waiting on a promise that nothing can settle");
            Some(Ending::Failed(error.with_hint("look for a `new Promise` that is never resolved")))
        } else if self.settings.dry_run {
            self.skip_to_next_timer()
        } else {
            None
        }
    }

    fn pause(&mut self, pause: Pause) {
        if matches!(self.stage, Stage::Running) {
            self.stage = Stage::Pausing(pause);
            self.signal_all(Signal::Pause);
        }
    }

    fn end(&mut self, ending: Ending) {
        if self.script_listens() {
            self.stage = Stage::Ending(ending);
            self.signal_all(Signal::Cancel);
        }
    }

    fn script_listens(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Pausing(_))
    }

    /// A pause stops every timer, and so does a wait for quota: no deadline was set with hours of that in mind.
    fn clock_runs(&self) -> bool {
        matches!(self.stage, Stage::Running) && !self.settings.dry_run && !self.alarms.is_frozen()
    }

    fn pass_time(&mut self, now: Now) {
        if self.clock_runs() {
            let ms = now.steady.saturating_sub(self.now.steady);
            self.alarms.pass(ms);
            self.questions.idle_ms += if self.running.is_empty() && !self.questions.open.is_empty() { ms } else { 0 };
        }
        self.now = now;
    }

    fn ring_alarms(&mut self) {
        while let Some(alarm) = self.clock_runs().then(|| self.alarms.pop_due()).flatten() {
            self.ring(alarm);
        }
    }

    fn ring(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Timer { handle, key, origin } => self.fire(handle, key, origin),
            Alarm::Timeout { call } => self.time_out(call),
        }
    }

    fn emit(&mut self, event: Event) -> Seq {
        self.emit_with(event, None)
    }

    fn emit_with(&mut self, event: Event, turn: Option<Turn>) -> Seq {
        let stamped = Stamped { seq: Seq(self.past.seq.0 + 1), at: self.now.wall, event };
        self.past.apply(&stamped);
        self.effects.push_back(Effect::Append(stamped, turn));
        self.past.seq
    }

    /// Performs `effect` once every event so far is in the journal.
    fn once_durable(&mut self, effect: Effect) {
        if self.durable >= self.past.seq {
            self.effects.push_back(effect);
        } else {
            self.deferred.push_back((self.past.seq, effect));
        }
    }
}
