//! Parses workflow scripts and runs them in a QuickJS sandbox.
//!
//! [`Script::parse`] refuses what cannot run. A [`Vm`] runs a script one [`Step`] at a time, in this process. A
//! [`ScriptProcess`] does the same in a child that calls [`serve`], which is the only way to stop every loop.

mod child;
mod limits;
mod location;
mod process;
mod protocol;
mod script;
mod vm;
mod vocabulary;
mod wire;

pub use child::{serve, serve_within};
pub use limits::{CpuClock, Limits};
pub use location::{at_offset as locate, line_starts};
pub use process::ScriptProcess;
pub use protocol::{Handle, Input, Request, Step, WorkflowRef};
pub use script::{MAX_SCRIPT_BYTES, Meta, Phase, Script};
pub use vm::{UnknownOption, Vm, absent_global_hint, unknown_option};
pub use vocabulary::{globals, members};

/// How the error begins by which `patterns.degrade()` records work left undone.
pub const INCOMPLETE: &str = "Incomplete:";

/// The globals of a script, as TypeScript declarations.
pub const DECLARATIONS: &str = include_str!("../js/fanfold.d.ts");
