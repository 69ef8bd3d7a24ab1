//! The MCP servers that a project sets up, and how rules name their tools.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{Digest, wildcard};

/// Starts the name of every MCP tool: `mcp__<server>__<tool>`.
pub const MCP_PREFIX: &str = "mcp__";

/// The variable that holds the run's id in all that a run starts, so that none of it starts a run in turn.
pub const RUN_MARKER: &str = "FANFOLD_RUN_ID";

/// One entry of `.mcp.json`, with its `${VAR}`s as they are written. Never stored.
#[derive(Clone, Debug)]
pub struct McpServer {
    pub name: String,
    pub address: McpAddress,
    /// For one tool call.
    pub timeout: Option<Duration>,
    /// Where it runs, and its `$CLAUDE_PROJECT_DIR`.
    pub folder: PathBuf,
    /// As a hook's.
    pub scripts: Vec<(PathBuf, Option<Digest>)>,
}

#[derive(Clone, Debug)]
pub enum McpAddress {
    Command { words: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

impl McpServer {
    /// The rule for all its tools.
    pub fn rule(&self) -> String {
        spelt(&format!("{MCP_PREFIX}{}", self.name))
    }

    pub fn tool_name(&self, tool: &str) -> String {
        format!("{}__{}", self.rule(), spelt(tool))
    }

    /// Whether `rule` fits every tool that it may have.
    pub fn is_covered_by(&self, rule: &str) -> bool {
        names_mcp_tool(rule, &self.tool_name("*"))
    }

    /// Whether `rule` may fit one of its tools.
    pub fn is_touched_by(&self, rule: &str) -> bool {
        let (rule, start) = (folded(rule), folded(&self.tool_name("")));
        let fits_start = rule.split_once('*').is_some_and(|(head, _)| start.starts_with(head));
        fits_start || rule.starts_with(&start) || self.is_covered_by(&rule)
    }
}

/// Whether `tool` is a server's, and `rule` names it or its server. `*` stands for anything.
pub fn names_mcp_tool(rule: &str, tool: &str) -> bool {
    if !tool.starts_with(MCP_PREFIX) {
        return false;
    }
    let (rule, tool) = (folded(rule), folded(tool));
    wildcard(&rule, &tool) || tool.strip_prefix(&rule).is_some_and(|rest| rest.starts_with("__"))
}

/// In the characters that providers allow in a tool's name.
fn spelt(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && !"-*".contains(character), "_")
}

fn folded(name: &str) -> String {
    spelt(name).to_ascii_lowercase()
}
