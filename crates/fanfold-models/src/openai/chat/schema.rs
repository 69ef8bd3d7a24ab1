//! A schema in the few keywords that every server takes. The rest is told to the model in words, and since answers are
//! validated against the original, none of it is lost.

use serde_json::{Map, Value, json};

use crate::openai::{list, text};

/// Keeps references that refer to each other, or many times over, from growing without end.
const MOST_INLINED: u32 = 200;
const DEEPEST_INLINING: usize = 4;
/// These tell a model nothing.
const UNSAID: [&str; 7] = ["$schema", "$id", "$comment", "$defs", "definitions", "title", "description"];

struct Rewriter<'a> {
    root: &'a Value,
    inlined: u32,
    /// The references being followed.
    trail: Vec<&'a str>,
}

pub fn plain(schema: &Value) -> Value {
    Rewriter { root: schema, inlined: 0, trail: Vec::new() }.rewrite(schema).into()
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value) -> Map<String, Value> {
        let mut plain = self.referent(text(&schema["$ref"])).unwrap_or_default();
        let is_inlined = !plain.is_empty();
        let mut said = Map::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let (name, kept) = match (keyword.as_str(), value) {
                ("$ref", _) if is_inlined => continue,
                ("additionalProperties", Value::Bool(_)) => continue,
                (keyword, _) if UNSAID.contains(&keyword) => continue,
                ("type", Value::String(_)) => ("type", value.clone()),
                ("type", Value::Array(kinds)) => {
                    said.insert(keyword.clone(), value.clone());
                    ("type", kinds.iter().find(|kind| *kind != "null").cloned().unwrap_or_else(|| "null".into()))
                }
                ("enum", Value::Array(values)) if values.iter().all(Value::is_string) => ("enum", value.clone()),
                ("const", Value::String(_)) => ("enum", json!([value])),
                ("items", Value::Object(_)) => ("items", self.rewrite(value).into()),
                ("properties", Value::Object(named)) => {
                    ("properties", named.iter().map(|(name, schema)| (name.clone(), self.rewrite(schema))).collect())
                }
                ("required", Value::Array(names))
                    if names.iter().all(|name| schema["properties"].get(text(name)).is_some()) =>
                {
                    ("required", value.clone())
                }
                ("anyOf" | "oneOf", _) => ("anyOf", list(value).iter().map(|schema| self.rewrite(schema)).collect()),
                _ => {
                    said.insert(keyword.clone(), value.clone());
                    continue;
                }
            };
            plain.insert(name.to_owned(), kept);
        }

        if let Some((_, kind)) =
            [("enum", "string"), ("properties", "object")].iter().find(|(keyword, _)| plain.contains_key(*keyword))
        {
            plain.entry("type").or_insert_with(|| (*kind).into());
        }
        if plain.get("type").is_some_and(|kind| kind == "array") {
            plain.entry("items").or_insert_with(|| json!({}));
        }
        let said = if said.is_empty() { String::new() } else { format!("Also: {}", Value::from(said)) };
        let words = [text(&schema["description"]), plain.get("description").map_or("", text), &said];
        let description = words.into_iter().filter(|words| !words.is_empty()).collect::<Vec<_>>().join(" ");
        if !description.is_empty() {
            plain.insert("description".to_owned(), description.into());
        }
        plain
    }

    fn referent(&mut self, reference: &'a str) -> Option<Map<String, Value>> {
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        if self.trail.contains(&reference) || self.trail.len() == DEEPEST_INLINING || self.inlined == MOST_INLINED {
            return None;
        }
        self.inlined += 1;
        self.trail.push(reference);
        let plain = self.rewrite(target);
        self.trail.pop();
        Some(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_server_would_refuse_is_said_in_words() {
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "additionalProperties": false,
            "required": ["title"],
            "properties": {
                "title": { "const": "x" },
                "score": { "type": ["null", "integer"], "description": "Out of five." },
                "level": { "type": "integer", "enum": [1, 2] },
                "anything": true,
                "tree": { "$ref": "#/$defs/node" },
            },
            "$defs": { "node": { "type": "array", "items": { "$ref": "#/$defs/node" } } },
        });
        let expected = json!({
            "type": "object",
            "required": ["title"],
            "properties": {
                "title": { "type": "string", "enum": ["x"] },
                "score": { "type": "integer", "description": r#"Out of five. Also: {"type":["null","integer"]}"# },
                "level": { "type": "integer", "description": r#"Also: {"enum":[1,2]}"# },
                "anything": {},
                "tree": { "type": "array", "items": { "description": r##"Also: {"$ref":"#/$defs/node"}"## } },
            },
        });
        assert_eq!(plain(&schema), expected);
    }
}
