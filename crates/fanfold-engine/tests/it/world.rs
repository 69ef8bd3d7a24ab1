//! Performs the engine's effects in an order that a seed chooses, and checks what must hold in every leg.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use fanfold_core::{
    Action, Asked, Call, CallId, Claim, Cost, Ending, Event, Launch, Outcome, Plan, Seq, Settings, Stamped, Turn,
    WorkspaceState,
};
use fanfold_engine::{
    Command, Conclusion, Effect, Engine, Input, Now, Past, Report, STEPS_AT_ONCE, Setup, Signal, Start,
};
use fanfold_script::{Handle, Request, Script, Step, Vm};
use fastrand::Rng;

use crate::{
    agent::{Agent, Answer, State, file},
    scripts,
};

/// Events with their turns. Any prefix of it is what some crash would leave.
pub type Journal = Vec<(Stamped, Option<Turn>)>;

pub struct Conditions<'a> {
    pub launch: Launch,
    /// Whether a request for this prompt fails.
    pub fails: &'a dyn Fn(&str, &mut Rng) -> bool,
    /// Given after this many moves.
    pub command: Option<(usize, Command)>,
}

impl Conditions<'_> {
    pub fn calm() -> Self {
        let settings = Settings { concurrency: Some(3), ..Settings::default() };
        Self { launch: Launch { settings, ..Launch::default() }, fails: &|_, _| false, command: None }
    }
}

pub struct Leg {
    pub journal: Journal,
    pub ending: Ending,
    pub asked: Vec<Asked>,
    /// The prompt of each attempt, with how it began.
    pub started: Vec<Start>,
    /// The purchases that the script was given, in order.
    pub delivered: Vec<u64>,
}

struct World<'a> {
    conditions: &'a Conditions<'a>,
    rng: &'a mut Rng,
    engine: Engine,
    vm: Vm,
    now: Now,
    all_paused: bool,
    journal: Journal,
    durable: usize,
    agents: BTreeMap<CallId, Agent>,
    for_script: Option<fanfold_script::Input>,
    /// Each call, and the latest write of its file that the script had heard of when it asked.
    prompts: HashMap<Handle, (Call, u64)>,
    heard_writes: HashMap<String, u64>,
    delivered: Vec<u64>,
    started: Vec<Start>,
}

pub fn run(script: &Script, journal: &[(Stamped, Option<Turn>)], conditions: &Conditions, rng: &mut Rng) -> Leg {
    let mut past = Past::default();
    journal.iter().for_each(|(event, _)| past.apply(event));
    let planner = Box::new(|_: &_| Ok(Plan { model: "simulated".into() }));
    let (launch, script) = (conditions.launch.clone(), script.clone());
    let max_agents = launch.settings.agent_ceiling(true);
    let mut world = World {
        engine: Engine::new(Setup { past, launch, script, args: None, planner, max_agents }, Now::default()),
        conditions,
        rng,
        vm: Vm::new(),
        now: Now::default(),
        all_paused: false,
        journal: journal.to_vec(),
        durable: journal.len(),
        agents: BTreeMap::new(),
        for_script: None,
        prompts: HashMap::new(),
        heard_writes: HashMap::new(),
        delivered: Vec::new(),
        started: Vec::new(),
    };
    let ending = world.run();
    let distinct: HashSet<_> = world.delivered.iter().collect();
    assert_eq!(distinct.len(), world.delivered.len(), "one answer stood for two calls");
    let asked = world.journal[journal.len()..].iter().filter_map(|(stamped, _)| match &stamped.event {
        Event::Asked(asked) => Some(asked.clone()),
        _ => None,
    });
    Leg { asked: asked.collect(), journal: world.journal, ending, started: world.started, delivered: world.delivered }
}

#[derive(Clone, Copy)]
enum Move {
    Script,
    Commit,
    Agent(CallId),
    Wait(u64),
}

impl World<'_> {
    fn run(&mut self) -> Ending {
        for moves in 0..100_000 {
            if let Some((_, command)) = self.conditions.command.clone().filter(|(after, _)| *after == moves) {
                self.all_paused = command == Command::Pause(None);
                drop(self.engine.command(command, self.now));
            }
            if let Some(Conclusion { ending, retries, .. }) = self.perform_effects() {
                assert!(self.agents.is_empty(), "an agent outlived its run");
                self.engine.finish(ending.clone(), &retries, WorkspaceState::default(), self.now);
                self.perform_effects();
                return ending;
            }
            let settings = &self.conditions.launch.settings;
            let ledger = &self.engine.past().state.ledger;
            assert!(ledger.reserved == Cost::ZERO || ledger.spent() + ledger.reserved <= settings.max_cost);
            let steps = self.agents.keys().filter(|id| self.engine.past().state.call(**id).unwrap().asked.step).count();
            assert!(self.agents.len() - steps <= settings.slots() && steps <= STEPS_AT_ONCE || settings.dry_run);
            self.make_move();
        }
        panic!("the run does not end");
    }

    fn make_move(&mut self) {
        let agents = self.agents.iter().filter(|(_, agent)| agent.state != State::AwaitingGrant);
        let mut moves: Vec<_> = agents.map(|(id, _)| Move::Agent(*id)).collect();
        moves.extend(self.for_script.is_some().then_some(Move::Script));
        moves.extend((self.durable < self.journal.len()).then_some(Move::Commit));
        moves.extend(self.engine.next_alarm().map(Move::Wait));
        match self.rng.choice(moves).expect("the run hangs") {
            Move::Script => {
                let step = self.step_script();
                self.engine.handle(Input::Stepped(step), self.now);
            }
            Move::Commit => {
                self.durable = self.rng.usize(self.durable + 1..=self.journal.len());
                self.engine.handle(Input::Durable(Seq(self.durable as u64)), self.now);
            }
            Move::Agent(id) => {
                // A paused agent may take any time to stop, and no timer must notice.
                self.now.steady += if self.all_paused { 1_000 } else { 0 };
                let agent = self.agents.get_mut(&id).unwrap();
                let fails = agent.state == State::InFlight && (self.conditions.fails)(&agent.prompt, self.rng);
                for report in agent.step(self.rng, fails) {
                    if matches!(report, Report::Ended(_)) {
                        self.agents.remove(&id);
                    }
                    self.engine.handle(Input::Job(id, report), self.now);
                }
            }
            Move::Wait(until) => {
                self.now.steady = until.min(self.now.steady + 4);
                self.engine.handle(Input::Tick, self.now);
            }
        }
    }

    fn step_script(&mut self) -> Step {
        let (mut inputs, mut whole) = (VecDeque::from_iter(self.for_script.take()), Step::default());
        while let Some(input) = inputs.pop_front() {
            let step = self.vm.step(input.clone());
            let given = if let fanfold_script::Input::Several(inputs) = input { inputs } else { vec![input] };
            for input in &given[..=step.preceded_by] {
                if let fanfold_script::Input::Settle { handle, outcome: Outcome::Value(value), .. } = input {
                    self.check_delivery(*handle, value);
                }
            }
            whole.preceded_by += step.preceded_by;
            whole.end = step.end;
            for request in step.requests {
                if let Request::Workflow { handle, .. } = request {
                    inputs.push_back(fanfold_script::Input::Load { handle, script: Ok(scripts::child()) });
                    continue;
                }
                if let Request::Agent { handle, call } = &request {
                    let touched = file(&call.prompt, "reads").or(file(&call.prompt, "writes"));
                    let must_see = touched.and_then(|file| self.heard_writes.get(file)).copied().unwrap_or(0);
                    self.prompts.insert(*handle, (Call::clone(call), must_see));
                }
                whole.requests.push(request);
            }
        }
        whole
    }

    fn perform_effects(&mut self) -> Option<Conclusion> {
        while let Some(effect) = self.engine.next_effect() {
            match effect {
                Effect::Append(event, turn) => self.journal.push((event, turn)),
                Effect::Script(input) => {
                    assert!(self.for_script.replace(input).is_none(), "the script was given two things at once");
                }
                Effect::Start(start) => {
                    self.check_claim(&start.call);
                    let looks = start.note.is_some() || start.call.step.is_some();
                    let agent = Agent::new(&start.call.prompt, self.transcript(&start), looks);
                    assert!(self.agents.insert(start.id, agent).is_none(), "a call runs twice at once");
                    self.started.push(start);
                }
                Effect::Proceed(id, grant) => {
                    let is_reservation = |event: &Event| matches!(event, Event::Reserved { call, .. } if *call == id);
                    let unwritten =
                        self.journal[self.durable..].iter().any(|(stamped, _)| is_reservation(&stamped.event));
                    assert!(!unwritten, "a request was sent before its reservation was durable");
                    self.agents.get_mut(&id).unwrap().state =
                        if grant.is_some() { State::InFlight } else { State::Refused };
                }
                Effect::Signal(id, signal) => {
                    if let Some(agent) = self.agents.get_mut(&id) {
                        agent.paused |= signal != Signal::Hurry;
                        agent.cancelled |= signal == Signal::Cancel;
                    }
                }
                Effect::Conclude(conclusion) => return Some(conclusion),
            }
        }
        None
    }

    /// An uninterrupted run gives a call an answer to its own prompt, from an agent that saw every write that the
    /// script had heard of. Any order of such answers is one that it could give.
    fn check_delivery(&mut self, handle: Handle, value: &serde_json::Value) {
        let (call @ Call { prompt, .. }, must_see) = &self.prompts[&handle];
        let durable = || self.journal[..self.durable].iter().map(|(stamped, _)| &stamped.event);
        let answered = durable().find_map(|event| match event {
            Event::Ended { call, outcome: Outcome::Value(recorded) } if recorded == value => Some(*call),
            _ => None,
        });
        let answered = answered.expect("the script saw an outcome before it was durable");
        let is_its_own = |asked: &Asked| asked.call == answered && asked.key == call.key_after(asked.follows);
        assert!(durable().any(|event| matches!(event, Event::Asked(asked) if is_its_own(asked))));
        if matches!(call.step.as_deref(), Some(Action::Ask(_))) {
            return;
        }
        let answer = Answer::parse(value);
        let follows = self.engine.past().state.call(answered).unwrap().asked.follows;
        let continued = durable().rev().find_map(|event| match event {
            Event::Ended { call, outcome: Outcome::Value(value) } if Some(*call) == follows => {
                Some(Answer::parse(value))
            }
            _ => None,
        });
        let is_current = continued.is_none_or(|earlier| earlier.bought_at < answer.looked_at);
        assert!(is_current || self.conditions.launch.keep_stale, "`{prompt}` continued a send that has run again");
        assert!(answer.looked_at > *must_see || self.conditions.launch.keep_stale, "`{prompt}` got a stale answer");
        if let Some(file) = file(prompt, "writes") {
            let heard = self.heard_writes.entry(file.into()).or_default();
            *heard = answer.wrote_at.max(*heard);
        }
        self.delivered.push(answer.bought_at);
    }

    /// No path may be within reach of two live calls.
    fn check_claim(&self, call: &Call) {
        let claim = |call: &Call| Some(Claim::new(call.limits.files.as_ref()?).unwrap());
        let Some(ours) = claim(call) else { return };
        for id in self.agents.keys() {
            let Some(theirs) = claim(&self.started.iter().rfind(|start| start.id == *id).unwrap().call) else {
                continue;
            };
            let shared = ["a", "b", "c", "d/a", "d/b", "d/e/a"].iter().find(|it| ours.covers(it) && theirs.covers(it));
            assert_eq!(shared, None, "{ours} and {theirs} are held at once");
        }
    }

    fn transcript(&self, start: &Start) -> Vec<String> {
        let Some(after) = start.conversation else { return Vec::new() };
        let turns = self.journal[after.0 as usize..self.durable].iter().filter_map(|entry| match entry {
            (Stamped { event: Event::Recorded { call, .. }, .. }, Some(Turn::Note(line))) if *call == start.id => {
                Some(line.clone())
            }
            _ => None,
        });
        turns.collect()
    }
}
