//! Which tools a call and its definition leave to an agent. A limit that cannot be enforced is refused.

use fanfold_core::{AgentDefinition, Ban, Claim, Clamp, Guards, MCP_PREFIX, ToolLimits, ToolRule, names_tool};
use fanfold_models::STRUCTURED_OUTPUT;
use fanfold_tools::{Access, NAMES, Tool};

/// Claude Code's own bookkeeping, and older names for what the tools here do. An agent loses nothing without them.
const NOT_MISSED: &str = "BashOutput EnterPlanMode ExitPlanMode KillBash KillShell LS MultiEdit NotebookRead \
                          TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoRead TodoWrite ToolSearch";

const CLAMP: &str = "bashCommandClamp";

pub struct Allowance {
    /// In the order in which they are offered.
    pub tools: Vec<Tool>,
    pub access: Access,
    /// The rules that the call and its definition add to the run's.
    pub guards: Guards,
    /// Tools that the definition names, and that do not exist here.
    pub missing: Vec<String>,
}

impl Allowance {
    pub fn new(limits: &ToolLimits, definition: Option<&AgentDefinition>) -> Result<Self, String> {
        let mut allowance = Self {
            tools: Tool::ALL.to_vec(),
            access: Access::default(),
            guards: Guards::default(),
            missing: Vec::new(),
        };
        allowance.narrow(limits, "the call")?;
        if let Some(name) = unknown_tools(limits).next() {
            return Err(format!(
                "`tools` names `{name}`, which does not exist here; the tools are {}",
                NAMES.join(", ")
            ));
        }
        if let Some(definition) = definition {
            let owner = format!("the agent type `{}`", definition.name);
            allowance.narrow(&definition.limits, &owner)?;
            let missed = |name: &&String| !NOT_MISSED.split_whitespace().any(|spare| spare == *name);
            allowance.missing = unknown_tools(&definition.limits).filter(missed).cloned().collect();
        }
        allowance.check_shell()?;
        Ok(allowance)
    }

    /// All agents' commands share the sandbox's mounts, so one agent's ban on a path would not hold in a free shell.
    fn check_shell(&self) -> Result<(), String> {
        let is_free = self.tools.contains(&Tool::Bash) && !self.guards.clamps.iter().any(|clamp| clamp.tool == "Bash");
        let is_passable = |ban: &&Ban| match Tool::from_name(&ban.rule.tool) {
            Some(Tool::Read | Tool::Grep | Tool::Glob) => is_free,
            Some(Tool::Edit | Tool::Write) => is_free && !self.access.read_only,
            _ => false,
        };
        self.guards.bans.iter().find(is_passable).map_or(Ok(()), |Ban { rule, source, .. }| {
            Err(format!(
                "the rule `{rule}` in {source} would not hold for the agent's commands; withhold or clamp Bash too, or \
                 put the rule under `permissions.deny` in .claude/settings.json"
            ))
        })
    }

    fn add_rules(&mut self, limits: &ToolLimits, owner: &str) -> Result<(), String> {
        let source = |option: &str| format!("the `{option}` of {owner}");
        let patterned = |option: &str, entries: &[String]| -> Result<Vec<ToolRule>, String> {
            let rules = entries.iter().flat_map(|entry| ToolRule::split(entry)).filter(|rule| rule.contains('('));
            rules.map(|rule| rule.parse().map_err(|fault| format!("in {}, {fault}", source(option)))).collect()
        };
        let banned = patterned("disallowedTools", &limits.disallowed_tools)?;
        let ban = |rule| Ban { rule, asks: false, source: source("disallowedTools"), root: Default::default() };
        self.guards.bans.extend(banned.into_iter().filter(|rule| rule.pattern.is_some()).map(ban));

        let mut clamp = |tool: Tool, option: &str, rules: Vec<&ToolRule>| {
            let patterns: Option<Vec<_>> = rules.iter().map(|rule| rule.pattern.clone()).collect();
            let clamp = |patterns| Clamp { tool: tool.name().into(), patterns, source: source(option) };
            self.guards.clamps.extend(patterns.map(clamp));
        };
        let entries = limits.tools.as_deref().unwrap_or_default();
        let listed = patterned("tools", entries)?;
        for tool in Tool::ALL {
            let mut whole = entries.iter().flat_map(|entry| ToolRule::split(entry)).filter(|rule| !rule.contains('('));
            let rules: Vec<_> = listed.iter().filter(|rule| rule.tool == tool.name()).collect();
            if !rules.is_empty() && !whole.any(|name| names_tool(name, tool.name())) {
                clamp(tool, "tools", rules);
            }
        }
        if let Some(entries) = &limits.bash_command_clamp {
            let read = |entry: &String| {
                let rule = entry.parse::<ToolRule>().ok().filter(|rule| rule.tool == Tool::Bash.name());
                rule.ok_or_else(|| format!("in {}, `{entry}` is not a rule such as Bash(make test)", source(CLAMP)))
            };
            let rules: Vec<_> = entries.iter().map(read).collect::<Result<_, _>>()?;
            clamp(Tool::Bash, CLAMP, rules.iter().collect());
        }
        Ok(())
    }

    fn narrow(&mut self, limits: &ToolLimits, owner: &str) -> Result<(), String> {
        let ToolLimits { read_only, files, quarantined, .. } = limits;
        if let Some((written, meant)) = limits.disallowed_tools.iter().find_map(|entry| misspelt(entry)) {
            return Err(format!("{owner} withholds `{written}`, which is no tool; did you mean `{meant}`?"));
        }
        self.add_rules(limits, owner)?;
        self.access.read_only |= read_only | quarantined;
        self.guards.tracked_only |= quarantined;
        if let Some(files) = files {
            self.guards.claim = Some(Claim::new(files)?);
        }
        self.tools.retain(|&tool| {
            // The sandbox holds a command to reading.
            let suits_access = !read_only || tool.only_reads() || tool == Tool::Bash;
            suits_access && limits.admits(tool.name())
        });
        Ok(())
    }
}

/// Withholding a tool that does not exist here is harmless, unless it was meant to be one that does.
fn misspelt(entry: &str) -> Option<(&str, &'static str)> {
    let name = entry.split('(').next()?.trim();
    let is_slip =
        |tool: &&str| !names_tool(name, tool) && strsim::osa_distance(&name.to_lowercase(), &tool.to_lowercase()) <= 1;
    Some((name, NAMES.into_iter().find(is_slip)?))
}

fn unknown_tools(limits: &ToolLimits) -> impl Iterator<Item = &String> {
    let exists = |name: &str| {
        name == STRUCTURED_OUTPUT
            || name.starts_with(MCP_PREFIX)
            || Tool::ALL.iter().any(|tool| names_tool(name, tool.name()))
    };
    limits.tools.iter().flatten().filter(move |name| !exists(name))
}
