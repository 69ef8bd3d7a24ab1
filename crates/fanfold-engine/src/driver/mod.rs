//! Performs the engine's effects on tokio. It decides nothing.

mod host;
mod link;
mod rehearsal;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use fanfold_core::{
    AgentDefinition, Backend, Call, CallId, Cost, Digest, Ending, Event, Job, Launch, Policy, Refusal, RunState,
    ScriptError, Stamped, WorkspaceState,
};
use fanfold_script::{Script, WorkflowRef};
use host::JobHandle;
use link::{Link, LinkedStep};
pub use rehearsal::{Rehearsal, RehearsedCall, foresee, rehearse};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use crate::{
    Command, Conclusion, Effect, Engine, Input, Journal, JournalError, Now, Past, Planner, Report, Setup, Start,
    journal::{Batch, Writer},
};

/// A commit costs as much CPU as a whole agent, and this is nothing beside a model's reply.
const GATHERING: Duration = Duration::from_millis(1);
/// With no more than this many at work, little would join a batch that waited.
const FEW_JOBS: usize = 2;

/// One pass over a script: the first launch, or a resume.
pub struct Leg {
    pub past: Past,
    pub launch: Launch,
    pub script: Script,
    pub args: Option<Value>,
    pub max_agents: u64,
    /// For the user, ahead of anything that the script says.
    pub notices: Vec<String>,
}

impl Leg {
    /// What the launch refers to by digest.
    pub(crate) fn texts(&self) -> Vec<Arc<str>> {
        self.args.iter().map(|args| args.to_string().into()).chain([self.script.source.clone()]).collect()
    }
}

/// The project and the machine, as a run needs them.
pub trait Surroundings: Send + Sync {
    /// A command that calls [`fanfold_script::serve`].
    fn interpreter(&self) -> std::process::Command;
    fn workflow(&self, reference: &WorkflowRef) -> Result<(PathBuf, Script), ScriptError>;
    fn agent_type(&self, name: &str) -> Result<Arc<AgentDefinition>, String>;
    fn workspace_state(&self, with_files: bool) -> WorkspaceState;
}

/// A live view of a run.
pub trait Observer {
    /// Gets each event once it is durable. `state` may already include later ones.
    fn event(&mut self, event: &Stamped, state: &RunState);
    /// The observer has seen all the events so far, or its `refresh` has passed.
    fn flush(&mut self, state: &RunState);
    /// How often it wants a `flush` while nothing happens.
    fn refresh(&self) -> Option<Duration>;
}

/// A command for a live run, and where the answer goes.
pub struct Control {
    pub command: Command,
    pub answer: oneshot::Sender<Result<String, String>>,
}

impl Control {
    pub fn unanswered(command: Command) -> Self {
        Self { command, answer: oneshot::channel().0 }
    }
}

pub struct LegEnd {
    pub state: RunState,
    /// The user wants another leg at once, in which only these calls run again.
    pub again: Option<Vec<CallId>>,
}

enum Message {
    Stepped(LinkedStep),
    Committed(Result<Batch, JournalError>),
    Job(CallId, Report, Option<oneshot::Sender<Cost>>),
}

/// Runs one leg to its end. The caller holds the run's lock.
pub async fn run(
    leg: Leg,
    journal: Journal,
    backend: Arc<dyn Backend>,
    surroundings: Arc<dyn Surroundings>,
    controls: &mut mpsc::UnboundedReceiver<Control>,
    observer: &mut dyn Observer,
) -> Result<LegEnd, JournalError> {
    let texts = leg.texts();
    let Leg { past, launch, script, args, max_agents, notices } = leg;
    let (outbox, inbox) = mpsc::unbounded_channel();
    let link = Link::new(&past, &journal, &launch, surroundings.clone())?;
    let (script_inputs, script_task) = link.spawn(outbox.clone());

    let path = journal.path().to_owned();
    let committed = outbox.clone();
    let durable = !launch.settings.dry_run;
    let mut writer = Writer::spawn(journal, durable, move |batch| drop(committed.send(Message::Committed(batch))))?;
    writer.next.texts = texts;

    let clock = Clock(Instant::now());
    let planner = planner(backend.clone(), surroundings.clone(), launch.settings.dry_run);
    let setup = Setup { past, launch: launch.clone(), script: script.clone(), args: args.clone(), planner, max_agents };
    let mut driver = Driver {
        engine: Engine::new(setup, clock.now()),
        clock,
        writer,
        flush_at: None,
        path,
        reader: None,
        broken: None,
        backend,
        policy: Arc::new(launch.settings.policy.clone()),
        workspace: launch.workspace.clone(),
        jobs: HashMap::new(),
        script_inputs,
        outbox,
        inbox,
        observer,
        conclusion: None,
    };
    notices.into_iter().for_each(|text| driver.feed(Input::Note(Event::Notice { call: None, text })));
    let Conclusion { ending, retries, again } = driver.until_concluded(controls).await;
    script_task.abort();

    let mut recovered = Vec::new();
    if !retries.is_empty() {
        let leg = Leg { past: driver.engine.past().clone(), launch, script, args, max_agents, notices: Vec::new() };
        recovered = rehearsal::confirm(retries, leg, &Journal::open(&driver.path)?, surroundings.clone()).await?;
    }
    let workspace = surroundings.workspace_state(driver.engine.past().history.touches_files());
    driver.engine.finish(ending, &recovered, workspace, clock.now());
    Ok(LegEnd { state: driver.close().await, again })
}

/// An unknown agent type fails its call like any other that cannot be had here, except that a dry run accepts it.
fn planner(backend: Arc<dyn Backend>, surroundings: Arc<dyn Surroundings>, dry_run: bool) -> Planner {
    Box::new(move |call: &Call| {
        if let (Some(name), None, false) = (&call.agent_type, &call.definition, dry_run) {
            surroundings.agent_type(name).map_err(Refusal::Unsupported)?;
        }
        backend.plan(call)
    })
}

#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn now(self) -> Now {
        Now { wall: wall_clock(), steady: self.0.elapsed().as_millis() as u64 }
    }
}

/// The time as events are stamped with it.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

struct Driver<'a> {
    engine: Engine,
    clock: Clock,
    writer: Writer,
    /// Set while a batch waits for more events.
    flush_at: Option<Instant>,
    path: PathBuf,
    /// Opened when an agent first continues from its turns.
    reader: Option<Journal>,
    /// Why the journal can no longer be written.
    broken: Option<ScriptError>,
    backend: Arc<dyn Backend>,
    policy: Arc<Policy>,
    workspace: PathBuf,
    jobs: HashMap<CallId, JobHandle>,
    script_inputs: mpsc::UnboundedSender<fanfold_script::Input>,
    outbox: mpsc::UnboundedSender<Message>,
    inbox: mpsc::UnboundedReceiver<Message>,
    observer: &'a mut dyn Observer,
    conclusion: Option<Conclusion>,
}

impl Driver<'_> {
    async fn until_concluded(&mut self, controls: &mut mpsc::UnboundedReceiver<Control>) -> Conclusion {
        let mut redraw = self.observer.refresh().map(|period| Instant::now() + period);
        loop {
            self.perform_effects();
            if let Some(conclusion) = self.conclusion.take() {
                return conclusion;
            }
            self.flush_when_due();
            let alarm = self.engine.next_alarm().and_then(|ms| self.clock.0.checked_add(Duration::from_millis(ms)));
            tokio::select! {
                biased;
                Some(Control { command, answer }) = controls.recv() => {
                    drop(answer.send(self.engine.command(command, self.clock.now())));
                }
                () = at(redraw) => {
                    self.observer.flush(&self.engine.past().state);
                    redraw = self.observer.refresh().map(|period| Instant::now() + period);
                }
                Some(message) = self.inbox.recv() => self.receive(message),
                () = at(alarm) => self.feed(Input::Tick),
                () = at(self.flush_at) => {}
            }
        }
    }

    /// Whatever is already queued joins the batch, so that it shares the wait for the disk. While several jobs are at
    /// work, so does what they report in the next moment.
    fn flush_when_due(&mut self) {
        if !self.inbox.is_empty() || !self.writer.can_flush() {
            return;
        }
        let now = Instant::now();
        let more_may_come = self.jobs.values().filter(|job| job.waiting.is_empty()).nth(FEW_JOBS).is_some();
        if !more_may_come || now >= *self.flush_at.get_or_insert(now + GATHERING) {
            self.flush_at = None;
            self.writer.flush();
        }
    }

    fn feed(&mut self, input: Input) {
        self.engine.handle(input, self.clock.now());
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Stepped(LinkedStep { step, loaded }) => {
                for (reference, path, Script { source, meta, .. }) in loaded {
                    self.feed(Input::Note(Event::Loaded { reference, path, source: Digest::of(&*source) }));
                    self.writer.next.texts.push(source);
                    self.feed(Input::Child(Box::new(meta)));
                }
                self.feed(Input::Stepped(step));
            }
            Message::Committed(batch) => self.committed(batch),
            Message::Job(call, report, answer) => {
                if matches!(report, Report::Ended(_)) {
                    self.jobs.remove(&call);
                } else if let (Some(job), Some(answer), None) = (self.jobs.get_mut(&call), answer, &self.broken) {
                    job.waiting.push_back(answer);
                }
                self.feed(Input::Job(call, report));
            }
        }
    }

    fn committed(&mut self, batch: Result<Batch, JournalError>) {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => return self.break_down(&error),
        };
        self.writer.acknowledge();
        let state = &self.engine.past().state;
        batch.events.iter().for_each(|(event, _)| self.observer.event(event, state));
        self.observer.flush(state);
        if let Some((last, _)) = batch.events.last() {
            self.feed(Input::Durable(last.seq));
        }
    }

    /// Nothing may be bought that cannot be recorded.
    fn break_down(&mut self, error: &JournalError) {
        let error = ScriptError::new(format!("the run stopped because {error}")).with_hint(error.remedy());
        self.broken = Some(error.clone());
        self.jobs.values_mut().for_each(|job| job.waiting.clear());
        self.feed(Input::End(Ending::Failed(error)));
    }

    fn perform_effects(&mut self) {
        while let Some(effect) = self.engine.next_effect() {
            match effect {
                Effect::Append(event, turn) => self.writer.next.events.push((event, turn)),
                Effect::Script(input) => drop(self.script_inputs.send(input)),
                Effect::Start(start) => self.start(start),
                Effect::Proceed(call, grant) => self.jobs.get_mut(&call).into_iter().for_each(|job| job.proceed(grant)),
                Effect::Signal(call, signal) => self.jobs.get(&call).into_iter().for_each(|job| job.signal(signal)),
                Effect::Conclude(conclusion) => self.conclusion = Some(conclusion),
            }
        }
    }

    fn start(&mut self, Start { id, attempt, call, plan, conversation, earlier, note }: Start) {
        let turns = conversation.map_or(Ok(Vec::new()), |after| self.reader()?.turns(id, after));
        let earlier: Result<Vec<_>, _> = earlier.into_iter().map(|span| self.reader()?.turns_in(span)).collect();
        match turns.and_then(|turns| Ok((turns, earlier?.concat()))) {
            Ok((turns, earlier)) => {
                let (policy, workspace) = (self.policy.clone(), self.workspace.clone());
                let posting = self.engine.past().state.postings.get(&id).cloned();
                let job = Job { id, attempt, call, plan, policy, workspace, turns, earlier, note, posting };
                self.jobs.insert(id, JobHandle::spawn(self.backend.clone(), job, self.outbox.clone()));
            }
            Err(error) => {
                self.break_down(&error);
                self.feed(Input::Job(id, Report::Ended(Err(fanfold_core::Halt::Stopped))));
            }
        }
    }

    fn reader(&mut self) -> Result<&Journal, JournalError> {
        let reader = self.reader.take().map_or_else(|| Journal::open(&self.path), Ok)?;
        Ok(self.reader.insert(reader))
    }

    /// Writes the last events, and gives the run as the journal has it.
    async fn close(mut self) -> RunState {
        self.perform_effects();
        while self.broken.is_none() && !self.writer.is_idle() {
            self.writer.flush();
            if let Some(Message::Committed(batch)) = self.inbox.recv().await {
                self.committed(batch);
            }
        }
        let recorded = self.broken.is_some().then(|| self.reader().and_then(Journal::past).ok()).flatten();
        drop(self.reader);
        self.writer.close();
        let mut state = recorded.unwrap_or_else(|| self.engine.into_past()).state;
        if let Some(error) = self.broken {
            state.abandon_leg();
            state.ending = Some(Ending::Failed(error));
        }
        state
    }
}

async fn at(instant: Option<Instant>) {
    match instant {
        Some(instant) => tokio::time::sleep_until(instant).await,
        None => std::future::pending().await,
    }
}
