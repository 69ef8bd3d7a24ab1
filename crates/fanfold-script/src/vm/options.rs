//! Turns the arguments of `agent()` into a [`Call`].

mod quarantine;
mod steps;
mod trees;

use std::{collections::HashMap, sync::Arc};

use fanfold_core::{Call, Claim, Schema, excerpt};
use rquickjs::{Array, Coerced, Object, Type, Value};

pub use self::steps::read_step;
use super::values::{self, Text};

const OPTIONS: [&str; 12] = [
    "label",
    "phase",
    "schema",
    "model",
    "effort",
    "fallback",
    "agentType",
    "isolation",
    "maxTurns",
    "stallMs",
    "timeoutMs",
    "pool",
];
/// Ignoring a slip in one of these would run an agent with more power than its author meant.
const RESTRICTING: [&str; 6] = ["tools", "disallowedTools", "readOnly", "bashCommandClamp", "files", "workspace"];
/// What other tools call the same things, in lower case.
const SYNONYMS: [(&str, &[&str]); 8] = [
    ("tools", &["allowedtools", "allowtools", "onlytools", "enabledtools", "tool"]),
    (
        "disallowedTools",
        &["deniedtools", "denytools", "blockedtools", "disabledtools", "excludetools", "excludedtools"],
    ),
    ("bashCommandClamp", &["allowedcommands", "commandclamp", "bashclamp"]),
    ("files", &["allowedfiles", "allowedpaths", "writablefiles", "writablepaths"]),
    ("agentType", &["subagenttype", "agent", "type"]),
    ("timeoutMs", &["timeout"]),
    ("schema", &["outputschema", "jsonschema"]),
    ("effort", &["reasoningeffort"]),
];

/// A script that makes a schema for each item must not keep them all.
const MAX_KNOWN_SCHEMA_BYTES: usize = 1 << 20;

pub enum Rejection {
    /// The message of a `TypeError`.
    Invalid(String),
    /// A getter threw, or the script passed a limit.
    Thrown(rquickjs::Error),
}

impl From<rquickjs::Error> for Rejection {
    fn from(error: rquickjs::Error) -> Self {
        Self::Thrown(error)
    }
}

/// Schemas that were found usable, by their JSON, so that a shared one is checked and stored once.
#[derive(Default)]
pub struct Schemas {
    known: HashMap<String, Arc<serde_json::Value>>,
    bytes: usize,
}

impl Schemas {
    /// Also gives the bytes that are newly held.
    pub fn intern(&mut self, json: String) -> Result<(Arc<serde_json::Value>, usize), Rejection> {
        if let Some(schema) = self.known.get(&json) {
            return Ok((Arc::clone(schema), 0));
        }
        let schema = values::from_json(&json).map_err(|fault| Rejection::Invalid(format!("the schema {fault}")))?;
        Schema::new(&schema).map_err(|error| Rejection::Invalid(error.to_string()))?;
        if self.bytes > MAX_KNOWN_SCHEMA_BYTES {
            *self = Self::default();
        }
        let (schema, bytes) = (Arc::new(schema), json.len());
        self.bytes += bytes;
        self.known.insert(json, Arc::clone(&schema));
        Ok((schema, bytes))
    }
}

#[derive(Default)]
pub struct Reading {
    pub call: Call,
    /// As JSON, not yet checked.
    pub schema: Option<String>,
    pub warnings: Vec<String>,
    /// Of all the text that was read, the schema aside.
    pub bytes: usize,
}

/// Of several sets of options, as a session and its send have, the later holds.
pub fn read<'js>(prompt: &Value<'js>, options: &[Value<'js>]) -> Result<Reading, Rejection> {
    let mut reading = Reading::default();
    reading.call.prompt = reading.text("the prompt", prompt)?;
    if reading.call.prompt.trim().is_empty() {
        return Err(Rejection::Invalid("the prompt is empty".into()));
    }
    for options in options {
        object(options)?.map(|options| reading.options(&options)).transpose()?;
    }
    Ok(reading)
}

fn object<'js>(options: &Value<'js>) -> Result<Option<Object<'js>>, Rejection> {
    match options.type_of() {
        Type::Undefined | Type::Null => Ok(None),
        Type::Object | Type::Proxy => Ok(Some(options.get()?)),
        _ => Err(mistyped("the options", "an object", options)),
    }
}

impl Reading {
    fn options(&mut self, options: &Object) -> Result<(), Rejection> {
        let given = |value: &Value| !value.is_undefined() && !value.is_null();
        // Asking by name finds a restriction that is inherited, which a list of keys would miss.
        for key in OPTIONS.into_iter().chain(RESTRICTING) {
            if let Some(value) = Some(options.get(key)?).filter(given) {
                self.option(key, &value)?;
            }
        }
        for entry in options.props::<rquickjs::String, Value>() {
            let (key, value) = entry?;
            let Text(key) = key.into_value().get()?;
            if given(&value) && !OPTIONS.contains(&&*key) && !RESTRICTING.contains(&&*key) {
                self.option(&key, &value)?;
            }
        }
        Ok(())
    }

    fn option(&mut self, key: &str, value: &Value) -> Result<(), Rejection> {
        match key {
            "label" => self.call.label = self.caption(key, value)?,
            "phase" => self.call.phase = self.caption(key, value)?,
            "schema" => self.schema = schema(value)?,
            "model" => self.call.model = self.choice(key, value)?,
            "agentType" => self.call.agent_type = self.choice(key, value)?,
            "pool" => self.call.pool = self.choice(key, value)?,
            "isolation" => self.call.isolation = self.choice(key, value)?,
            "effort" => {
                let effort = serde_json::from_value(self.choice(key, value)?.into());
                self.call.effort = effort.map_err(|_| mistyped(key, "low, medium, high, xhigh or max", value))?;
            }
            "fallback" if value.is_string() => self.call.fallback = vec![self.text(key, value)?],
            "fallback" => self.call.fallback = self.list(key, value)?,
            "tools" => self.call.limits.tools = Some(self.list(key, value)?),
            "disallowedTools" => self.call.limits.disallowed_tools = self.list(key, value)?,
            "bashCommandClamp" => self.call.limits.bash_command_clamp = Some(self.list(key, value)?),
            "files" => {
                let files = self.list(key, value)?;
                Claim::new(&files).map_err(Rejection::Invalid)?;
                self.call.limits.files = Some(files);
            }
            "readOnly" => {
                self.call.limits.read_only = value.as_bool().ok_or_else(|| mistyped(key, "true or false", value))?;
            }
            "maxTurns" => self.call.max_turns = Some(amount(key, value)?.try_into().unwrap_or(u32::MAX)),
            "stallMs" => self.call.stall_ms = Some(amount(key, value)?),
            "timeoutMs" => self.call.timeout_ms = Some(amount(key, value)?),
            "workspace" => self.call.workspace = Some(trees::tree(key, value)?),
            _ => self.warnings.push(unknown(key, value)?),
        }
        Ok(())
    }

    fn text(&mut self, what: &str, value: &Value) -> Result<String, Rejection> {
        if !value.is_string() {
            return Err(mistyped(what, "a string", value));
        }
        let Text(text) = value.get()?;
        self.bytes += size_of::<String>() + text.len();
        Ok(text)
    }

    /// Text for display, where an index is as good.
    fn caption(&mut self, key: &str, value: &Value) -> Result<Option<String>, Rejection> {
        let text = if value.is_number() { value.get::<Coerced<String>>()?.0 } else { self.text(key, value)? };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// A name, or a way of not choosing, such as the `false` of `wanted && 'opus'`.
    fn choice(&mut self, key: &str, value: &Value) -> Result<Option<String>, Rejection> {
        if value.as_bool() == Some(false) {
            return Ok(None);
        }
        Ok(Some(self.text(key, value)?).filter(|name| !name.is_empty() && name != "inherit"))
    }

    fn list(&mut self, key: &str, value: &Value) -> Result<Vec<String>, Rejection> {
        let items: &Array = value.as_array().ok_or_else(|| mistyped(key, "an array of strings", value))?;
        let what = format!("each of {key}");
        items.iter().map(|item| self.text(&what, &item?)).collect()
    }
}

fn schema(value: &Value) -> Result<Option<String>, Rejection> {
    if value.as_bool() == Some(false) {
        return Ok(None);
    }
    let json = value.ctx().json_stringify(value.clone())?.ok_or_else(|| mistyped("schema", "an object", value))?;
    Ok(Some(json.into_value().get::<Text>()?.0))
}

fn amount(key: &str, value: &Value) -> Result<u64, Rejection> {
    // Over a century, and safe to add to a time.
    const MOST: f64 = (1_u64 << 42) as f64;
    let amount = value.as_number().filter(|amount| *amount > 0.0);
    amount.map(|amount| amount.ceil().min(MOST) as u64).ok_or_else(|| mistyped(key, "a number above 0", value))
}

/// An option that `agent()` does not have.
pub struct UnknownOption {
    pub meant: Option<&'static str>,
    /// It seems meant to restrict the agent, so the call throws.
    pub restricts: bool,
}

/// `None` if there is such an option.
pub fn unknown_option(key: &str, is_false: bool, is_list: bool) -> Option<UnknownOption> {
    if OPTIONS.contains(&key) || RESTRICTING.contains(&key) {
        return None;
    }
    let plain = excerpt(key, 60).to_lowercase().replace(['_', '-', ' '], "");
    let synonym = SYNONYMS.iter().find(|(_, synonyms)| synonyms.contains(&plain.as_str())).map(|(option, _)| *option);
    let distance = |option: &str| strsim::damerau_levenshtein(&plain, &option.to_lowercase());
    let close = || {
        let nearest = OPTIONS.into_iter().chain(RESTRICTING).min_by_key(|option| distance(option));
        nearest.filter(|option| distance(option) <= 1 + option.len() / 8)
    };
    let meant = synonym.or_else(close);
    // `file` is more often a script's own note on a call than a slip for `files`.
    let narrows = !is_false && (plain != "file" || is_list);
    Some(UnknownOption { meant, restricts: narrows && meant.is_some_and(|option| RESTRICTING.contains(&option)) })
}

/// A warning, or a rejection if the key seems meant to restrict the agent.
fn unknown(key: &str, value: &Value) -> Result<String, Rejection> {
    let unknown = unknown_option(key, value.as_bool() == Some(false), value.is_array());
    let key = excerpt(key, 60);
    match unknown {
        Some(UnknownOption { meant: Some(option), restricts: true }) => Err(Rejection::Invalid(format!(
            "there is no option `{key}`, and ignoring it would leave the agent unrestricted; write `{option}`"
        ))),
        Some(UnknownOption { meant: Some(option), .. }) => {
            Ok(format!("agent() ignores the unknown option `{key}`; did you mean `{option}`?"))
        }
        _ => Ok(format!("agent() ignores the unknown option `{key}`")),
    }
}

fn mistyped(what: &str, wanted: &str, value: &Value) -> Rejection {
    let found = match value.type_of() {
        Type::String => format!("'{}'", value.get().map(|Text(text)| excerpt(&text, 40)).unwrap_or_default()),
        Type::Undefined | Type::Null | Type::Bool | Type::Int | Type::Float => {
            value.get().map(|Coerced(text)| text).unwrap_or_default()
        }
        Type::Array => "an array".into(),
        Type::Promise => "a promise, which needs an `await`".into(),
        Type::Function | Type::Constructor => "a function".into(),
        Type::Symbol | Type::BigInt => format!("a {}", value.type_name()),
        _ => "an object".into(),
    };
    Rejection::Invalid(format!("{what} must be {wanted}, not {found}"))
}
