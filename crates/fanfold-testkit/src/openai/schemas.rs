//! Functions and answer formats, and what strict mode asks of their schemas.

use fanfold_core::ToolSpec;
use serde_json::Value;

use super::unless_null;
use crate::{
    rules::{Checked, ensure, is_name, one_of},
    wire::{list, text},
};

/// From the object that holds a function's `name`, `parameters` and `strict`.
pub(super) fn function(path: &str, function: &Value) -> Result<ToolSpec, String> {
    named(path, function)?;
    unless_null(&function["parameters"], |schema| root(&format!("{path}.parameters"), schema, &function["strict"]))?;
    Ok(ToolSpec {
        name: text(&function["name"]).into(),
        description: text(&function["description"]).into(),
        input_schema: function["parameters"].clone(),
    })
}

/// From the object that holds a format's `name`, `schema` and `strict`, if there is one.
pub(super) fn answer_format(path: &str, format: &Value) -> Result<Option<Value>, String> {
    let Some(schema) = format.get("schema") else { return Ok(None) };
    named(path, format)?;
    root(&format!("{path}.schema"), schema, &format["strict"])?;
    Ok(Some(schema.clone()))
}

fn named(path: &str, holder: &Value) -> Checked {
    let rule = "Expected a string of at most 64 characters that matches the pattern '^[a-zA-Z0-9_-]+$'.";
    ensure(is_name(text(&holder["name"]), "_-", 64), &format!("{path}.name"), rule)
}

fn root(path: &str, schema: &Value, strictly: &Value) -> Checked {
    one_of(&format!("{path}.type"), &schema["type"], &["object"])?;
    let plain = ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|keyword| schema.get(keyword).is_none());
    ensure(plain, path, "schema must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.")?;
    if strictly == true { strict(path, schema) } else { Ok(()) }
}

fn strict(path: &str, schema: &Value) -> Checked {
    let has = |keyword: &&str| schema.get(keyword).is_some();
    if let Some(keyword) = ["oneOf", "allOf", "not", "if", "dependentRequired", "uniqueItems"].into_iter().find(has) {
        return Err(format!("{path}: '{keyword}' is not permitted."));
    }
    ensure(["type", "anyOf", "$ref"].iter().any(has), path, "schema must have a 'type' key.")?;
    let is = |kind: &str| schema["type"] == kind || list(&schema["type"]).iter().any(|one| one == kind);
    let members = |keyword: &'static str| schema[keyword].as_object().into_iter().flatten();
    if is("object") {
        let rule = "'additionalProperties' is required to be supplied and to be false.";
        ensure(schema["additionalProperties"] == false, path, rule)?;
        for (name, _) in members("properties") {
            let rule = format!("'required' must include every key in properties. Missing '{name}'.");
            ensure(list(&schema["required"]).iter().any(|required| required == name), path, &rule)?;
        }
    }
    if is("array") {
        strict(&format!("{path}.items"), &schema["items"])?;
    }
    for (name, inner) in members("properties").chain(members("$defs")) {
        strict(&format!("{path}.{name}"), inner)?;
    }
    list(&schema["anyOf"]).iter().try_for_each(|inner| strict(&format!("{path}.anyOf"), inner))
}
