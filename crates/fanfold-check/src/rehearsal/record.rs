//! What the child is told, and what it reports: one line of JSON each.

use std::collections::BTreeSet;

use fanfold_core::ScriptError;
use fanfold_script::{Script, WorkflowRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Size;

/// The message of the exception that a call is made to throw.
pub const REHEARSED_THROW: &str = "the agent stalled (in a rehearsal)";

#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub script: Script,
    /// The first that takes the script furthest is used.
    pub args: Vec<Args>,
    /// In its syntax tree, which says how slow a run is better than its length does.
    pub nodes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Args {
    Absent,
    Given(Value),
    /// From this schema.
    MadeUp(Value),
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The parent answers with the script, or with why it cannot be had.
    Load(WorkflowRef),
    Done(Box<Record>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub made_up_args: Option<Value>,
    pub runs: usize,
    pub sites: Vec<Site>,
    pub mishaps: Vec<Mishap>,
    pub tallies: Vec<(Size, Vec<Tally>)>,
    /// The most call sites that failed in one run.
    pub grouped: usize,
    /// What there was no time for, and at how many call sites.
    pub skipped: Vec<(Trial, usize)>,
    /// What was being tried when the child's time ran out.
    pub under_way: Option<(Trial, Option<usize>)>,
}

/// A place that asks for agents, as reached through one chain of calls.
#[derive(Default, Serialize, Deserialize)]
pub struct Site {
    /// Lines and columns in the script, innermost first.
    pub positions: Vec<(usize, usize)>,
    /// The call itself is in `patterns` or a child workflow, where lints do not look.
    pub indirect: bool,
    pub models: BTreeSet<String>,
    pub agent_types: BTreeSet<String>,
    /// In one run.
    pub most_calls: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trial {
    /// Every call succeeds.
    Plain,
    /// The same, with `false` and the last of each `enum`.
    Contrary,
    /// The same as `Plain`, with commands that give 1.
    FailedCommands,
    Lists(usize),
    /// Every call at a site gives `null`.
    Null,
    /// Only the first does.
    FirstNull,
    Throw,
}

/// A run that did not return.
#[derive(Serialize, Deserialize)]
pub struct Mishap {
    pub trial: Trial,
    pub site: Option<usize>,
    pub end: End,
    /// The script had been given a placeholder by then.
    pub answered: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum End {
    Returned,
    Threw(ScriptError),
    /// It passed the limit on time or memory.
    RanAway(ScriptError),
    /// It waits for something that nothing can settle.
    Stuck,
    /// It was stopped after this many calls.
    Cut(usize),
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kind {
    pub phase: Option<String>,
    pub model: Option<String>,
    pub agent_type: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub kind: Kind,
    pub agents: u64,
    pub prompt_bytes: u64,
    pub tools: bool,
}

pub fn line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
