//! The JavaScript that fanfold ships. Only the prelude is loaded for every script; it asks for the rest when needed.

use std::sync::OnceLock;

use rquickjs::{Ctx, Exception, Module, Object, WriteOptions};

/// The files of a folder import each other, so each comes after those that it needs.
const SOURCES: &[(&str, &str)] = &[
    ("prelude/builtins.js", include_str!("../../js/prelude/builtins.js")),
    ("prelude/index.js", include_str!("../../js/prelude/index.js")),
    ("inspect", include_str!("../../js/inspect.js")),
    ("locale", include_str!("../../js/locale.js")),
    ("once", include_str!("../../js/once.js")),
    ("patterns/text.js", include_str!("../../js/patterns/text.js")),
    ("patterns/schema.js", include_str!("../../js/patterns/schema.js")),
    ("patterns/crew.js", include_str!("../../js/patterns/crew.js")),
    ("patterns/roles.js", include_str!("../../js/patterns/roles.js")),
    ("patterns/classify.js", include_str!("../../js/patterns/classify.js")),
    ("patterns/merge.js", include_str!("../../js/patterns/merge.js")),
    ("patterns/verify.js", include_str!("../../js/patterns/verify.js")),
    ("patterns/generate.js", include_str!("../../js/patterns/generate.js")),
    ("patterns/tournament.js", include_str!("../../js/patterns/tournament.js")),
    ("patterns/loop.js", include_str!("../../js/patterns/loop.js")),
    ("patterns/waves.js", include_str!("../../js/patterns/waves.js")),
    ("patterns/retry.js", include_str!("../../js/patterns/retry.js")),
    ("patterns/tally.js", include_str!("../../js/patterns/tally.js")),
    ("patterns/edges.js", include_str!("../../js/patterns/edges.js")),
    ("patterns/change.js", include_str!("../../js/patterns/change.js")),
    ("patterns/index.js", include_str!("../../js/patterns/index.js")),
];

/// Compiling costs more than all the rest of making a `Vm`, so a process does it once.
static BYTECODE: [OnceLock<Vec<u8>>; SOURCES.len()] = [const { OnceLock::new() }; SOURCES.len()];

/// Runs a module and gives its exports.
pub fn load<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Object<'js>> {
    let Some(index) = SOURCES.iter().position(|(known, _)| *known == name) else {
        return Err(Exception::throw_internal(ctx, &format!("there is no module {name}")));
    };
    // There is no loader, so an import finds only what has been declared.
    if let Some((folder, _)) = name.split_once('/') {
        for sibling in (0..index).filter(|&earlier| SOURCES[earlier].0.starts_with(folder)) {
            declare(ctx, sibling)?;
        }
    }
    declare(ctx, index)?.eval()?.0.namespace()
}

fn declare<'js>(ctx: &Ctx<'js>, index: usize) -> rquickjs::Result<Module<'js>> {
    if let Some(bytecode) = BYTECODE[index].get() {
        // SAFETY: this process's QuickJS wrote the bytecode, just below, and it lives as long as the process.
        return unsafe { Module::load(ctx.clone(), bytecode) };
    }
    let (name, source) = SOURCES[index];
    let module = Module::declare(ctx.clone(), format!("fanfold:{name}"), source)?;
    let written = module.write(WriteOptions { strip_source: true, ..WriteOptions::default() })?;
    BYTECODE[index].get_or_init(|| written);
    Ok(module)
}
