//! What settings files, and a call's own options, put between an agent and its tools.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use serde::Deserialize;

use crate::{Claim, Digest, MCP_PREFIX, excerpt, names_mcp_tool};

/// The tools that rules and hooks can be about.
pub const TOOLS: [&str; 9] = ["Bash", "Edit", "Glob", "Grep", "Read", "Skill", "WebFetch", "WebSearch", "Write"];

/// A rule as Claude Code's settings write it: `Tool`, or `Tool(pattern)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolRule {
    pub tool: String,
    /// `None` stands for every use of the tool.
    pub pattern: Option<String>,
}

impl ToolRule {
    pub fn names(&self, tool: &str) -> bool {
        wildcard(&self.tool.to_ascii_lowercase(), &tool.to_ascii_lowercase()) || names_mcp_tool(&self.tool, tool)
    }

    pub fn is_for_known_tool(&self) -> bool {
        TOOLS.contains(&&*self.tool) || self.tool.starts_with(MCP_PREFIX)
    }

    /// The pattern, if this is a rule about commands.
    pub fn command(&self) -> Option<&str> {
        self.pattern.as_deref().filter(|_| self.tool == "Bash")
    }

    /// The rules in one entry of `tools` or `disallowedTools`, which may hold several with commas or spaces between.
    pub fn split(entry: &str) -> impl Iterator<Item = &str> {
        let mut depth = 0;
        let rules = entry.split(move |character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth == 0 && matches!(character, ',' | ' ')
        });
        rules.filter(|rule| !rule.is_empty())
    }
}

impl FromStr for ToolRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |fault: &str| Err(format!("`{}` {fault}", excerpt(text, 100)));
        let (tool, pattern) = match text.trim().split_once('(') {
            None => (text.trim(), None),
            Some((tool, rest)) => match rest.strip_suffix(')') {
                Some(pattern) => (tool.trim(), Some(pattern.trim())),
                None => return wrong("does not end in `)`"),
            },
        };
        if tool.is_empty() || tool.contains([' ', ',', ')']) {
            return wrong("is not a rule such as Bash(rm *) or Read(./.env)");
        }
        let tool = TOOLS.into_iter().find(|known| known.eq_ignore_ascii_case(tool)).unwrap_or(tool);
        let pattern = pattern.filter(|pattern| !matches!(*pattern, "" | "*"));
        let is_host = |host: &str| !host.trim().is_empty() && !host.contains('/');
        if tool == "WebFetch" && pattern.is_some_and(|pattern| !pattern.strip_prefix("domain:").is_some_and(is_host)) {
            return wrong("must name a host, as in WebFetch(domain:docs.rs)");
        }
        let pattern = pattern.map(|pattern| match pattern.strip_suffix(":*") {
            Some(prefix) if tool == "Bash" => format!("{} *", prefix.trim_end()),
            _ => pattern.to_owned(),
        });
        Ok(Self { tool: tool.to_owned(), pattern })
    }
}

impl TryFrom<String> for ToolRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for ToolRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.pattern.as_ref().map_or(Ok(()), |pattern| write!(f, "({pattern})"))
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for anything.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_circumfix(head, tail);
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// The same for one simple command, where `cargo *` also fits `cargo` alone.
pub fn command_fits(pattern: &str, command: &str) -> bool {
    wildcard(pattern, command) || pattern.strip_suffix(" *").is_some_and(|bare| wildcard(bare, command))
}

/// Read anew for each leg of a run, and never stored.
#[derive(Clone, Debug, Default)]
pub struct Guards {
    pub bans: Vec<Ban>,
    pub clamps: Vec<Clamp>,
    pub hooks: Vec<Hook>,
    /// The scripts that MCP servers and `--notify` run outside the sandbox, which agents may not change.
    pub server_scripts: Vec<PathBuf>,
    /// Folders that agents may read although they lie in a hidden one.
    pub opened: Vec<PathBuf>,
    /// All that may be written, apart from the temporary folder.
    pub claim: Option<Claim>,
    /// Nothing may be read but what git tracks.
    pub tracked_only: bool,
    /// The files that bans hide were left on another machine, so one that is missing may well exist.
    pub left_behind: bool,
}

/// A `deny` or `ask` rule.
#[derive(Clone, Debug)]
pub struct Ban {
    pub rule: ToolRule,
    /// An `ask` rule, which the operator can answer beforehand with `--allow`.
    pub asks: bool,
    /// Where it is written, for messages.
    pub source: String,
    /// What a leading `/` in a path stands for.
    pub root: PathBuf,
}

/// The only uses of one tool that an agent is left.
#[derive(Clone, Debug)]
pub struct Clamp {
    pub tool: String,
    pub patterns: Vec<String>,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
}

/// A command that runs outside the sandbox, before or after a tool call.
#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    /// Those that its matcher fits.
    pub tools: Vec<&'static str>,
    /// A regular expression for the MCP tools that it fits, if it may fit any.
    pub mcp_tools: Option<String>,
    /// It runs only for calls that this rule fits.
    pub condition: Option<ToolRule>,
    pub command: String,
    pub timeout: Duration,
    /// Where it runs, and its `$CLAUDE_PROJECT_DIR`.
    pub folder: PathBuf,
    /// The scripts that its command names, each with its content at launch if it had any.
    pub scripts: Vec<(PathBuf, Option<Digest>)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_prefix_end_at_a_word() {
        for rule in ["Bash(cargo *)", "bash(cargo:*)"] {
            let rule: ToolRule = rule.parse().unwrap();
            let fits = |command| command_fits(rule.command().unwrap(), command);
            assert!(fits("cargo") && fits("cargo test -q") && !fits("cargo-x") && !fits("x cargo"));
        }
        assert!(wildcard("git * main", "git push origin main") && !wildcard("a*a", "a"));
    }

    #[test]
    fn an_entry_is_split_only_outside_parentheses() {
        let rules: Vec<_> = ToolRule::split("Read, Bash(echo Write, $(x) *) Grep").collect();
        assert_eq!(rules, ["Read", "Bash(echo Write, $(x) *)", "Grep"]);
    }
}
