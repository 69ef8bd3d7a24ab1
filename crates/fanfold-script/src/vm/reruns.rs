//! What a [`Vm`](crate::Vm) keeps when it runs one script many times over, and says where each request came from.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::CString,
    slice,
};

use rquickjs::{Ctx, Function, Object, Value, qjs};

use crate::Handle;

/// Enough to see through `patterns` and `parallel` to the script's own line.
const TRACED_FRAMES: u32 = 40;

#[derive(Default)]
pub struct Reruns {
    /// By the script's number.
    bytecode: HashMap<usize, Vec<u8>>,
    /// The frames that were on the stack at each request.
    pub traces: HashMap<Handle, String>,
}

/// Must come before the prelude, which takes the setting away.
pub fn deepen_traces(ctx: &Ctx) -> rquickjs::Result<()> {
    ctx.globals().get::<_, Object>("Error")?.set("stackTraceLimit", TRACED_FRAMES)
}

impl Reruns {
    /// Evaluates `source`, which is compiled only the first time.
    pub fn evaluate<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        script: usize,
        name: &str,
        source: impl FnOnce() -> String,
    ) -> rquickjs::Result<Function<'js>> {
        let bytecode = match self.bytecode.entry(script) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(compile(ctx, name, &source())?),
        };
        let raw = ctx.as_raw().as_ptr();
        // SAFETY: this process's QuickJS wrote the bytecode, and `JS_EvalFunction` takes over the reference given to it.
        let function = unsafe {
            let read = qjs::JS_ReadObject(raw, bytecode.as_ptr(), bytecode.len() as _, qjs::JS_READ_OBJ_BYTECODE as _);
            Value::from_raw(ctx.clone(), checked(qjs::JS_EvalFunction(raw, checked(read)?))?)
        };
        function.get()
    }
}

/// rquickjs writes bytecode for modules alone, and a script is not one.
fn compile(ctx: &Ctx, name: &str, source: &str) -> rquickjs::Result<Vec<u8>> {
    let (raw, name, text) = (ctx.as_raw().as_ptr(), CString::new(name)?, [source, "\0"].concat());
    let flags = qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_STRICT | qjs::JS_EVAL_FLAG_COMPILE_ONLY;
    // SAFETY: the context is live and locked, both strings end in a NUL, and the value and the buffer are each freed once.
    unsafe {
        let compiled = checked(qjs::JS_Eval(raw, text.as_ptr().cast(), source.len() as _, name.as_ptr(), flags as _))?;
        let mut length = 0;
        let buffer = qjs::JS_WriteObject(raw, &raw mut length, compiled, qjs::JS_WRITE_OBJ_BYTECODE as _);
        qjs::JS_FreeValue(raw, compiled);
        if buffer.is_null() {
            return Err(rquickjs::Error::Exception);
        }
        let bytecode = slice::from_raw_parts(buffer, length as usize).to_vec();
        qjs::js_free(raw, buffer.cast());
        Ok(bytecode)
    }
}

fn checked(value: qjs::JSValue) -> rquickjs::Result<qjs::JSValue> {
    // SAFETY: this only reads the value's tag.
    if unsafe { qjs::JS_IsException(value) } { Err(rquickjs::Error::Exception) } else { Ok(value) }
}
