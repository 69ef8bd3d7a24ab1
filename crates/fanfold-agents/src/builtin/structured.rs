//! An answer that must fit a schema, given as the input of a tool.

use fanfold_core::{Schema, SchemaError, ToolSpec};
use fanfold_models::STRUCTURED_OUTPUT;
use serde_json::{Value, json};

use super::words;

/// Holds the answer when the schema cannot itself be a tool's input.
const WRAPPER: &str = "value";
const LONGEST_PROPERTY_NAME: usize = 64;

pub struct Structured {
    schema: Schema,
    wrapped: bool,
}

impl Structured {
    pub fn new(source: &Value, quarantined: bool) -> Result<Self, SchemaError> {
        let schema = if quarantined { Schema::bounded(source) } else { Schema::new(source) }?;
        Ok(Self { wrapped: !suits_a_tool(schema.source()), schema })
    }

    pub fn spec(&self) -> ToolSpec {
        let mut input_schema = self.schema.source().clone();
        if self.wrapped {
            repoint(&mut input_schema);
            input_schema = json!({ "type": "object", "properties": { WRAPPER: input_schema }, "required": [WRAPPER] });
        } else {
            input_schema["type"] = "object".into();
        }
        ToolSpec { name: STRUCTURED_OUTPUT.to_owned(), description: words::ANSWER_TOOL.to_owned(), input_schema }
    }

    /// The answer in a call's input, or every fault in it.
    pub fn accept(&self, input: &Value) -> Result<Value, Vec<String>> {
        let answer = if self.wrapped { input.get(WRAPPER) } else { Some(input) };
        let answer = answer.ok_or_else(|| vec![format!("the answer must be in the property \"{WRAPPER}\"")])?;
        self.schema.conform(answer.clone())
    }
}

/// Providers want a plain object at the top, with plain names in it. They accept anything further down.
fn suits_a_tool(schema: &Value) -> bool {
    let properties = schema["properties"].as_object();
    let is_object = schema.get("type").map_or(properties.is_some(), |kind| kind == "object");
    let is_plain = |name: &String| {
        (1..=LONGEST_PROPERTY_NAME).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    is_object
        && ["oneOf", "anyOf", "allOf", "not", "enum", "$ref"].iter().all(|keyword| schema.get(keyword).is_none())
        && properties.is_none_or(|properties| properties.keys().all(is_plain))
}

/// Keeps pointers into the schema true once it sits inside the wrapper.
fn repoint(schema: &mut Value) {
    let keywords = match schema {
        // Pointers under an `$id` start from there, wherever it is.
        Value::Object(keywords) if !keywords.get("$id").is_some_and(Value::is_string) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(repoint),
        _ => return,
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("$ref", Value::String(target)) if target == "#" || target.starts_with("#/") => {
                target.replace_range(..1, &format!("#/properties/{WRAPPER}"));
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            ("$defs" | "definitions" | "patternProperties" | "properties", Value::Object(named)) => {
                named.values_mut().for_each(repoint);
            }
            (_, value) => repoint(value),
        }
    }
}
