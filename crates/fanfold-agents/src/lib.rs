//! Back ends for fanfold: the built-in agent, on a model's API or a coding program, steps, and the dry run.

mod builtin;
mod dispatch;
mod dry_run;
mod memo;
mod programs;
mod steps;
mod trees;

pub use builtin::{Builtin, BuiltinSetup, SEARCH_REMEDY};
pub use dry_run::DryRun;
pub use programs::program_capacity;
pub use steps::Steps;
pub use trees::{Trees, TreesSetup};

/// The model that a call or its definition names.
fn named_model(call: &fanfold_core::Call) -> Option<&str> {
    call.model.as_deref().or_else(|| call.definition.as_ref()?.model.as_deref()).filter(|name| *name != "inherit")
}
