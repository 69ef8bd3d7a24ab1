//! A stand-in for the engine, which answers as a dry run does.

use std::collections::VecDeque;

use fanfold_core::{Call, Cause, Failure, Outcome, Schema, ScriptError};
use fanfold_script::{Handle, Input, Limits, Request, Script, Vm, WorkflowRef};
use serde_json::{Value, json};

pub const META: &str = "export const meta = { name: 'test', description: 'A test' }";

/// The body begins on line 2.
pub fn script(body: &str) -> Script {
    Script::parse("test.js", &format!("{META}\n{body}")).unwrap()
}

pub fn start(body: &str) -> Input {
    Input::Start { script: script(body), args: None, budget: None }
}

pub fn run(body: &str) -> Run {
    Driver::default().run(script(body))
}

#[derive(Default)]
pub struct Driver {
    pub args: Option<Value>,
    pub budget: Option<u64>,
    pub limits: Limits,
    /// Names and sources.
    pub workflows: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Run {
    pub requests: Vec<Request>,
    pub end: Result<Value, ScriptError>,
}

impl Driver {
    /// A prompt such as `fail stalled` fails for that cause. Each call spends ten tokens.
    pub fn run(&self, script: Script) -> Run {
        let mut vm = Vm::within(self.limits);
        let mut inputs = VecDeque::from([Input::Start { script, args: self.args.clone(), budget: self.budget }]);
        let (mut requests, mut timers, mut now, mut spent) = (Vec::new(), Vec::<(u64, Handle)>::new(), 0, 0);
        loop {
            let input = inputs.pop_front().unwrap_or_else(|| {
                timers.sort_unstable();
                assert!(!timers.is_empty(), "the script waits for nothing");
                let (due, handle) = timers.remove(0);
                now = due;
                Input::Fire { handle }
            });
            let step = vm.step(input);
            for request in &step.requests {
                match request {
                    Request::Agent { handle, call } => {
                        spent += 10;
                        inputs.push_back(Input::Settle { handle: *handle, outcome: answer(call), spent });
                    }
                    Request::Timer { handle, ms } => timers.push((now + ms, *handle)),
                    Request::ClearTimer { handle } => timers.retain(|(_, timer)| timer != handle),
                    Request::Workflow { handle, reference } => {
                        inputs.push_back(Input::Load { handle: *handle, script: self.load(reference) });
                    }
                    _ => {}
                }
            }
            requests.extend(step.requests);
            if let Some(end) = step.end {
                return Run { requests, end };
            }
        }
    }

    fn load(
        &self,
        (WorkflowRef::Name(wanted) | WorkflowRef::Path(wanted)): &WorkflowRef,
    ) -> Result<Script, ScriptError> {
        match self.workflows.iter().find(|(name, _)| name == wanted) {
            Some((name, source)) => Script::parse(name, source),
            None => Err(ScriptError::new(format!("there is no workflow {wanted}")).with_hint("list them")),
        }
    }
}

fn answer(call: &Call) -> Outcome {
    match call.prompt.strip_prefix("fail ").and_then(|cause| serde_json::from_value::<Cause>(json!(cause)).ok()) {
        Some(cause) => Outcome::Failure(Failure::new(cause, "it went wrong")),
        None => Outcome::Value(call.schema.as_deref().map_or(json!("ok"), Schema::fill)),
    }
}

impl Run {
    #[track_caller]
    pub fn value(&self) -> Value {
        self.end.clone().unwrap()
    }

    #[track_caller]
    pub fn error(&self) -> ScriptError {
        self.end.clone().unwrap_err()
    }

    pub fn calls(&self) -> Vec<&Call> {
        self.pick(|request| if let Request::Agent { call, .. } = request { Some(&**call) } else { None })
    }

    pub fn logs(&self) -> Vec<&str> {
        self.pick(|request| if let Request::Log { text } = request { Some(&**text) } else { None })
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.pick(|request| if let Request::Warning { text } = request { Some(&**text) } else { None })
    }

    pub fn pick<'a, T>(&'a self, pick: impl FnMut(&'a Request) -> Option<T>) -> Vec<T> {
        self.requests.iter().filter_map(pick).collect()
    }
}

pub fn line(error: &ScriptError) -> Option<u32> {
    error.location.as_ref().map(|location| location.line)
}
