//! The native half of the prelude. `js/host.d.ts` describes it as JavaScript sees it.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fanfold_core::{Location, ScriptError, Session, excerpt, fence};
use rquickjs::{Ctx, Exception, FromJs, Function, Object, Value, context::EvalOptions};

use super::{
    Outbox,
    collation::Collators,
    heap::Heap,
    modules,
    options::{self, Rejection, Schemas},
    reruns::Reruns,
    values::{self, Text},
};
use crate::{
    Handle, Request, Script, WorkflowRef,
    limits::CpuClock,
    script::{Mishap, Role, unpacking},
};

/// Warnings can quote data, so a loop can make each one differ.
const MAX_WARNINGS: usize = 100;
const MAX_WARNING_CHARS: usize = 1000;

/// Globals that people expect, and what to do without them.
const ABSENT: [(&[&str], &str); 4] = [
    (
        &["process", "require", "fetch", "Buffer", "__dirname", "module"],
        "a script has no access to the machine: pass values in through args, or have an agent do the work",
    ),
    (
        &["performance", "crypto", "Temporal"],
        "a script has no clock and no chance: pass a time or a seed in through args",
    ),
    (&["Intl"], "use localeCompare() and toLocaleString(), which behave as in en-US"),
    (&["structuredClone"], "use JSON.parse(JSON.stringify(value))"),
];

type Outcome<T> = rquickjs::Result<T>;

pub struct Host {
    pub outbox: Arc<Outbox>,
    pub reruns: Option<Rc<RefCell<Reruns>>>,
    scripts: RefCell<Vec<(Script, Role)>>,
    schemas: RefCell<Schemas>,
    collators: RefCell<Collators>,
    warned: RefCell<HashSet<String>>,
    /// The calls that were quarantined, as every later send of their sessions is.
    quarantined: RefCell<HashSet<u64>>,
    handles: Cell<u64>,
    /// Set when the step is first checked, so that a short one never reads the clock.
    deadline: Cell<Option<Duration>>,
    hung: Cell<bool>,
    exhausted: Rc<Cell<bool>>,
}

/// An exception, as the prelude describes it.
struct Thrown {
    message: String,
    frames: String,
    /// The whole error, if the exception came from [`refusal`].
    refusal: Option<ScriptError>,
}

impl<'js> FromJs<'js> for Thrown {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Outcome<Self> {
        let thrown = Object::from_js(ctx, value)?;
        let refusal: Option<String> = thrown.get("refusal")?;
        Ok(Self {
            message: thrown.get::<_, Text>("message")?.0,
            frames: thrown.get::<_, Text>("frames")?.0,
            refusal: refusal.and_then(|json| serde_json::from_str(&json).ok()),
        })
    }
}

/// Why a child workflow cannot run, in a form that the prelude can throw and later hand back.
pub fn refusal<'js>(ctx: &Ctx<'js>, error: &ScriptError) -> Outcome<Value<'js>> {
    let json = serde_json::json!(error).to_string();
    values::to_js(ctx, &serde_json::json!({ "message": error.message, "json": json }))
}

impl Host {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self {
            outbox,
            reruns: None,
            scripts: RefCell::default(),
            schemas: RefCell::default(),
            collators: RefCell::default(),
            warned: RefCell::default(),
            quarantined: RefCell::default(),
            handles: Cell::default(),
            deadline: Cell::default(),
            hung: Cell::default(),
            exhausted: Rc::default(),
        }
    }

    pub fn for_reruns(outbox: Arc<Outbox>) -> Self {
        Self { reruns: Some(Rc::default()), ..Self::new(outbox) }
    }

    /// The host of the next run.
    pub fn successor(&self) -> Self {
        Self {
            reruns: self.reruns.clone(),
            scripts: self.scripts.take().into(),
            schemas: self.schemas.take().into(),
            ..Self::new(Arc::new(Outbox::new(self.outbox.limits)))
        }
    }

    pub fn heap(&self) -> Heap {
        Heap::new(self.outbox.limits.memory, Rc::clone(&self.exhausted))
    }

    pub fn bindings<'js>(self: &Rc<Self>, ctx: &Ctx<'js>) -> Outcome<Object<'js>> {
        let bindings = Object::new(ctx.clone())?;
        macro_rules! bind {
            ($name:literal, $host:ident, $function:expr) => {{
                let $host = Rc::clone(self);
                bindings.set($name, Function::new(ctx.clone(), $function)?)?;
            }};
        }
        bind!("agent", host, move |ctx, prompt: Value<'js>, options, phase| {
            host.call(&ctx, "agent", options::read(&prompt, &[options]), phase)
        });
        bind!("send", host, move |ctx, prompt: Value<'js>, options: Vec<_>, phase, after, origin: Exception<'js>| {
            let mut reading = options::read(&prompt, &options);
            reading.iter_mut().for_each(|reading| reading.call.session = Some(Session { after }));
            // A send waits its turn, and by then the stack no longer shows who made it.
            host.call(&ctx, "send", reading, phase).inspect(|handle| {
                if let Some(reruns) = &host.reruns {
                    let frames = origin.stack().unwrap_or_default();
                    reruns.borrow_mut().traces.insert(Handle(*handle as u64), frames);
                }
            })
        });
        bind!("step", host, move |ctx: Ctx<'js>, name: String, arguments: Vec<_>, phase| {
            host.call(&ctx, &format!("fanfold.{name}"), options::read_step(&ctx, &name, &arguments), phase)
        });
        bindings.set("fence", Function::new(ctx.clone(), |Text(text)| fence(&text))?)?;
        bind!("timer", host, move |ctx, ms| host.ask(&ctx, 0, |handle| Request::Timer { handle, ms }));
        bind!("clearTimer", host, move |ctx, id| host.push(&ctx, 0, Request::ClearTimer { handle: Handle(id) }));
        bind!("workflow", host, move |ctx, Text(text), is_path: bool| {
            let bytes = text.len();
            let reference = if is_path { WorkflowRef::Path(text) } else { WorkflowRef::Name(text) };
            host.ask(&ctx, bytes, |handle| Request::Workflow { handle, reference })
        });
        bind!("checkArgs", host, move |ctx: Ctx<'js>, script, args| host.check_args(&ctx, script, args));
        bind!("compile", host, move |ctx: Ctx<'js>, script| host.compile(&ctx, script));
        bind!("phase", host, move |ctx, Text(title)| host.push(&ctx, title.len(), Request::Phase { title }));
        bind!("log", host, move |ctx, Text(text)| host.push(&ctx, text.len(), Request::Log { text }));
        bind!("warn", host, move |ctx, Text(text), frames: Option<Text>| host.warn(&ctx, &text, frames));
        bind!("swallowed", host, move |ctx, thrown, call: Option<u64>| {
            let error = host.explain(thrown);
            host.push(&ctx, error.message.len(), Request::Swallowed { error, call: call.map(Handle) })
        });
        bind!("returned", host, move |json| host.returned(json));
        bind!("threw", host, move |thrown| host.end(Err(host.explain(thrown))));
        bind!("compare", host, move |ctx, Text(left), Text(right), Text(settings)| {
            let order = host.collators.borrow_mut().compare(&left, &right, settings);
            order.map_err(|message| Exception::throw_range(&ctx, &message))
        });
        bindings.set("load", Function::new(ctx.clone(), |ctx: Ctx<'js>, name: String| modules::load(&ctx, &name))?)?;
        Ok(bindings)
    }

    /// Keeps a script, to compile it and to find its lines, and gives its number.
    pub fn admit(&self, script: Script, role: Role) -> usize {
        let mut scripts = self.scripts.borrow_mut();
        let same =
            |(known, was): &(Script, Role)| *was == role && known.file == script.file && known.source == script.source;
        scripts.iter().position(same).unwrap_or_else(|| {
            scripts.push((script, role));
            scripts.len() - 1
        })
    }

    pub fn compile<'js>(&self, ctx: &Ctx<'js>, number: usize) -> Outcome<Function<'js>> {
        let (script, role) = self.scripts.borrow()[number].clone();
        if let Some(reruns) = &self.reruns {
            return reruns.borrow_mut().evaluate(ctx, number, &script.frame_name(), || script.as_function(role));
        }
        let mut options = EvalOptions::default();
        options.filename = Some(script.frame_name());
        ctx.eval_with_options(script.as_function(role), options)
    }

    pub fn begin_step(&self) {
        self.deadline.set(None);
    }

    /// QuickJS asks this every few thousand operations.
    pub fn must_stop(&self) -> bool {
        let now = CpuClock::Thread.now();
        let deadline = self.deadline.get().unwrap_or(now + self.outbox.limits.cpu);
        self.deadline.set(Some(deadline));
        self.hung.set(self.hung.get() || now > deadline);
        self.hung.get() || self.exhausted.get() || self.outbox.is_closed()
    }

    /// `escaped` is an exception that no promise took: an interruption, or an error in compiling.
    pub fn finish_step(&self, escaped: Option<Value>) {
        let error = escaped.map(|escaped| {
            let exception = escaped.into_exception();
            ScriptError {
                location: exception.as_ref().and_then(|exception| self.locate(&exception.stack()?)),
                ..ScriptError::new(exception.and_then(|it| it.message()).unwrap_or_else(|| "the script failed".into()))
            }
        });
        if let Some(error) = error.or_else(|| self.passed_limit()) {
            self.end(Err(error));
        }
    }

    /// A script that has passed a limit fails for that, whatever it made of the exception.
    pub fn end(&self, end: Result<serde_json::Value, ScriptError>) {
        match self.passed_limit() {
            Some(error) => self.outbox.halt(ScriptError { location: end.err().and_then(|it| it.location), ..error }),
            None => self.outbox.end(end),
        }
    }

    fn passed_limit(&self) -> Option<ScriptError> {
        let limits = &self.outbox.limits;
        self.exhausted.get().then(|| limits.out_of_memory()).or_else(|| self.hung.get().then(|| limits.hung()))
    }

    fn returned(&self, Text(json): Text) {
        if json.len() > self.outbox.limits.text {
            return self.end(Err(self.outbox.limits.too_much_text()));
        }
        self.end(values::from_json(&json).map_err(|fault| ScriptError::new(format!("the script's result {fault}"))));
    }

    /// Asks for the call that the arguments of `function` were read as.
    fn call(
        &self,
        ctx: &Ctx,
        function: &str,
        reading: Result<options::Reading, Rejection>,
        phase: Option<Text>,
    ) -> Outcome<f64> {
        let reading = reading.and_then(|mut reading| {
            let earlier = reading.call.session.and_then(|session| session.after);
            reading.quarantine(earlier.is_some_and(|earlier| self.quarantined.borrow().contains(&earlier)))?;
            if let Some(json) = reading.schema.take() {
                let (schema, bytes) = self.schemas.borrow_mut().intern(json)?;
                reading.call.schema = Some(schema);
                reading.bytes += bytes;
            }
            Ok(reading)
        });
        match reading {
            Ok(options::Reading { mut call, warnings, bytes, .. }) => {
                warnings.iter().try_for_each(|warning| self.warn(ctx, warning, None))?;
                let phase = phase.map(|Text(phase)| phase).unwrap_or_default();
                let bytes = bytes + phase.len();
                call.phase = call.phase.or((!phase.is_empty()).then_some(phase));
                self.ask(ctx, bytes, |handle| {
                    self.quarantined.borrow_mut().extend(call.limits.quarantined.then_some(handle.0));
                    Request::Agent { handle, call: Box::new(call) }
                })
            }
            Err(Rejection::Invalid(fault)) => {
                let message = format!("{function}(): {fault}");
                self.warn(ctx, &message, None)?;
                // `Exception::throw_type` would cut the message at 256 bytes.
                let type_error: Function = ctx.globals().get("TypeError")?;
                Err(ctx.throw(type_error.call((message,))?))
            }
            Err(Rejection::Thrown(error)) => Err(error),
        }
    }

    fn check_args<'js>(&self, ctx: &Ctx<'js>, script: usize, json: Option<Text>) -> Outcome<Option<Value<'js>>> {
        let args = json.map(|Text(json)| values::from_json(&json)).transpose();
        let checked = args
            .map_err(|fault| ScriptError::new(format!("the value given as args {fault}")))
            .and_then(|args| self.scripts.borrow()[script].0.check_args(args.as_ref()));
        checked.err().map(|error| refusal(ctx, &error)).transpose()
    }

    /// Makes a request that will be answered, and gives its handle.
    fn ask(&self, ctx: &Ctx, bytes: usize, request: impl FnOnce(Handle) -> Request) -> Outcome<f64> {
        let handle = self.handles.get() + 1;
        self.handles.set(handle);
        if let Some(reruns) = &self.reruns {
            let frames = stack(ctx).unwrap_or_default();
            reruns.borrow_mut().traces.insert(Handle(handle), frames);
        }
        self.push(ctx, bytes, request(Handle(handle))).map(|()| handle as f64)
    }

    fn push(&self, ctx: &Ctx, bytes: usize, request: Request) -> Outcome<()> {
        let swallowed_at = if let Request::Swallowed { error, .. } = &request { error.location.clone() } else { None };
        let Err(error) = self.passed_limit().map_or_else(|| self.outbox.push(request, bytes), Err) else {
            return Ok(());
        };
        self.outbox.halt(ScriptError { location: swallowed_at.or_else(|| self.here(ctx)), ..error });
        Err(Exception::throw_internal(ctx, "the script has passed a limit"))
    }

    /// Warns once, at the place in `frames` or else where the script is now.
    fn warn(&self, ctx: &Ctx, text: &str, frames: Option<Text>) -> Outcome<()> {
        let message = excerpt(text, MAX_WARNING_CHARS);
        if self.warned.borrow().len() == MAX_WARNINGS || !self.warned.borrow_mut().insert(message.clone()) {
            return Ok(());
        }
        let location = frames.map_or_else(|| self.here(ctx), |Text(frames)| self.locate(&frames));
        self.push(ctx, 0, Request::Warning { text: ScriptError { message, location, hint: None }.to_string() })
    }

    fn explain(&self, Thrown { message, frames, refusal }: Thrown) -> ScriptError {
        let error = refusal.unwrap_or_else(|| ScriptError { hint: hint_for(&message), ..ScriptError::new(message) });
        let mishap = if unpacking::has_failed(&error.message, &frames) { Mishap::Unpacking } else { Mishap::Other };
        ScriptError { location: error.location.or_else(|| self.locate_as(mishap, &frames)), ..error }
    }

    fn here(&self, ctx: &Ctx) -> Option<Box<Location>> {
        self.locate(&stack(ctx)?)
    }

    fn locate(&self, frames: &str) -> Option<Box<Location>> {
        self.locate_as(if self.hung.get() { Mishap::Hang } else { Mishap::Other }, frames)
    }

    /// The innermost frame that is in a user's script.
    fn locate_as(&self, mishap: Mishap, frames: &str) -> Option<Box<Location>> {
        let scripts = self.scripts.borrow();
        frames
            .lines()
            .find_map(|frame| scripts.iter().rev().find_map(|(script, role)| script.locate(frame, *role, mishap)))
    }
}

fn stack(ctx: &Ctx) -> Option<String> {
    Exception::from_message(ctx.clone(), "").ok()?.stack()
}

fn hint_for(message: &str) -> Option<String> {
    if message == "RangeError: Maximum call stack size exceeded" {
        return Some("look for a function that calls itself without end".into());
    }
    absent_global_hint(message.strip_circumfix("ReferenceError: ", " is not defined")?)
}

/// What to do without a global that people expect.
pub fn absent_global_hint(name: &str) -> Option<String> {
    ABSENT.iter().find(|(names, _)| names.contains(&name)).map(|(_, hint)| (*hint).to_owned())
}
