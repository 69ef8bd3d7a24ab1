//! What an agent can touch: its tools, their bounds and the OS sandbox.
//!
//! One map of the file system, `bounds`, says what may be read and written. The file and search tools consult it, and
//! each `sandbox` translates it for the kernel, so that they cannot disagree. Every command runs under `helper`, a
//! process that ends whatever the command leaves behind.

mod arguments;
mod bounds;
mod command;
mod elsewhere;
mod environment;
mod files;
mod helper;
mod hooks;
mod mcp;
mod permissions;
mod program;
mod rejection;
mod sandbox;
mod scrub;
mod search;
mod shell;
mod skills;
mod stamp;
mod steps;
mod tool;
mod toolbox;
mod web;

pub use helper::{HELPER_COMMAND, helper_main};
pub use hooks::{Cleared, Use, pin_scripts, scripts::pinned as pinned_scripts};
pub use mcp::{McpTool, Server, is_fanfold, pin_server_scripts};
pub use program::{Lines, Supervised};
pub use sandbox::{Guest, available_sandbox, sandbox_advice};
pub use scrub::scrub;
pub use shell::{Leftovers, NO_LAYERS, remove_layers};
pub use steps::{Errand, Trouble};
pub use tool::{NAMES, Tool};
pub use toolbox::{Access, Output, Setup, Toolbox};
pub use web::SearchFault;
