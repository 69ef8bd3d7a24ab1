//! Keeps deep nesting from overflowing the stack, since oxc recurses with no limit of its own.

use fanfold_core::ScriptError;
use rquickjs::{Context, Module, Runtime, context::intrinsic};

use super::{Fault, Role, offset_of_frame, wrap};

/// A level of nesting takes at least a byte, so a source this small is safe on a stack in proportion to it.
const SMALL_SOURCE_BYTES: usize = 48 << 10;
/// Enough for oxc even unoptimised. Only the part that is used takes memory.
const STACK_PER_LEVEL: usize = 12 << 10;
const BASE_STACK: usize = 2 << 20;

/// Lets QuickJS nest a few thousand levels, which is far fewer than `SMALL_SOURCE_BYTES`.
const TRIAL_STACK: usize = 1 << 20;
const TRIAL_NAME: &str = "trial";

pub fn too_deep(offset: Option<usize>) -> Fault {
    let error =
        ScriptError::new("the script is nested too deeply").with_hint("give the inner parts names of their own");
    Fault { error, offset }
}

/// The bytes of stack that parsing `source` and walking its tree can take.
pub fn stack_for(source: &str) -> usize {
    BASE_STACK + STACK_PER_LEVEL * source.len().min(SMALL_SOURCE_BYTES)
}

/// Runs `parse` on a stack that is deep enough for `source`.
pub fn with_room_for<T: Send>(source: &str, parse: impl FnOnce() -> Result<T, Fault> + Send) -> Result<T, Fault> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(stack_for(source)).spawn_scoped(scope, || {
            if source.len() > SMALL_SOURCE_BYTES {
                trial(source)?;
            }
            parse()
        });
        thread.map_err(no_room)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Compiles the source, without running it, in QuickJS, whose parser does watch its stack.
fn trial(source: &str) -> Result<(), Fault> {
    let runtime = Runtime::new().map_err(no_room)?;
    runtime.set_max_stack_size(TRIAL_STACK);
    let context = Context::custom::<(intrinsic::Eval, intrinsic::RegExpCompiler)>(&runtime).map_err(no_room)?;
    // The real `export` is not known yet. Blanking a lookalike in a string or comment changes no nesting.
    let exports = source.match_indices("export").map(|(at, _)| at).filter(|&at| {
        let rest = source[at + "export".len()..].trim_start();
        rest.starts_with("const") || rest.starts_with("/*")
    });
    context.with(|ctx| {
        if Module::declare(ctx.clone(), TRIAL_NAME, wrap(source, exports, Role::Root)).is_ok() {
            return Ok(());
        }
        let thrown = ctx.catch().into_exception();
        let message = thrown.as_ref().and_then(|thrown| thrown.message()).unwrap_or_default();
        let stack = thrown.and_then(|thrown| thrown.stack()).unwrap_or_default();
        let offset = stack.lines().find_map(|frame| offset_of_frame(source, frame, TRIAL_NAME, Role::Root));
        Err(if message.contains("stack") {
            too_deep(offset)
        } else {
            let hint = "a script is plain JavaScript, with no imports and no export but `meta`";
            Fault { error: ScriptError::new(format!("SyntaxError: {message}")).with_hint(hint), offset }
        })
    })
}

fn no_room(cause: impl std::fmt::Display) -> Fault {
    Fault { error: ScriptError::new(format!("there is not enough memory to parse the script: {cause}")), offset: None }
}
