//! What an agent is equipped with. Calls with the same options share one.

use std::sync::Arc;

use fanfold_core::{AgentDefinition, Call, Policy, Preamble, ToolLimits};
use fanfold_tools::{Tool, Toolbox};
use serde_json::Value;

use super::{
    BuiltinSetup,
    limits::Allowance,
    mcp::{Shelf, Stocking, Wish},
    structured::Structured,
    words,
};

/// It names no path, so that all worktrees share a prompt, and a conversation can go on in another folder.
const WORKTREE: &str = "a separate checkout of the project, whose place can change, so always give relative paths";

/// The parts of a call that decide its kit.
#[derive(PartialEq, Eq, Hash)]
pub struct Recipe {
    limits: ToolLimits,
    definition: Option<Arc<AgentDefinition>>,
    schema: Option<Arc<Value>>,
    /// The web is allowed, but there is no way to search it.
    searchless: bool,
    stocking: Stocking,
}

pub struct Kit {
    pub preamble: Arc<Preamble>,
    pub allowance: Allowance,
    pub toolbox: Arc<Toolbox>,
    pub structured: Option<Structured>,
    /// Tools that the call admits, and that the run cannot give it.
    pub off: Vec<Tool>,
    pub shelf: Shelf,
}

impl Recipe {
    pub fn of(call: &Call, searchless: bool, stocking: Stocking) -> Self {
        Self {
            limits: call.limits.clone(),
            definition: call.definition.clone(),
            schema: call.schema.clone(),
            searchless,
            stocking,
        }
    }
}

impl Kit {
    /// Fails with the cause and the remedy.
    pub fn new(recipe: &Recipe, setup: &BuiltinSetup, toolbox: &Arc<Toolbox>) -> Result<Self, String> {
        let definition = recipe.definition.as_deref();
        let mut allowance = Allowance::new(&recipe.limits, definition)?;
        allowance.tools.retain(|tool| setup.toolbox.withholds(*tool).is_none());
        let is_off = |tool: &mut Tool| {
            !setup.toolbox.policy.offers(tool.name()) || (recipe.searchless && *tool == Tool::WebSearch)
        };
        let off: Vec<_> = allowance.tools.extract_if(.., is_off).collect();
        let structured = recipe.schema.as_deref().map(|schema| Structured::new(schema, recipe.limits.quarantined));
        let structured = structured.transpose().map_err(|error| error.to_string())?;
        let toolbox = toolbox.narrowed(&allowance.guards);
        let skills = allowance.tools.contains(&Tool::Skill).then(|| toolbox.skill_list()).flatten();
        allowance.tools.retain(|tool| *tool != Tool::Skill || skills.is_some());
        let is_elsewhere = toolbox.setup().workspace != setup.toolbox.workspace;
        let only_reading = allowance.access.read_only || allowance.guards.claim.is_some() || is_elsewhere;
        let wish = Wish { limits: &recipe.limits, definition, only_reading };
        let shelf = Shelf::new(&wish, &setup.servers, &setup.toolbox, recipe.stocking)?;
        allowance.missing.extend_from_slice(&shelf.missing);
        let tools = allowance.tools.iter().map(|tool| tool.spec()).chain(shelf.specs.clone());
        let tools = tools.chain(structured.iter().map(Structured::spec));
        let mut system = system_prompt(&allowance, &shelf, &off, skills, definition, setup, is_elsewhere);
        for name in definition.iter().flat_map(|definition| &definition.skills) {
            let text = toolbox.skill_text(name);
            system += "\n\n";
            system += &text.map_err(|why| format!("the agent type cannot have its skill `{name}`: {why}"))?;
        }
        let preamble = Preamble { system, tools: tools.collect() };
        Ok(Self { preamble: Arc::new(preamble), toolbox, allowance, structured, off, shelf })
    }
}

/// What more agents share comes first, so that a provider's cache serves as much of it as it can.
fn system_prompt(
    allowance: &Allowance,
    shelf: &Shelf,
    off: &[Tool],
    skills: Option<String>,
    definition: Option<&AgentDefinition>,
    setup: &BuiltinSetup,
    is_elsewhere: bool,
) -> String {
    let mut sections = Vec::new();
    if allowance.tools.is_empty() && shelf.specs.is_empty() {
        sections.push(words::TOOLLESS_SYSTEM.to_owned());
        sections.extend((!off.is_empty()).then(|| words::NO_WEB.to_owned()));
    } else {
        sections.push(words::SYSTEM.to_owned());
        sections.push(web_words(&allowance.tools, &setup.toolbox.policy));
        let folder = if is_elsewhere { WORKTREE.into() } else { setup.toolbox.workspace.to_string_lossy() };
        sections.push(format!("Working folder: {folder} ({})", std::env::consts::OS));
        let instructions = setup.instructions.trim();
        // Some of them come from files that git does not track.
        let skipped = allowance.guards.tracked_only || definition.is_some_and(|it| it.skips_instructions);
        if !instructions.is_empty() && !skipped {
            sections.push(format!("# The project's instructions\n\n{instructions}"));
        }
        // Not in the tool's description, which a coding program may cut short.
        sections.extend(skills.map(|list| format!("{}{list}", words::SKILLS)));
        if allowance.access.read_only {
            sections.push(words::READ_ONLY.to_owned());
        }
    }
    sections.extend(allowance.guards.tracked_only.then(|| words::FENCES.to_owned()));
    let role = definition.map(|definition| definition.system_prompt.trim()).filter(|role| !role.is_empty());
    sections.extend(role.map(|role| format!("# Your role\n\n{role}")));
    sections.join("\n\n")
}

fn web_words(tools: &[Tool], policy: &Policy) -> String {
    match (tools.contains(&Tool::WebFetch), tools.contains(&Tool::WebSearch)) {
        (false, false) => words::NO_WEB.to_owned(),
        (_, true) => words::WEB.to_owned(),
        (true, false) if policy.allow_web => format!("{} You cannot search the web.", words::WEB),
        (true, false) => {
            let hosts: Vec<_> = policy.hosts().collect();
            format!("{} You cannot search the web, and can fetch only from {}.", words::WEB, hosts.join(", "))
        }
    }
}
