//! A workflow's `meta.args`, as the flags that give them.

use serde_json::Value;

use super::{Paint, Table, clean_line};

const LINE: usize = 400;

/// `None` for a schema that has no fields.
pub fn describe_args(paint: Paint, schema: &Value) -> Option<String> {
    let mut table = Table::new(paint, &[]);
    for (key, field) in schema["properties"].as_object()? {
        let required = schema["required"].as_array().is_some_and(|keys| keys.iter().any(|name| name == key));
        let notes = [
            field["description"].as_str().map(str::to_owned),
            required.then(|| "[required]".into()),
            field.get("default").map(|default| format!("[default: {}]", plain(default))),
        ];
        let flag = clean_line(&format!("--arg {key}={}", placeholder(field)), LINE);
        let notes = clean_line(&notes.into_iter().flatten().collect::<Vec<_>>().join(" "), LINE);
        table.row(vec![format!("  {}", paint.bold(&flag)), notes]);
    }
    Some(table.render())
}

fn placeholder(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices.iter().map(plain).collect::<Vec<_>>().join("|");
    }
    match field["type"].as_str() {
        Some("string") => "TEXT",
        Some("integer" | "number") => "N",
        Some("boolean") => "true",
        _ => "JSON",
    }
    .into()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
