//! The vocabulary that fanfold's crates share. Nothing here performs I/O.
//!
//! Data goes one way: a script asks for a [`Call`], the engine hands it to a [`Backend`] as a [`Job`], and all that
//! happens becomes an [`Event`]. Every view folds those events into a [`RunState`].

mod action;
mod backend;
mod call;
mod claim;
mod config;
mod digest;
mod event;
mod footprint;
mod guards;
mod mcp;
mod money;
mod outcome;
mod policy;
mod quarantine;
mod question;
mod report;
mod rule;
mod schema;
mod settings;
mod skill;
mod state;
mod text;
mod tree;
mod turn;
mod web;

pub use action::{Action, CommandLine, Sh};
pub use backend::{Activity, Backend, Halt, Host, Job, Plan, Posting, Refusal};
pub use call::{AgentDefinition, Call, CallId, Effort, Session, ToolLimits};
pub use claim::{Claim, Glob};
pub use config::{
    Api, BUILT_IN_PROVIDERS, CheckConfig, Config, Level, ModelConfig, ProviderConfig, TIERS, TierConfig, tier_of,
};
pub use digest::Digest;
pub use event::{Asked, Change, Event, Launch, Reason, Seq, Staleness, Stamped, TimerKey, WorkspaceState};
pub use footprint::Footprint;
pub use guards::{Ban, Clamp, Guards, Hook, HookEvent, TOOLS, ToolRule, command_fits, wildcard};
pub use mcp::{MCP_PREFIX, McpAddress, McpServer, RUN_MARKER, names_mcp_tool};
pub use money::{Bill, Cost, Usage};
pub use outcome::{Cause, Ending, Failure, Location, Outcome, Pause, ScriptError};
pub use policy::{Denial, Permission, Policy, Sandbox, Unsettled, shell_word};
pub use quarantine::{QUARANTINE_TOOLS, fence, holds_fence, unmarked};
pub use question::Question;
pub use report::{
    AgentCounts, Report, ReportedDenial, ReportedFailure, ReportedNotice, ReportedQuestion, ReportedUsage, Share,
    Status, grouped,
};
pub use rule::Rule;
pub use schema::{MAX_JSON_DEPTH, Sample, Schema, SchemaError, nests_too_deeply};
pub use settings::{Membership, Settings, Tolerance};
pub use skill::Skill;
pub use state::{CallState, CallStatus, Ledger, RunState};
pub use text::{decode_text, excerpt};
pub use tree::{Branch, TreeAction, TreeStart};
pub use turn::{Block, Content, Preamble, Reply, StopReason, ToolCall, ToolResult, ToolSpec, Turn};
pub use web::{Hit, WEB_FETCH, WEB_SEARCH, WEB_TOOLS, names_tool};

/// For `skip_serializing_if`, which keeps journals small and keeps a call's key stable as options are added.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
