//! A worker keeps the workspace somewhere else, and prompts, transcripts and results name it by its full path.

use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::connection::Fault;

/// Signed or encoded, so they must stay as they are.
const OPAQUE: [&str; 2] = ["native", "base64"];

/// The same, with `to` wherever its text has the folder `from`.
pub(crate) fn rehome<T: Serialize + DeserializeOwned>(message: T, from: &Path, to: &Path) -> Result<T, Fault> {
    // A name as short as `/app` may as well be part of a URL.
    let Some((from, to)) = from.to_str().zip(to.to_str()).filter(|_| from.iter().count() > 2) else {
        return Ok(message);
    };
    let mut value = serde_json::to_value(message).map_err(Fault::lasting)?;
    visit(&mut value, from, to);
    serde_json::from_value(value).map_err(Fault::lasting)
}

fn visit(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.contains(from) => *text = replace(text, from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, from, to)),
        Value::Object(fields) => {
            let open = fields.iter_mut().filter(|(name, _)| !OPAQUE.contains(&name.as_str()));
            open.for_each(|(_, field)| visit(field, from, to));
        }
        _ => {}
    }
}

fn replace(text: &str, from: &str, to: &str) -> String {
    let in_name = |character: char| character.is_alphanumeric() || "-_".contains(character);
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(from) {
        let after = &text[start + from.len()..];
        let is_longer = after.strip_prefix('.').unwrap_or(after).starts_with(in_name);
        if !is_longer && !text[..start].ends_with(|character| in_name(character) || ".~".contains(character)) {
            replaced.extend([&text[done..start], to]);
            done = start + from.len();
        }
    }
    replaced + &text[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_whole_folder_is_replaced() {
        let moved = |value, from: &str| rehome::<Value>(value, from.as_ref(), "/w/0".as_ref()).unwrap();
        let text = json!(["In /a/b. Read `/a/b/c`, file:///a/b", "/a/bc /a/b.old /x/a/b ./a/b", { "native": "/a/b" }]);
        let expected = json!(["In /w/0. Read `/w/0/c`, file:///w/0", text[1], text[2]]);
        assert_eq!(moved(text, "/a/b"), expected);
        assert_eq!(moved(json!("GET /app/login"), "/app"), "GET /app/login");
    }
}
