//! Turns the loose schemas that scripts write into grammars that a small model cannot wander in.

use std::sync::Arc;

use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar, toktrie::TokEnv};
use serde_json::{Map, Value, json};

use super::{setback::Setback, vocabulary::Vocabulary};

/// Keywords that let another schema speak of the same object, which may then need fields that this one does not list.
const COMBINING: [&str; 8] =
    ["allOf", "anyOf", "oneOf", "$ref", "if", "dependentRequired", "patternProperties", "minProperties"];

pub struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(vocabulary: Arc<Vocabulary>) -> Result<Self, Setback> {
        let mut factory = ParserFactory::new_simple(&(vocabulary as TokEnv)).map_err(Setback::unusable("tokenizer"))?;
        factory.quiet();
        Ok(Self(factory))
    }

    /// The strictest grammar that compiles. The agent validates the answer, so a looser one only risks another try.
    pub fn matcher(&self, schema: &Value) -> Matcher {
        let mut tight = schema.clone();
        tighten(&mut tight);
        let compile = |mut schema: Value| {
            if let Some(root) = schema.as_object_mut() {
                // Fixed whitespace cannot run away, and `lenient` skips the keywords that llguidance lacks.
                let options = json!({
                    "lenient": true, "whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ",
                });
                root.insert("x-guidance".into(), options);
            }
            self.0.create_parser(TopLevelGrammar::from_json_schema(schema))
        };
        let parser = compile(tight).or_else(|_| compile(schema.clone()));
        Matcher::new(parser.or_else(|_| compile(json!({ "type": "object" }))))
    }
}

/// Narrows a schema to what its author meant: `properties` is an object with just those, and `items` is an array.
fn tighten(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    for (keyword, implied) in [("properties", "object"), ("items", "array")] {
        if schema.contains_key(keyword) {
            schema.entry("type").or_insert(implied.into());
        }
    }
    let combined = COMBINING.iter().any(|keyword| schema.contains_key(*keyword));
    if !combined && lists_its_fields(schema) && schema.get("additionalProperties").is_none_or(|extra| extra == true) {
        schema.insert("additionalProperties".into(), false.into());
    }
    let has_own_fields = schema.contains_key("properties");
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(tighten),
            ("anyOf" | "oneOf", Value::Array(choices)) if !has_own_fields => choices.iter_mut().for_each(tighten),
            ("prefixItems", Value::Array(items)) => items.iter_mut().for_each(tighten),
            ("items" | "additionalProperties", inner) => tighten(inner),
            _ => {}
        }
    }
}

fn lists_its_fields(schema: &Map<String, Value>) -> bool {
    let Some(Value::Object(fields)) = schema.get("properties") else { return false };
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    !fields.is_empty() && required.filter_map(Value::as_str).all(|name| fields.contains_key(name))
}
