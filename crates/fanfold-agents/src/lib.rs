//! Back ends for fanfold: the built-in agent and the dry run.

mod builtin;
mod dry_run;
mod memo;

pub use builtin::{Builtin, BuiltinSetup, SEARCH_REMEDY};
pub use dry_run::DryRun;

/// The model that a call or its definition names.
fn named_model(call: &fanfold_core::Call) -> Option<&str> {
    call.model.as_deref().or_else(|| call.definition.as_ref()?.model.as_deref()).filter(|name| *name != "inherit")
}
