//! Rewrites the habits of older drafts and of OpenAPI as draft 2020-12.

use serde_json::Value;

use super::Keywords;

const HOLD_SCHEMAS: [&str; 15] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const NAME_SCHEMAS: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

pub fn modernise(source: &Value) -> Value {
    let mut schema = source.clone();
    rewrite(&mut schema);
    schema
}

fn rewrite(schema: &mut Value) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(rewrite),
        _ => return,
    };
    rewrite_required(keywords);
    rewrite_tuple(keywords);
    rewrite_nullable(keywords);
    rewrite_exclusive(keywords, "exclusiveMinimum", "minimum");
    rewrite_exclusive(keywords, "exclusiveMaximum", "maximum");
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" => false,
        "description" | "title" => value.is_string(),
        "examples" => value.is_array(),
        // `JSON.stringify` writes a bound of `Infinity` as null.
        bound if bound.starts_with("max") || bound == "minimum" => !value.is_null(),
        _ => true,
    });
    for (keyword, value) in keywords {
        if HOLD_SCHEMAS.contains(&keyword.as_str()) {
            rewrite(value);
        } else if let (true, Value::Object(named)) = (NAME_SCHEMAS.contains(&keyword.as_str()), value) {
            named.values_mut().for_each(rewrite);
        }
    }
}

/// Moves a property's own `required: true` to its object's list, and drops repeats from that.
fn rewrite_required(keywords: &mut Keywords) {
    if keywords.get("required").is_some_and(Value::is_boolean) {
        keywords.shift_remove("required");
    }
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let flagged: Vec<Value> =
        properties.filter(|(_, property)| property["required"] == true).map(|(name, _)| name.as_str().into()).collect();
    if !flagged.is_empty() {
        keywords.entry("required").or_insert(Value::Array(Vec::new()));
    }
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.extend(flagged);
        let mut seen = std::collections::HashSet::new();
        required.retain(|name| seen.insert(name.clone()));
    }
}

fn rewrite_tuple(keywords: &mut Keywords) {
    if keywords.get("items").is_some_and(Value::is_array) {
        let first = keywords.shift_remove("items").filter(|items| items.get(0).is_some());
        let rest = keywords.shift_remove("additionalItems");
        keywords.extend(first.map(|first| ("prefixItems".into(), first)));
        keywords.extend(rest.map(|rest| ("items".into(), rest)));
    }
}

fn rewrite_nullable(keywords: &mut Keywords) {
    if keywords.shift_remove("nullable") != Some(Value::Bool(true)) {
        return;
    }
    if let Some(name @ Value::String(_)) = keywords.get_mut("type") {
        *name = Value::Array(vec![name.take()]);
    }
    for (keyword, null) in [("type", "null".into()), ("enum", Value::Null)] {
        if let Some(Value::Array(allowed)) = keywords.get_mut(keyword)
            && !allowed.contains(&null)
        {
            allowed.push(null);
        }
    }
}

fn rewrite_exclusive(keywords: &mut Keywords, exclusive: &str, inclusive: &str) {
    if let Some(&Value::Bool(excludes)) = keywords.get(exclusive) {
        keywords.shift_remove(exclusive);
        if excludes && let Some(bound) = keywords.shift_remove(inclusive) {
            keywords.insert(exclusive.into(), bound);
        }
    }
}
