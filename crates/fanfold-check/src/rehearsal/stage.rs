//! One run of the script, answered with placeholders except where it is meant to fail.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use fanfold_core::{Action, Call, Cause, CommandLine, Failure, Outcome, Sample, Schema, ScriptError};
use fanfold_script::{Handle, Input, Limits, Request, Script, Vm, WorkflowRef};
use serde_json::Value;

use super::{
    child::{self, Shared},
    record::{Args, Brief, End, Kind, Message, REHEARSED_THROW, Site, Tally, Trial},
};

pub const STACK: usize = 8 << 20;
const LIMITS: Limits = Limits {
    cpu: Duration::from_secs(if cfg!(debug_assertions) { 2 } else { 1 }),
    memory: 256 << 20,
    requests: 50_000,
    text: 64 << 20,
};

/// Work is counted, not timed, so that findings do not depend on the machine. A unit is about a microsecond.
const WORK_A_RUN: usize = 700;
const MOST_WORK_A_RUN: usize = 400_000;
const WORK_A_STEP: usize = 25;
const BYTES_A_UNIT: usize = 100;
/// Each request and each exception looks up its line, which takes longer in a larger script.
const NODES_A_UNIT: usize = 500;

/// What the calls that succeed give.
#[derive(Clone, Copy)]
pub struct Answers {
    pub sample: Sample,
    pub commands: Commands,
}

/// Which commands give a code other than 0.
#[derive(Clone, Copy, PartialEq)]
pub enum Commands {
    Pass,
    Fail,
    /// As tests do that an agent has broken. Git goes on working.
    FailAfterAgents,
}

impl Commands {
    fn fails(self, command: &CommandLine, after_agents: bool) -> bool {
        let is_git = match command {
            CommandLine::Text(text) => text.starts_with("git "),
            CommandLine::Argv(words) => words.first().is_some_and(|program| program == "git"),
        };
        self == Self::Fail || self == Self::FailAfterAgents && after_agents && !is_git
    }
}

pub struct Scene<'s> {
    pub args: &'s Args,
    pub answers: Answers,
    pub trial: Trial,
    pub fails: &'s dyn Fn(usize) -> bool,
    pub most_calls: usize,
}

pub struct Take {
    pub end: End,
    /// The site of each agent, in the order asked.
    pub sites: Vec<usize>,
    /// The site of each agent that was failed, in the order that the script heard.
    pub failed: Vec<usize>,
    pub tallies: Vec<Tally>,
    pub answered: bool,
    pub ran_commands: bool,
    pub work: usize,
}

/// What is kept from run to run.
pub struct Stage {
    pub record: Shared,
    script: Script,
    nodes: usize,
    vm: Vm,
    /// By their frames, and the positions that they inherit.
    sites: HashMap<(String, Vec<(usize, usize)>), usize>,
    /// By the schema's address, which holding the schema keeps unique. With each answer's size.
    answers: HashMap<(usize, Sample), (Arc<Value>, Value, usize)>,
    children: HashMap<WorkflowRef, Result<Script, ScriptError>>,
}

/// Something that the script waits for.
struct Pending {
    input: Input,
    site: usize,
    failed: bool,
}

impl Stage {
    pub fn new(Brief { script, nodes, .. }: &Brief, record: Shared) -> Self {
        let (script, vm) = (script.clone(), Vm::for_reruns(LIMITS, STACK));
        Self {
            record,
            script,
            nodes: *nodes,
            vm,
            sites: HashMap::new(),
            answers: HashMap::new(),
            children: HashMap::new(),
        }
    }

    pub fn play(&mut self, scene: &Scene) -> Take {
        self.vm.again();
        let work = WORK_A_RUN + self.nodes / 20 + self.script.source.len() / BYTES_A_UNIT;
        let (sites, failed, tallies) = Default::default();
        let mut take = Take { end: End::Stuck, sites, failed, tallies, answered: false, ran_commands: false, work };
        let Answers { sample, commands } = scene.answers;
        let mut input = Input::Start { script: self.script.clone(), args: scene.args.value(sample), budget: None };
        let (mut queue, mut timers, mut now) = (VecDeque::new(), BTreeSet::new(), 0);
        let (mut after, mut asked, mut spared, mut rows) = (None, 0, HashSet::new(), HashMap::new());
        loop {
            let step = self.vm.step(input);
            take.work += (1 + step.requests.len()) * WORK_A_STEP / 2;
            for request in step.requests {
                match request {
                    Request::Agent { handle, call } => {
                        let site = self.site(handle, after, &call);
                        let failed = call.step.is_none()
                            && (scene.fails)(site)
                            && (scene.trial != Trial::FirstNull || spared.insert(site));
                        let (mut outcome, bytes) =
                            if failed { (failure(scene.trial), 0) } else { self.answer(&call, sample) };
                        if let (Some(Action::Sh(sh)), Outcome::Value(ran)) = (call.step.as_deref(), &mut outcome) {
                            take.ran_commands = true;
                            if commands.fails(&sh.command, !take.sites.is_empty()) {
                                ran["code"] = 1.into();
                            }
                        }
                        take.work += self.nodes / NODES_A_UNIT + (call.prompt.len() + 10 * bytes) / BYTES_A_UNIT;
                        if call.step.is_none() {
                            take.sites.push(site);
                            count(*call, &mut rows, &mut take.tallies);
                        }
                        queue.push_back(Pending { input: Input::Settle { handle, outcome, spent: 0 }, site, failed });
                    }
                    Request::Workflow { handle, reference } => {
                        let site = self.site(handle, after, &Call::default());
                        self.record.lock().sites[site].indirect = true;
                        let input = Input::Load { handle, script: self.child(reference) };
                        queue.push_back(Pending { input, site, failed: false });
                    }
                    Request::Timer { handle, ms } => drop(timers.insert((now + ms, handle))),
                    Request::ClearTimer { handle } => timers.retain(|(_, timer)| *timer != handle),
                    Request::Swallowed { .. } => take.work += self.script.source.len() / (4 * BYTES_A_UNIT),
                    _ => {}
                }
            }
            asked += 1;
            take.end = match step.end {
                Some(Ok(_)) => End::Returned,
                Some(Err(error)) if self.vm.passed_limit() => End::RanAway(error),
                Some(Err(error)) => End::Threw(error),
                None if asked + queue.len() > scene.most_calls || take.work > MOST_WORK_A_RUN => {
                    End::Cut(take.sites.len())
                }
                None => End::Stuck,
            };
            if take.end != End::Stuck {
                return take;
            }
            // As in a dry run, a timer fires only when nothing else can happen.
            input = if let Some(Pending { input, site, failed }) = queue.pop_front() {
                (after, take.answered) = (Some(site), true);
                take.failed.extend(failed.then_some(site));
                input
            } else if let Some((due, handle)) = timers.pop_first() {
                now = due;
                Input::Fire { handle }
            } else {
                return take;
            };
        }
    }

    /// After an `await`, no frame says who called `patterns` or a child workflow, so a call there takes its place from
    /// the one that it follows.
    fn site(&mut self, handle: Handle, after: Option<usize>, call: &Call) -> usize {
        let (frames, mut record) = (self.vm.trace(handle).unwrap_or_default(), self.record.lock());
        let positions = || frames.lines().filter_map(|frame| self.script.position(frame));
        let earlier =
            after.map(|site| &record.sites[site]).filter(|site| site.indirect && positions().next().is_none());
        let inherited = earlier.map(|site| site.positions.clone()).unwrap_or_default();
        let site = *self.sites.entry((frames.clone(), inherited)).or_insert_with_key(|(_, inherited)| {
            // The first line names the error.
            let innermost = frames
                .lines()
                .skip_while(|line| !line.trim_start().starts_with("at "))
                .find(|frame| !frame.contains("fanfold:prelude") && !frame.ends_with("(native)"));
            record.sites.push(Site {
                positions: positions().chain(inherited.iter().copied()).collect(),
                indirect: innermost.is_some_and(|frame| self.script.position(frame).is_none()),
                ..Site::default()
            });
            record.sites.len() - 1
        });
        record.sites[site].models.extend(call.model.clone());
        record.sites[site].agent_types.extend(call.agent_type.clone());
        site
    }

    fn answer(&mut self, call: &Call, sample: Sample) -> (Outcome, usize) {
        let (value, bytes) = match (&call.step, &call.schema) {
            (Some(step), _) if matches!(**step, Action::Glob { .. }) => {
                ((1..=sample.items).map(|number| format!("file-{number}")).collect(), 0)
            }
            (Some(step), _) => (step.placeholder(), 0),
            (None, None) => ("ok".into(), 0),
            (None, Some(schema)) => {
                let (_, value, bytes) =
                    self.answers.entry((Arc::as_ptr(schema) as usize, sample)).or_insert_with(|| {
                        let value = Schema::sample(schema, sample);
                        let bytes = value.to_string().len();
                        (Arc::clone(schema), value, bytes)
                    });
                (value.clone(), *bytes)
            }
        };
        (Outcome::Value(value), bytes)
    }

    fn child(&mut self, reference: WorkflowRef) -> Result<Script, ScriptError> {
        let load = |reference: &WorkflowRef| {
            let loaded = child::send(&Message::Load(reference.clone())).and_then(|()| child::receive());
            loaded.unwrap_or_else(|error| Err(ScriptError::new(error.to_string())))
        };
        self.children.entry(reference).or_insert_with_key(load).clone()
    }
}

impl Args {
    pub fn value(&self, sample: Sample) -> Option<Value> {
        match self {
            Self::Absent => None,
            Self::Given(value) => Some(value.clone()),
            // Only agents' lists are ever empty, and only their answers contrary.
            Self::MadeUp(schema) => {
                Some(Schema::sample(schema, Sample { items: sample.items.max(2), contrary: false }))
            }
        }
    }
}

fn failure(trial: Trial) -> Outcome {
    Outcome::Failure(match trial {
        Trial::Throw => Failure::new(Cause::Stalled, REHEARSED_THROW),
        _ => Failure::new(Cause::ApiError, "the provider failed (in a rehearsal)"),
    })
}

fn count(call: Call, rows: &mut HashMap<Kind, usize>, tallies: &mut Vec<Tally>) {
    let kind = Kind { phase: call.phase, model: call.model, agent_type: call.agent_type };
    let row = *rows.entry(kind).or_insert_with_key(|kind| {
        tallies.push(Tally { kind: kind.clone(), ..Tally::default() });
        tallies.len() - 1
    });
    tallies[row].agents += 1;
    tallies[row].prompt_bytes += call.prompt.len() as u64;
    tallies[row].tools |= call.limits.tools.is_none_or(|tools| !tools.is_empty());
}
