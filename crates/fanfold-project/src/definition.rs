//! What the fields of an agent definition mean. Where a field that narrows the agent is in doubt, the file fails to
//! load: ignoring the field would give a wider agent than was meant.

use std::collections::HashSet;

use fanfold_core::{AgentDefinition, excerpt};

use crate::{
    front_matter::{Document, Field, fold, is_fence, key_and_value},
    names::is_typo_of,
    tool_list::{self, ToolList},
};

const NARROWING: [&str; 7] =
    ["tools", "allowedTools", "disallowedTools", "permissionMode", "readOnly", "maxTurns", "isolation"];
/// These only decide when a person is asked, and never widen the bounds of a run.
const ASKING_MODES: [&str; 7] =
    ["default", "manual", "auto", "acceptedits", "dontask", "bypasspermissions", "delegate"];

pub(crate) fn name(document: &Document) -> Option<String> {
    document.fields.iter().find(|field| fold(field.key) == "name")?.scalar()
}

/// Leaves the name to the caller, who knows the file's. The error follows the file's name.
pub(crate) fn read(document: &Document) -> Result<AgentDefinition, String> {
    if let Some(fault) = &document.fault {
        return Err(fault.clone());
    }
    if let Some(key) = stranded_key(document.body) {
        return Err(format!("has `{key}` after the `---` that ends its front matter; move it above that line"));
    }
    let mut definition = AgentDefinition { system_prompt: document.body.trim().to_owned(), ..Default::default() };
    let mut seen = HashSet::new();
    for field in &document.fields {
        let key = match fold(field.key) {
            key if key == "allowedtools" => "tools".to_owned(),
            key => key,
        };
        let repeated = narrowing(&key).is_some() && !seen.insert(key.clone());
        let applied =
            if repeated { Err("is given twice; keep one".into()) } else { apply(&key, field, &mut definition) };
        applied.map_err(|why| format!("line {}: `{}` {why}", field.line, field.key))?;
    }
    Ok(definition)
}

fn apply(key: &str, field: &Field, definition: &mut AgentDefinition) -> Result<(), String> {
    if let Some(key) = swallowed_key(field) {
        return Err(format!("has `{key}` indented under it; start that line at the margin"));
    }
    let value = field.scalar();
    let word = value.as_deref().map(fold);
    let not = |expected: &str| format!("is `{}`, not {expected}", excerpt(value.as_deref().unwrap_or_default(), 60));
    let limits = &mut definition.limits;
    match (key, word.as_deref()) {
        ("tools", _) => match ToolList::read(field)? {
            ToolList::Blank => return Err("is blank; write `[]` for no tools, or remove the line for all".into()),
            ToolList::All => {}
            // Unless `disallowedTools` has already taken them all.
            ToolList::These(tools) => limits.tools = limits.tools.take().or(Some(tools)),
        },
        ("disallowedtools", _) => match ToolList::read(field)? {
            ToolList::Blank => {}
            ToolList::All => limits.tools = Some(Vec::new()),
            ToolList::These(tools) => {
                tools.iter().try_for_each(|rule| tool_list::check_withholds(rule))?;
                limits.disallowed_tools = tools;
            }
        },
        ("hooks", _) if field.lines().any(|line| line.contains("PreToolUse")) => {
            return Err("guards tools with `PreToolUse`, which fanfold does not run; narrow `tools` instead".into());
        }
        (_, None) | ("model" | "effort", Some("inherit")) | ("isolation", Some("none")) => {}
        ("effort", Some("default")) => {}
        ("permissionmode", Some("plan")) | ("readonly", Some("true" | "yes")) => limits.read_only = true,
        ("permissionmode", Some(mode)) if ASKING_MODES.contains(&mode) => {}
        ("permissionmode", _) => return Err(not("`plan`, `default` or another permission mode")),
        ("readonly", Some("false" | "no")) => {}
        ("readonly", _) => return Err(not("`true` or `false`")),
        ("maxturns", _) => {
            let turns = value.as_ref().and_then(|turns| turns.parse().ok()).filter(|&turns| turns > 0);
            definition.max_turns = Some(turns.ok_or_else(|| not("a whole number above 0"))?);
        }
        ("effort", Some(effort)) => {
            let effort = serde_json::from_value(effort.into());
            definition.effort = Some(effort.map_err(|_| not("`low`, `medium`, `high`, `xhigh` or `max`"))?);
        }
        ("model", _) => definition.model = value,
        ("isolation", _) => definition.isolation = value,
        ("skills", _) => definition.skills = field.names(),
        ("mcpservers", _) => definition.mcp_servers = field.names(),
        _ => {
            if let Some(meant) = NARROWING.iter().find(|meant| is_typo_of(key, &fold(meant))) {
                return Err(format!("is not a field; did you mean `{meant}`?"));
            }
        }
    }
    Ok(())
}

fn narrowing(key: &str) -> Option<&'static str> {
    let key = fold(key);
    NARROWING.into_iter().find(|known| known.eq_ignore_ascii_case(&key))
}

/// A narrowing key that was indented by mistake, and so reads as more of the value above it.
fn swallowed_key(field: &Field) -> Option<&'static str> {
    let holds_nested_lines = field.is_block() || (field.inline.is_empty() && fold(field.key) != "description");
    field.continuation.iter().filter(|_| !holds_nested_lines).find_map(|line| narrowing(key_and_value(line)?.0))
}

/// A narrowing key that a stray `---` cut off from the front matter: it comes before the body's first `---`, and
/// before any example in a code block.
fn stranded_key(body: &str) -> Option<&'static str> {
    let mut stranded = None;
    for line in body.lines().map(str::trim_end).take_while(|line| !line.starts_with(['#', '`', '~'])) {
        if is_fence(line) {
            return stranded;
        }
        let key = line.split_once(':').map(|(key, _)| key);
        stranded = stranded.or_else(|| NARROWING.into_iter().find(|known| Some(*known) == key));
    }
    None
}
