//! Which tools a call and its definition leave to an agent. A limit that cannot be enforced is refused.

use fanfold_core::{AgentDefinition, ToolLimits, names_tool};
use fanfold_models::STRUCTURED_OUTPUT;
use fanfold_tools::{Access, NAMES, Tool};

/// Claude Code's own bookkeeping, and older names for what the tools here do. An agent loses nothing without them.
const NOT_MISSED: &str = "BashOutput EnterPlanMode ExitPlanMode KillBash KillShell LS MultiEdit NotebookRead \
                          TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoRead TodoWrite ToolSearch";

pub struct Allowance {
    /// In the order in which they are offered.
    pub tools: Vec<Tool>,
    pub access: Access,
    /// Tools that the definition names, and that do not exist here.
    pub missing: Vec<String>,
}

impl Allowance {
    pub fn new(
        limits: &ToolLimits,
        isolation: Option<&str>,
        definition: Option<&AgentDefinition>,
    ) -> Result<Self, String> {
        let mut allowance = Self { tools: Tool::ALL.to_vec(), access: Access::default(), missing: Vec::new() };
        allowance.narrow(limits, isolation, "the call")?;
        if let Some(name) = unknown_tools(limits).next() {
            return Err(format!(
                "`tools` names `{name}`, which does not exist here; the tools are {}",
                NAMES.join(", ")
            ));
        }
        if let Some(definition) = definition {
            let owner = format!("the agent type `{}`", definition.name);
            let extras = [("skills", &definition.skills), ("mcpServers", &definition.mcp_servers)];
            refuse_any(extras.map(|(option, names)| (option, !names.is_empty())), &owner)?;
            allowance.narrow(&definition.limits, definition.isolation.as_deref(), &owner)?;
            let missed = |name: &&String| !NOT_MISSED.split_whitespace().any(|spare| spare == *name);
            allowance.missing = unknown_tools(&definition.limits).filter(missed).cloned().collect();
        }
        Ok(allowance)
    }

    fn narrow(&mut self, limits: &ToolLimits, isolation: Option<&str>, owner: &str) -> Result<(), String> {
        let ToolLimits { tools, disallowed_tools, read_only, bash_command_clamp, files } = limits;
        let unbuilt = [
            ("isolation", isolation.is_some()),
            ("bashCommandClamp", bash_command_clamp.is_some()),
            ("files", files.is_some()),
        ];
        refuse_any(unbuilt, owner)?;
        if let Some(rule) = tools.iter().flatten().chain(disallowed_tools).find(|name| name.contains('(')) {
            return Err(format!(
                "{owner} has the rule `{rule}`, which this version of fanfold cannot enforce; name whole tools instead"
            ));
        }
        self.access.read_only |= read_only;
        self.tools.retain(|&tool| {
            // The sandbox holds a command to reading.
            let suits_access = !read_only || tool.only_reads() || tool == Tool::Bash;
            suits_access && limits.admits(tool.name())
        });
        Ok(())
    }
}

fn refuse_any<const N: usize>(options: [(&str, bool); N], owner: &str) -> Result<(), String> {
    options.iter().find(|(_, set)| *set).map_or(Ok(()), |(option, _)| {
        Err(format!(
            "{owner} sets `{option}`, which this version of fanfold does not support; remove it to run without"
        ))
    })
}

fn unknown_tools(limits: &ToolLimits) -> impl Iterator<Item = &String> {
    let exists = |name: &str| name == STRUCTURED_OUTPUT || Tool::ALL.iter().any(|tool| names_tool(name, tool.name()));
    limits.tools.iter().flatten().filter(move |name| !exists(name))
}
