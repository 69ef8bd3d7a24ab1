//! The script's process, with the project's files looked up on its behalf.
//!
//! Child workflows are loaded within the step that asks for them, so the time that takes cannot change a run's order.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use fanfold_core::{Call, Digest, Launch, ScriptError};
use fanfold_script::{Input, Request, Script, ScriptProcess, Step, WorkflowRef};
use tokio::{sync::mpsc, task::JoinHandle};

use super::{Message, Surroundings};
use crate::{Journal, JournalError, Past};

/// Each load yields, so without this a loop over a child that asks for nothing would never meet the script's limits.
const MOST_LOADS_IN_A_STEP: usize = 100_000;

pub(super) struct Link {
    surroundings: Arc<dyn Surroundings>,
    dry_run: bool,
    process: Option<ScriptProcess>,
    /// Child workflows as earlier legs read them.
    stored: HashMap<String, (PathBuf, String)>,
    /// The versions of children that this leg has put on record.
    seen: HashSet<(String, Digest)>,
    unknown_types: HashSet<String>,
}

#[derive(Default)]
pub(super) struct LinkedStep {
    pub step: Step,
    /// Each child workflow that was read for the first time in this leg, after its reference and path.
    pub loaded: Vec<(String, PathBuf, Script)>,
}

impl Link {
    pub fn new(
        past: &Past,
        journal: &Journal,
        launch: &Launch,
        surroundings: Arc<dyn Surroundings>,
    ) -> Result<Self, JournalError> {
        let mut stored = HashMap::new();
        for (reference, (path, source)) in &past.history.children {
            stored.insert(reference.clone(), (path.clone(), journal.text(*source)?));
        }
        let dry_run = launch.settings.dry_run;
        Ok(Self { surroundings, dry_run, process: None, stored, seen: HashSet::new(), unknown_types: HashSet::new() })
    }

    /// Steps on a task of its own, so that a busy script holds up neither agents nor Ctrl-C.
    pub fn spawn(mut self, outbox: mpsc::UnboundedSender<Message>) -> (mpsc::UnboundedSender<Input>, JoinHandle<()>) {
        let (inputs, mut queue) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            while let Some(input) = queue.recv().await {
                drop(outbox.send(Message::Stepped(self.step(input).await)));
            }
        });
        (inputs, task)
    }

    pub async fn step(&mut self, input: Input) -> LinkedStep {
        let (mut linked, mut inputs, mut loads) = (LinkedStep::default(), VecDeque::from([input]), 0);
        while let (Some(input), None) = (inputs.pop_front(), &linked.step.end) {
            let Step { requests, end, preceded_by } = self.exchange(input).await;
            linked.step.preceded_by += preceded_by;
            linked.step.end = end;
            for mut request in requests {
                match &mut request {
                    Request::Workflow { handle, reference } => {
                        inputs.push_back(Input::Load { handle: *handle, script: self.child(reference, &mut linked) });
                        loads += 1;
                        continue;
                    }
                    Request::Agent { call, .. } => self.define(call, &mut linked.step),
                    _ => {}
                }
                linked.step.requests.push(request);
            }
            if loads > MOST_LOADS_IN_A_STEP {
                let message = format!("the script started over {MOST_LOADS_IN_A_STEP} child workflows without waiting");
                linked.step.end = Some(Err(ScriptError::new(message).with_hint("look for an endless loop")));
            }
        }
        linked
    }

    async fn exchange(&mut self, input: Input) -> Step {
        match self.process.take().map_or_else(|| ScriptProcess::spawn(self.surroundings.interpreter()), Ok) {
            Ok(process) => self.process.insert(process).step(input).await,
            Err(error) => {
                Step::ending_in(ScriptError::new(format!("the script's process could not be started: {error}")))
            }
        }
    }

    fn define(&mut self, call: &mut Call, step: &mut Step) {
        let Some(name) = &call.agent_type else { return };
        match self.surroundings.agent_type(name) {
            Ok(definition) => call.definition = Some(definition),
            Err(message) if self.dry_run && self.unknown_types.insert(name.clone()) => {
                step.requests.push(Request::Warning { text: format!("a real run would throw: {message}") });
            }
            Err(_) => {}
        }
    }

    fn child(&mut self, reference: &WorkflowRef, linked: &mut LinkedStep) -> Result<Script, ScriptError> {
        let (WorkflowRef::Name(name) | WorkflowRef::Path(name)) = reference;
        let (path, script, news) = match (self.surroundings.workflow(reference), self.stored.get(name)) {
            (Ok((path, script)), stored) => {
                let changed = stored.is_some_and(|(_, source)| **source != *script.source);
                (
                    path,
                    script,
                    changed.then(|| format!("the child workflow {name} has changed since this run last ran")),
                )
            }
            (Err(_), Some((path, source))) if !path.exists() => {
                let news = format!("{} is gone, so the run's own copy of it is used", path.display());
                (path.clone(), Script::parse(name, source)?, Some(news))
            }
            (Err(error), _) => return Err(error),
        };
        if self.seen.insert((name.clone(), Digest::of(&*script.source))) {
            linked.step.requests.extend(news.map(|text| Request::Warning { text }));
            linked.loaded.push((name.clone(), path, script.clone()));
        }
        Ok(script)
    }
}
