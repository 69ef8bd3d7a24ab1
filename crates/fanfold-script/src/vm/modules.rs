//! The JavaScript that fanfold ships. Only the prelude is loaded for every script; it asks for the rest when needed.

use std::sync::OnceLock;

use rquickjs::{Ctx, Exception, Module, Object, WriteOptions};

const SOURCES: [(&str, &str); 3] = [
    ("prelude", include_str!("../../js/prelude.js")),
    ("inspect", include_str!("../../js/inspect.js")),
    ("locale", include_str!("../../js/locale.js")),
];

/// Compiling costs more than all the rest of making a `Vm`, so a process does it once.
static BYTECODE: [OnceLock<Vec<u8>>; SOURCES.len()] = [const { OnceLock::new() }; SOURCES.len()];

/// Runs a module and gives its exports.
pub fn load<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Object<'js>> {
    let Some(((_, source), bytecode)) = SOURCES.iter().zip(&BYTECODE).find(|((known, _), _)| *known == name) else {
        return Err(Exception::throw_internal(ctx, &format!("there is no module {name}")));
    };
    let module = if let Some(bytecode) = bytecode.get() {
        // SAFETY: this process's QuickJS wrote the bytecode, just below, and it lives as long as the process.
        unsafe { Module::load(ctx.clone(), bytecode)? }
    } else {
        let module = Module::declare(ctx.clone(), format!("fanfold:{name}"), *source)?;
        let written = module.write(WriteOptions { strip_source: true, ..WriteOptions::default() })?;
        bytecode.get_or_init(|| written);
        module
    };
    module.eval()?.0.namespace()
}
