//! JSON that people have written by hand, with errors that say what to mend.

use fanfold_core::excerpt;
use serde::de::DeserializeOwned;

pub(crate) fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        let (message, place) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        // The line itself is not quoted, since it may hold a key.
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        let cause = match (error.is_syntax(), rest.chars().next(), message.trim_end_matches(&place)) {
            (true, Some('/' | '#'), _) => "JSON has no comments; take this one out".into(),
            (true, Some('`'), _) => "a Markdown fence is no part of JSON; take it out".into(),
            (true, _, "expected value") => {
                format!("what starts in column {} is not JSON; text needs double quotes", error.column())
            }
            (.., message) => excerpt(message, 300),
        };
        format!("line {}: {cause}", error.line())
    })
}
