//! Which MCP tools an agent has, and how they are put to its model.

use std::{cmp::Reverse, sync::Arc};

use fanfold_core::{AgentDefinition, MCP_PREFIX, ToolCall, ToolLimits, ToolRule, ToolSpec, excerpt, names_mcp_tool};
use fanfold_tools::{McpTool, Server, Setup};
use serde_json::{Value, json};

pub const SEARCH: &str = "McpSearch";
pub const CALL: &str = "McpCall";

/// About 2,000 tokens. Past this, tools are looked up on demand.
const MAX_OFFERED_BYTES: usize = 8_000;
const MAX_INDEX_BYTES: usize = 3_000;
/// The longest name that every provider takes.
const MAX_NAME_BYTES: usize = 64;
const MOST_MATCHES: usize = 5;
const MOST_OTHER_MATCHES: usize = 100;
const DESCRIPTION_CHARACTERS: usize = 4_000;

/// How far a kit is made up, since a server's tools are known only once it runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stocking {
    Unstarted,
    Started,
    /// For a coding program, which keeps names that start with `mcp__` for its own servers.
    Lent,
}

#[derive(Default)]
pub struct Shelf {
    /// Those of which the agent may have a tool.
    pub servers: Vec<Arc<Server>>,
    pub specs: Vec<ToolSpec>,
    /// What the definition names, and no server has.
    pub missing: Vec<String>,
    tools: Vec<Shelved>,
}

#[derive(Clone)]
pub struct Shelved {
    pub server: Arc<Server>,
    pub tool: Arc<McpTool>,
}

/// What a call and its definition say about MCP tools.
pub struct Wish<'a> {
    pub limits: &'a ToolLimits,
    pub definition: Option<&'a AgentDefinition>,
    /// A server is outside every sandbox, so an agent whose writes are bounded gets only the tools that read.
    pub only_reading: bool,
}

impl Shelf {
    /// Fails with the cause and the remedy.
    pub fn new(wish: &Wish, all: &[Arc<Server>], setup: &Setup, stocking: Stocking) -> Result<Self, String> {
        let asked = wish.limits.tools.as_deref().map(rules);
        let defined = wish.definition.map_or(Ok(None), |definition| defined_list(definition, all))?;
        let lists = || asked.iter().chain(&defined);
        let limits = [wish.limits].into_iter().chain(wish.definition.map(|definition| &definition.limits));
        let mut listed =
            limits.clone().flat_map(|limits| limits.tools.iter().flatten()).flat_map(|entry| ToolRule::split(entry));
        if let Some(rule) = listed.find(|rule| rule.starts_with(MCP_PREFIX) && rule.contains('(')) {
            return Err(format!("`tools` has `{rule}`, but an MCP tool's arguments cannot be bounded; use a hook"));
        }
        let mut withheld: Vec<_> = limits.flat_map(|limits| rules(&limits.disallowed_tools)).collect();
        withheld.extend(setup.guards.bans.iter().filter(|ban| !ban.asks).map(|ban| ban.rule.tool.clone()));

        let mut shelf = Self::default();
        for server in all.iter().filter(|_| !wish.limits.quarantined) {
            let is_listed = lists().all(|list| list.iter().any(|rule| server.config.is_touched_by(rule)));
            if is_listed && !withheld.iter().any(|rule| server.config.is_covered_by(rule)) {
                shelf.servers.push(server.clone());
            }
        }
        let is_known = |server: &Arc<Server>| {
            stocking != Stocking::Unstarted && shelf.servers.iter().any(|own| Arc::ptr_eq(own, server))
        };
        let is_absent = |rule: &&String| {
            let has = |server: &Arc<Server>| match is_known(server) {
                true => server.tools().iter().any(|tool| names_mcp_tool(rule, &tool.spec.name)),
                false => server.config.is_touched_by(rule),
            };
            rule.starts_with(MCP_PREFIX) && !all.iter().any(has)
        };
        if let Some(rule) = asked.iter().flatten().find(is_absent) {
            return Err(format!("`tools` names `{rule}`, which no MCP server has; {}", known_servers(all)));
        }
        shelf.missing = defined.iter().flatten().filter(is_absent).cloned().collect();

        for server in shelf.servers.iter().filter(|_| stocking != Stocking::Unstarted) {
            for tool in server.tools() {
                let names = |rules: &Vec<String>| rules.iter().any(|rule| names_mcp_tool(rule, &tool.spec.name));
                if lists().all(names) && !names(&withheld) && (tool.only_reads || !wish.only_reading) {
                    shelf.tools.push(Shelved { server: server.clone(), tool: tool.clone().into() });
                }
            }
        }
        shelf.specs = shelf.offer(stocking);
        Ok(shelf)
    }

    /// The tool that `call` is for, by its own name or through [`CALL`], and the call as that tool gets it.
    pub fn resolve(&self, call: &ToolCall) -> (Option<&Shelved>, ToolCall) {
        let mut call = call.clone();
        if call.name == CALL {
            call.name = call.input["name"].as_str().unwrap_or_default().to_owned();
            call.input = match call.input["arguments"].take() {
                Value::Null => json!({}),
                // Models often write an object that has no schema as a string.
                Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
                arguments => arguments,
            };
        }
        (self.tools.iter().find(|shelved| shelved.tool.spec.name == call.name), call)
    }

    /// Describes the tools that fit `query` best, and names the others that fit.
    pub fn search(&self, query: &str) -> String {
        let query = query.to_lowercase();
        let words: Vec<_> = query.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let score = |spec: &ToolSpec| {
            let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
            let weigh = |word: &&str| {
                100 * usize::from(name == *word)
                    + 3 * usize::from(name.contains(word))
                    + usize::from(description.contains(word))
            };
            words.iter().map(weigh).sum::<usize>()
        };
        let mut found: Vec<_> = self.all_specs().map(|spec| (score(spec), spec)).collect();
        found.sort_by_key(|(score, _)| Reverse(*score));
        let matches = found.iter().take_while(|(score, _)| *score > 0).count();
        let (best, others) = found.split_at(matches.min(MOST_MATCHES));
        let describe = |(_, spec): &(usize, &ToolSpec)| {
            let description = excerpt(&spec.description, DESCRIPTION_CHARACTERS);
            format!("{}\n{description}\nArguments: {}", spec.name, spec.input_schema)
        };
        let mut parts: Vec<_> = best.iter().map(describe).collect();
        parts.extend(best.is_empty().then(|| "No tool fits that.".to_owned()));
        let names: Vec<_> = others.iter().take(MOST_OTHER_MATCHES).map(|(_, spec)| &*spec.name).collect();
        parts.extend((!names.is_empty()).then(|| format!("Among the {} others: {}", others.len(), names.join(", "))));
        parts.join("\n\n")
    }

    fn all_specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|shelved| &shelved.tool.spec)
    }

    fn offer(&self, stocking: Stocking) -> Vec<ToolSpec> {
        let specs: Vec<_> = self.all_specs().collect();
        let is_small = json!(specs).to_string().len() <= MAX_OFFERED_BYTES;
        if specs.is_empty() || is_small && stocking != Stocking::Lent && specs.iter().all(|spec| is_portable(spec)) {
            return specs.into_iter().cloned().collect();
        }
        let mut index = specs.iter().map(|spec| &*spec.name).collect::<Vec<_>>().join(", ");
        if index.len() > MAX_INDEX_BYTES {
            let groups = self.tools.chunk_by(|one, next| Arc::ptr_eq(&one.server, &next.server));
            let count = |tools: &[Shelved]| format!("{} ({})", tools[0].server.config.tool_name("*"), tools.len());
            index = groups.map(count).collect::<Vec<_>>().join(", ");
        }
        let spec = |name: &str, description, properties: Value, required: &str| ToolSpec {
            name: name.into(),
            description,
            input_schema: json!({ "type": "object", "properties": properties, "required": [required] }),
        };
        let search =
            format!("Look up MCP tools by name or keywords, to learn what they do and take. They are: {index}");
        let call = format!("Call an MCP tool by its full name, once {SEARCH} has given you its arguments.");
        let arguments = json!({ "type": "object", "additionalProperties": true });
        vec![
            spec(SEARCH, search, json!({ "query": { "type": "string" } }), "query"),
            spec(CALL, call, json!({ "name": { "type": "string" }, "arguments": arguments }), "name"),
        ]
    }
}

/// A provider refuses a whole request over one tool that is not like this.
fn is_portable(ToolSpec { name, input_schema, .. }: &ToolSpec) -> bool {
    let is_plain = ["oneOf", "anyOf", "allOf", "not", "enum"].iter().all(|word| input_schema.get(word).is_none());
    name.len() <= MAX_NAME_BYTES && !name.contains('*') && input_schema["type"] == "object" && is_plain
}

/// The names in `tools` or `disallowedTools`.
fn rules(entries: &[String]) -> Vec<String> {
    let rules = entries.iter().flat_map(|entry| ToolRule::split(entry));
    rules.filter_map(|rule| rule.split('(').next()).map(str::to_owned).collect()
}

/// A definition's `tools`, with each of its `mcpServers` of which that names no tool.
fn defined_list(definition: &AgentDefinition, all: &[Arc<Server>]) -> Result<Option<Vec<String>>, String> {
    let mut list = definition.limits.tools.as_deref().map(rules);
    for name in &definition.mcp_servers {
        let Some(server) = all.iter().find(|server| server.config.name == *name) else {
            return Err(format!(
                "the agent type `{}` has `{name}` under `mcpServers`, which must be set up in .mcp.json; {}",
                definition.name,
                known_servers(all)
            ));
        };
        if let Some(list) = list.as_mut().filter(|list| !list.iter().any(|rule| server.config.is_touched_by(rule))) {
            list.push(server.config.rule());
        }
    }
    Ok(list)
}

fn known_servers(all: &[Arc<Server>]) -> String {
    let names: Vec<_> = all.iter().map(|server| &*server.config.name).collect();
    format!("this run's servers: {}", if names.is_empty() { "none".into() } else { names.join(", ") })
}
