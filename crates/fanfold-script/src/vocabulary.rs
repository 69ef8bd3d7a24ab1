//! The names that a script can use, asked of the sandbox itself so that no second list can fall behind.

use std::collections::BTreeSet;

use crate::{Input, Script, Vm};

/// Every global.
pub fn globals() -> BTreeSet<String> {
    members("globalThis")
}

/// The properties of a global such as `fanfold`, inherited ones too. Empty if there is no such global.
pub fn members(global: &'static str) -> BTreeSet<String> {
    let source = format!(
        "export const meta = {{ name: 'names', description: '' }}
        return [{global}, Object.prototype].flatMap(holder => Object.getOwnPropertyNames(holder))"
    );
    let names = Script::parse("names", &source)
        .ok()
        .and_then(|script| Vm::new().step(Input::Start { script, args: None, budget: None }).end?.ok());
    names.and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default()
}
