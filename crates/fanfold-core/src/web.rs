//! The web tools: which of them a call asks for, so that a run can stop before an agent has to do without.

use serde_json::Value;

use crate::{Call, Permission, Policy, QUARANTINE_TOOLS, ToolLimits, ToolRule};

pub const WEB_FETCH: &str = "WebFetch";
pub const WEB_SEARCH: &str = "WebSearch";
pub const WEB_TOOLS: [&str; 2] = [WEB_FETCH, WEB_SEARCH];

/// What may stand between a ban and the tool that it bans, as in "do not use Bash or the WebSearch tool".
const FILLERS: [&str; 20] = [
    "and",
    "any",
    "bash",
    "call",
    "calling",
    "edit",
    "for",
    "glob",
    "grep",
    "invoke",
    "need",
    "or",
    "read",
    "the",
    "to",
    "use",
    "using",
    "webfetch",
    "websearch",
    "write",
];
const BANS: [&str; 10] = ["avoid", "cannot", "don't", "don’t", "neither", "never", "no", "nor", "not", "without"];

/// A page that a search found.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub url: String,
    /// These two may be empty.
    pub title: String,
    pub extract: String,
}

impl Hit {
    /// Search services agree on `url` and `title`, but not on the name of the field that holds the extract.
    pub fn read(result: &Value, extract: &str) -> Option<Self> {
        let text = |field: &str| result[field].as_str().map(str::to_owned);
        Some(Self {
            url: text("url")?,
            title: text("title").unwrap_or_default(),
            extract: text(extract).unwrap_or_default(),
        })
    }
}

impl Policy {
    /// Whether agents may have this tool, which only for the web's tools is up to the operator.
    pub fn offers(&self, tool: &str) -> bool {
        let some_host = || self.hosts().next().is_some();
        !WEB_TOOLS.contains(&tool) || self.allows(&Permission::Web) || (tool == WEB_FETCH && some_host())
    }
}

impl Call {
    /// Whether the call's options and its definition leave it this tool.
    pub fn admits(&self, tool: &str) -> bool {
        self.all_limits().all(|limits| limits.admits(tool))
    }

    /// Whether it may have this tool, and a list of tools or the words that the agent is given name it.
    pub fn asks_for(&self, tool: &str) -> bool {
        let listed = |limits: &ToolLimits| limits.tools.iter().flatten().any(|it| it != "*" && names_tool(it, tool));
        let role = self.definition.as_ref().map_or("", |definition| &definition.system_prompt);
        self.admits(tool) && (self.all_limits().any(listed) || mentions(&self.prompt, tool) || mentions(role, tool))
    }

    fn all_limits(&self) -> impl Iterator<Item = &ToolLimits> {
        [&self.limits].into_iter().chain(self.definition.as_ref().map(|definition| &definition.limits))
    }
}

impl ToolLimits {
    /// Whether the two lists of tools, and quarantine, let this one through.
    pub fn admits(&self, tool: &str) -> bool {
        let is_whole = |rule: &&str| !rule.parse::<ToolRule>().is_ok_and(|rule| rule.pattern.is_some());
        let mut withheld = self.disallowed_tools.iter().flat_map(|entry| ToolRule::split(entry)).filter(is_whole);
        self.tools.as_ref().is_none_or(|entries| entries.iter().any(|entry| names_tool(entry, tool)))
            && (!self.quarantined || QUARANTINE_TOOLS.contains(&tool))
            && !withheld.any(|rule| names_tool(rule, tool))
    }
}

/// Generous, since a withheld tool that is not recognised would stay in the agent's hands.
pub fn names_tool(entry: &str, tool: &str) -> bool {
    let mut names = ToolRule::split(entry).filter_map(|rule| rule.split('(').next());
    names.any(|name| name == "*" || name.trim_end_matches('*').eq_ignore_ascii_case(tool))
}

/// A name inside an identifier or a path is no mention, and nor is a ban.
fn mentions(text: &str, tool: &str) -> bool {
    let joins = |character: char| character.is_ascii_alphanumeric() || character == '_';
    text.match_indices(tool).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + tool.len()..]);
        let is_file = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase()));
        !before.ends_with(joins) && !after.starts_with(joins) && !is_file && !ends_in_ban(before)
    })
}

fn ends_in_ban(text: &str) -> bool {
    let among = |words: &[&str], word: &str| words.iter().any(|known| known.eq_ignore_ascii_case(word));
    let words = text.rsplit([' ', '/', '`', '*']).filter(|word| !word.is_empty());
    // A comma belongs to a list of tools, but after a ban it ends the clause, as in "if not, use WebSearch".
    let mut words = words.take(FILLERS.len()).filter(|word| *word != ",");
    let word = words.find(|word| !among(&FILLERS, word.trim_end_matches(',')));
    word.is_some_and(|word| among(&BANS, word.rsplit(['\n', '(']).next().unwrap_or(word)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn asks(call: Value) -> bool {
        serde_json::from_value::<Call>(call).unwrap().asks_for(WEB_SEARCH)
    }

    #[test]
    fn a_prompt_asks_for_a_tool_by_naming_it() {
        for prompt in [
            "use WebSearch",
            "Use `WebSearch`/WebFetch.",
            "WebSearchで調べて",
            "If not, use WebSearch",
            "Do not guess. Use WebSearch.",
            "Never use WebSearch for prices, but run WebSearch for news",
        ] {
            assert!(asks(json!({ "prompt": prompt })), "{prompt}");
        }
        for prompt in [
            "search the web",
            "Review WebSearchTool and src/WebSearch.ts",
            "Do NOT use WebSearch.",
            "Work offline.\nDon't call Bash, `WebFetch`, or the WebSearch tool",
            "Be quick (no WebFetch/WebSearch)",
        ] {
            assert!(!asks(json!({ "prompt": prompt })), "{prompt}");
        }
    }

    #[test]
    fn lists_of_tools_ask_and_withhold() {
        assert!(asks(json!({ "limits": { "tools": ["Read", "WebSearch"] } })));
        assert!(asks(json!({ "definition": { "limits": { "tools": ["WebSearch"] } } })));
        assert!(asks(json!({ "definition": { "systemPrompt": "Start with WebSearch." } })));
        assert!(!asks(json!({ "limits": { "tools": ["*"] } })));
        assert!(!asks(json!({ "limits": { "tools": ["*", "Read"] } })));
        assert!(!asks(json!({ "prompt": "use WebSearch", "limits": { "tools": [] } })));
        assert!(!asks(json!({ "prompt": "use WebSearch", "limits": { "disallowedTools": ["WebSearch"] } })));
        assert!(!asks(
            json!({ "limits": { "tools": ["Read"] }, "definition": { "limits": { "tools": ["WebSearch"] } } })
        ));
    }
}
