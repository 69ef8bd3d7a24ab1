//! Runs a script in QuickJS, one step at a time.

mod collation;
mod heap;
mod host;
mod modules;
mod options;
mod outbox;
mod reruns;
mod values;

use std::{rc::Rc, sync::Arc};

use fanfold_core::{Outcome, ScriptError};
use rquickjs::{Context, Ctx, Function, Object, Persistent, Runtime, context::intrinsic, function::IntoArgs, qjs};

use crate::{Handle, Input, Limits, Step, script::Role};
use host::Host;
pub use host::absent_global_hint;
pub use options::{UnknownOption, unknown_option};
pub(crate) use outbox::Outbox;

/// Leaves room in the 2 MiB that a Rust thread has by default.
const SHARED_THREAD_STACK: usize = 1 << 20;

/// Without `performance`, which is a clock, and `WeakRef`, which shows when garbage is collected.
type Intrinsics = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::Proxy,
    intrinsic::MapSet,
    intrinsic::TypedArrays,
    intrinsic::Promise,
);

/// One script's run, in this process. It stops most endless loops but not all, so run users' scripts in a
/// [`ScriptProcess`](crate::ScriptProcess).
pub struct Vm {
    host: Rc<Host>,
    stack: usize,
    /// Made by the first step, so that a failure is that step's.
    realm: Option<Realm>,
}

struct Realm {
    /// The `Entry` of `js/prelude/index.js`. Declared first, because it must be dropped before the context.
    entry: Persistent<Object<'static>>,
    context: Context,
}

impl Default for Vm {
    fn default() -> Self {
        Self::new()
    }
}

impl Vm {
    pub fn new() -> Self {
        Self::within(Limits::default())
    }

    pub fn within(limits: Limits) -> Self {
        Self::on_stack(Arc::new(Outbox::new(limits)), SHARED_THREAD_STACK)
    }

    /// One that can run [`again`](Self::again) cheaply, and keeps each request's [`trace`](Self::trace). Its thread needs
    /// twice `stack`.
    pub fn for_reruns(limits: Limits, stack: usize) -> Self {
        Self { host: Rc::new(Host::for_reruns(Arc::new(Outbox::new(limits)))), stack, realm: None }
    }

    /// Starts afresh, keeping only compiled scripts and checked schemas.
    pub fn again(&mut self) {
        self.realm = None;
        self.host = Rc::new(self.host.successor());
    }

    /// The frames that were on the stack when a request was made, innermost first. Given once.
    pub fn trace(&self, handle: Handle) -> Option<String> {
        self.host.reruns.as_ref()?.borrow_mut().traces.remove(&handle)
    }

    /// Whether the script was stopped for passing one of its [`Limits`].
    pub fn passed_limit(&self) -> bool {
        self.host.outbox.is_halted()
    }

    pub(crate) fn on_stack(outbox: Arc<Outbox>, stack: usize) -> Self {
        Self { host: Rc::new(Host::new(outbox)), stack, realm: None }
    }

    /// Gives the script `input` and runs it until it has nothing to do. Once it has ended, steps are empty.
    pub fn step(&mut self, input: Input) -> Step {
        self.advance(input);
        self.host.outbox.take()
    }

    /// Runs a step, and leaves what it produced in the outbox.
    pub(crate) fn advance(&mut self, input: Input) {
        if let Input::Several(inputs) = input {
            for (index, input) in inputs.into_iter().enumerate() {
                if self.host.outbox.begin_unless_filled(index) {
                    self.advance(input);
                }
            }
        } else if !self.host.outbox.is_closed()
            && let Err(error) = self.run(input)
        {
            self.host.end(Err(ScriptError::new(format!("the script could not be run: {error}"))));
        }
    }

    fn run(&mut self, input: Input) -> rquickjs::Result<()> {
        let realm = match &self.realm {
            Some(realm) => realm,
            None => self.realm.insert(Realm::new(&self.host, self.stack)?),
        };
        self.host.begin_step();
        realm.context.with(|ctx| {
            // SAFETY: the context is live and locked. QuickJS measures its stack from here, and callers' depths vary.
            unsafe { qjs::JS_UpdateStackTop(qjs::JS_GetRuntime(ctx.as_raw().as_ptr())) };
            let entry = realm.entry.clone().restore(&ctx)?;
            let escaped = match deliver(&ctx, &entry, &self.host, input) {
                Ok(()) => ctx.drain_jobs().err().map(|job| job.into_value(&ctx)).transpose()?,
                Err(rquickjs::Error::Exception) => Some(ctx.catch()),
                Err(error) => return Err(error),
            };
            self.host.finish_step(escaped);
            Ok(())
        })
    }
}

impl Realm {
    fn new(host: &Rc<Host>, stack: usize) -> rquickjs::Result<Self> {
        let runtime = Runtime::new_with_alloc(host.heap())?;
        runtime.set_max_stack_size(stack);
        let watched = Rc::clone(host);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.must_stop())));
        let context = Context::custom::<Intrinsics>(&runtime)?;
        let entry = context.with(|ctx| {
            if host.reruns.is_some() {
                reruns::deepen_traces(&ctx)?;
            }
            let install: Function = modules::load(&ctx, "prelude/index.js")?.get("install")?;
            let entry: Object = install.call((host.bindings(&ctx)?,))?;
            rquickjs::Result::Ok(Persistent::save(&ctx, entry))
        })?;
        Ok(Self { entry, context })
    }
}

fn deliver<'js>(ctx: &Ctx<'js>, entry: &Object<'js>, host: &Host, input: Input) -> rquickjs::Result<()> {
    match input {
        Input::Start { script, args, budget } => {
            let args = args.map(|args| values::to_js(ctx, &args)).transpose()?;
            let body = host.compile(ctx, host.admit(script, Role::Root))?;
            call(entry, "start", (body, args, budget.map(|total| total as f64)))
        }
        Input::Settle { handle, outcome, spent } => {
            call(entry, "spend", (spent as f64,))?;
            let answer = Object::new(ctx.clone())?;
            match outcome {
                Outcome::Value(value) => answer.set("value", values::to_js(ctx, &value)?)?,
                Outcome::Failure(failure) => {
                    answer.set("cause", failure.cause.to_string())?;
                    answer.set("message", failure.message)?;
                    answer.set("throws", failure.cause.throws())?;
                }
            }
            call(entry, "resume", (handle.0 as f64, answer))
        }
        Input::Fire { handle } => call(entry, "resume", (handle.0 as f64,)),
        Input::Load { handle, script } => {
            let loaded = Object::new(ctx.clone())?;
            match script {
                Ok(script) => loaded.set("script", host.admit(script, Role::Child))?,
                Err(error) => loaded.set("refusal", host::refusal(ctx, &error)?)?,
            }
            call(entry, "resume", (handle.0 as f64, loaded))
        }
        Input::Several(_) => unreachable!("`advance` gives them one at a time"),
    }
}

fn call<'js>(entry: &Object<'js>, name: &str, arguments: impl IntoArgs<'js>) -> rquickjs::Result<()> {
    entry.get::<_, Function>(name)?.call(arguments)
}
