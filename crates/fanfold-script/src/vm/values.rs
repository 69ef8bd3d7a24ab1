//! Text and JSON crossing into and out of a script. Slicing can leave half a surrogate pair, which becomes U+FFFD here.

use std::borrow::Cow;

use fanfold_core::{MAX_JSON_DEPTH, nests_too_deeply};
use rquickjs::{Ctx, FromJs};
use serde_json::Value;

/// A JavaScript string, repaired.
pub struct Text(pub String);

impl<'js> FromJs<'js> for Text {
    fn from_js(ctx: &Ctx<'js>, value: rquickjs::Value<'js>) -> rquickjs::Result<Self> {
        let string = rquickjs::String::from_js(ctx, value)?.to_cstring()?;
        let mut text = String::with_capacity(string.len());
        for chunk in string.as_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            // A surrogate arrives as three invalid bytes, of which only the first is 0xED.
            if chunk.invalid().first() == Some(&0xED) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(Self(text))
    }
}

pub fn to_js<'js>(ctx: &Ctx<'js>, value: &Value) -> rquickjs::Result<rquickjs::Value<'js>> {
    match value {
        Value::String(text) => rquickjs::String::from_str(ctx.clone(), text).map(rquickjs::String::into_value),
        _ => ctx.json_parse(value.to_string()),
    }
}

/// Reads what `JSON.stringify` wrote. The error completes a sentence about the value.
pub fn from_json(json: &str) -> Result<Value, String> {
    // Depth is the only thing that can be wrong with it.
    let value = serde_json::from_str(&without_lone_surrogates(json)).ok().filter(|value| !nests_too_deeply(value));
    value.ok_or_else(|| format!("is nested more than {MAX_JSON_DEPTH} levels deep"))
}

/// `JSON.stringify` escapes a surrogate only when it is alone.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    if !json.contains("\\ud") {
        return json.into();
    }
    let mut repaired = String::with_capacity(json.len());
    let mut rest = json;
    while let Some((before, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        let lone = escape.starts_with("\\ud");
        let Some((escape, after)) = escape.split_at_checked(if lone { 6 } else { 2 }) else { break };
        repaired.extend([before, if lone { "\u{fffd}" } else { escape }]);
        rest = after;
    }
    (repaired + rest).into()
}
