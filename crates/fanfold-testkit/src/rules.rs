//! Checks on the JSON of a request, for every wire format. Each error is the message of a 400.

use serde_json::Value;

use crate::wire::{list, text};

pub(crate) type Checked = Result<(), String>;

/// The largest output limit, among all models of either vendor.
pub(crate) const MAX_OUTPUT_TOKENS: u64 = 128_000;

pub(crate) fn within(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

/// `required` and `optional` are names with spaces between them.
pub(crate) fn fields(path: &str, value: &Value, required: &str, optional: &str) -> Checked {
    let object = value.as_object().ok_or_else(|| format!("{path}: Input should be a valid dictionary"))?;
    let required = required.split_ascii_whitespace();
    if let Some(missing) = required.clone().find(|name| !object.contains_key(*name)) {
        return Err(format!("{}: Field required", within(path, missing)));
    }
    let known = required.chain(optional.split_ascii_whitespace());
    if let Some(unknown) = object.keys().find(|key| !known.clone().any(|name| name == *key)) {
        return Err(format!("{}: Extra inputs are not permitted", within(path, unknown)));
    }
    Ok(())
}

pub(crate) fn one_of(path: &str, value: &Value, choices: &[&str]) -> Checked {
    if choices.contains(&text(value)) {
        return Ok(());
    }
    Err(format!("{path}: Input should be '{}'", choices.join("' or '")))
}

pub(crate) fn string<'a>(path: &str, value: &'a Value) -> Result<&'a str, String> {
    value.as_str().ok_or_else(|| format!("{path}: Input should be a valid string"))
}

pub(crate) fn optional_list<'a>(path: &str, value: &'a Value) -> Result<&'a [Value], String> {
    ensure(value.is_null() || value.is_array(), path, "Input should be a valid list")?;
    Ok(list(value))
}

pub(crate) fn is_name(name: &str, punctuation: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub(crate) fn ensure(holds: bool, path: &str, rule: &str) -> Checked {
    if holds { Ok(()) } else { Err(format!("{path}: {rule}")) }
}

pub(crate) fn output_limit(path: &str, value: &Value, least: u64) -> Checked {
    let in_range = value.as_u64().is_some_and(|tokens| (least..=MAX_OUTPUT_TOKENS).contains(&tokens));
    ensure(in_range, path, &format!("Input should be an integer from {least} to {MAX_OUTPUT_TOKENS}"))
}
