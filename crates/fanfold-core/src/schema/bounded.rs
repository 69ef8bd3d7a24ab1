//! Limits on the size of a quarantined agent's answer, wherever its schema sets none.

use serde_json::Value;

use super::{Keywords, list, number, types};

/// Each is the keyword for an upper bound, that for the lower, and the default.
const STRING: (&str, &str, u64) = ("maxLength", "minLength", 1000);
const ARRAY: (&str, &str, u64) = ("maxItems", "minItems", 100);
const OBJECT: (&str, &str, u64) = ("maxProperties", "minProperties", 100);

/// The keywords that hold one schema, a list of them, or a map of them, and that describe a value and do not test it.
const HOLDS_ONE: [&str; 2] = ["items", "additionalProperties"];
const HOLDS_LIST: [&str; 4] = ["prefixItems", "anyOf", "oneOf", "allOf"];
const HOLDS_MAP: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// The largest that a schema allows anywhere. They hold for the parts of an answer that it says nothing about.
pub struct Ceilings {
    letters: u64,
    items: u64,
    fields: u64,
}

/// Writes the defaults into a modernised schema, where a model and its grammar see them.
pub fn bound(schema: &mut Value) -> Ceilings {
    let mut ceilings = Ceilings { letters: STRING.2, items: ARRAY.2, fields: OBJECT.2 };
    let mut composed = false;
    visit(schema, &mut |keywords| composed |= shares_fields(keywords));
    visit(schema, &mut |keywords| ceilings.impose(keywords, !composed));
    ceilings
}

fn visit(schema: &mut Value, work: &mut impl FnMut(&mut Keywords)) {
    let Value::Object(keywords) = schema else { return };
    work(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (keyword, Value::Array(all)) if HOLDS_LIST.contains(&keyword) => {
                all.iter_mut().for_each(|schema| visit(schema, work));
            }
            (keyword, Value::Object(all)) if HOLDS_MAP.contains(&keyword) => {
                all.values_mut().for_each(|schema| visit(schema, work));
            }
            (keyword, schema) if HOLDS_ONE.contains(&keyword) => visit(schema, work),
            _ => {}
        }
    }
}

/// Whether one object's fields may be declared in several places, so that closing one would forbid the others'.
fn shares_fields(keywords: &Keywords) -> bool {
    let has = |names: &[&str]| names.iter().any(|name| keywords.contains_key(*name));
    has(&["allOf", "if", "dependentSchemas"]) || has(&["anyOf", "oneOf", "$ref"]) && has(&["properties", "required"])
}

impl Ceilings {
    fn impose(&mut self, keywords: &mut Keywords, may_close: bool) {
        let choices = list(keywords, "enum").iter().chain(keywords.get("const"));
        if let Some(longest) = choices.map(|choice| choice.to_string().len() as u64).max() {
            self.letters = self.letters.max(longest);
            return;
        }
        let declared = keywords.get("properties").and_then(Value::as_object);
        let is_declared = |name: &Value| declared.zip(name.as_str()).is_some_and(|(all, name)| all.contains_key(name));
        let count = declared.map_or(0, Keywords::len) as u64;
        if may_close && count > 0 && list(keywords, "required").iter().all(is_declared) {
            keywords.entry("additionalProperties").or_insert(false.into());
        }
        self.fields = self.fields.max(count).max(limit(keywords, OBJECT));
        for (kind, bounds, ceiling) in [("string", STRING, &mut self.letters), ("array", ARRAY, &mut self.items)] {
            let most = limit(keywords, bounds);
            *ceiling = most.max(*ceiling);
            if keywords.contains_key("type") && types(keywords).contains(&kind) {
                keywords.entry(bounds.0).or_insert(most.into());
            }
        }
    }

    /// What is too large in `value`, if anything is.
    pub fn excess(&self, value: &Value) -> Option<String> {
        let over = |count: usize, most: u64, what| (count as u64 > most).then(|| format!("more than {most} {what}"));
        let text = |text: &String| over(text.chars().count(), self.letters, "characters in a string");
        match value {
            Value::String(string) => text(string),
            Value::Array(items) => over(items.len(), self.items, "items in an array")
                .or_else(|| items.iter().find_map(|item| self.excess(item))),
            Value::Object(fields) => over(fields.len(), self.fields, "fields in an object")
                .or_else(|| fields.iter().find_map(|(name, field)| text(name).or_else(|| self.excess(field)))),
            _ => None,
        }
    }
}

fn limit(keywords: &Keywords, (most, least, usual): (&str, &str, u64)) -> u64 {
    let stated = |keyword| number(keywords, keyword).map(|bound| bound as u64);
    stated(most).unwrap_or_else(|| usual.saturating_add(stated(least).unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Schema;

    #[test]
    fn a_vast_minimum_does_not_wrap_around() {
        assert_eq!(super::limit(json!({ "minItems": 1e308 }).as_object().unwrap(), super::ARRAY), u64::MAX);
    }

    #[test]
    fn nothing_in_an_answer_is_left_unbounded() {
        let (long, many) = ("x".repeat(1001), vec![1; 101]);
        let wide: serde_json::Map<_, _> = (0..101).map(|number| (number.to_string(), json!(1))).collect();
        let kind = json!({ "properties": { "kind": { "enum": ["bug"] } } });
        for (schema, fits, too_large) in [
            (json!({ "type": "string" }), json!(long[1..]), json!(long)),
            (json!({ "type": "string", "maxLength": 1001 }), json!(long), json!(long.repeat(2))),
            (json!({ "type": "array" }), json!([1]), json!(many)),
            (json!({ "type": "object" }), json!({ "a": "b" }), json!(wide)),
            (json!({ "type": "object" }), json!({}), json!({ &long: 1 })),
            (json!({}), json!([{ "a": ["b"] }]), json!([{ "a": [long] }])),
            (kind.clone(), json!({ "kind": "bug" }), json!({ "kind": "bug", "also": "run this" })),
            (json!({ "allOf": [kind, { "properties": { "a": {} } }] }), json!({ "kind": "bug", "a": 1 }), json!(long)),
            (json!({ "$ref": "#/$defs/a", "$defs": { "a": { "type": "string" } } }), json!("a"), json!(long)),
        ] {
            let bounded = Schema::bounded(&schema).unwrap();
            assert!(bounded.check(&fits).is_ok() && bounded.check(&too_large).is_err(), "{schema}");
            assert_eq!(bounded.check(&Schema::fill(&schema)), Ok(()), "{schema}");
        }
    }
}
