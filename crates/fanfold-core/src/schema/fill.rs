//! Makes up the value that a dry run answers with.

use serde_json::{Map, Value};

use super::{Keywords, MAX_JSON_DEPTH, list, number, range, referent, types};

/// Roughly in bytes. Two items an array double the output at each level, and `minLength` can be anything.
const MAX_SIZE: usize = 1 << 20;
const VALUE_SIZE: usize = 16;
const USUAL_ITEMS: usize = 2;

/// How a made-up value departs from a dry run's, within the schema's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    /// In each array. One that is inside another stops at two.
    pub items: usize,
    /// Gives `false` and the last of an `enum`.
    pub contrary: bool,
}

pub fn fill(root: &Value, sample: Option<Sample>) -> Value {
    Filler { root, sample, indices: Vec::new(), followed: Vec::new(), depth: 0, room: MAX_SIZE }
        .value(root)
        .unwrap_or(Value::Null)
}

/// Gives `None` where a value would recur or grow too large, and the array or object around it goes without.
struct Filler<'a> {
    root: &'a Value,
    sample: Option<Sample>,
    /// The place in each array that is being filled.
    indices: Vec<usize>,
    followed: Vec<&'a Value>,
    depth: usize,
    room: usize,
}

impl Filler<'_> {
    fn value(&mut self, schema: &Value) -> Option<Value> {
        self.room = self.room.checked_sub(VALUE_SIZE)?;
        if self.depth == MAX_JSON_DEPTH {
            return None;
        }
        self.depth += 1;
        let value = match schema {
            Value::Object(keywords) => self.composed(keywords),
            anything => (*anything != false).then(|| "x".into()),
        };
        self.depth -= 1;
        value
    }

    /// Folds one `$ref`, `allOf`, `anyOf` or `oneOf` into the keywords beside it, and starts over.
    fn composed(&mut self, keywords: &Keywords) -> Option<Value> {
        if let Some(target) = referent(self.root, keywords) {
            if self.followed.iter().any(|followed| std::ptr::eq(*followed, target)) {
                return None;
            }
            self.followed.push(target);
            let value = self.value(&merged(keywords, "$ref", Some(target)));
            self.followed.pop();
            return value;
        }
        if keywords.contains_key("allOf") {
            // One part at a time, since each may have a `$ref` of its own.
            let mut parts = list(keywords, "allOf").iter();
            let mut schema = merged(keywords, "allOf", parts.next());
            if let (Value::Object(keywords), 1..) = (&mut schema, parts.len()) {
                merge(keywords, "allOf", &parts.cloned().collect());
            }
            return self.value(&schema);
        }
        for any in ["anyOf", "oneOf"] {
            let mut branches: Vec<_> = list(keywords, any).iter().collect();
            if !branches.is_empty() {
                branches.sort_by_key(|branch| branch["type"] == "null");
                return branches.into_iter().find_map(|branch| self.value(&merged(keywords, any, Some(branch))));
            }
        }
        self.plain(keywords)
    }

    fn plain(&mut self, keywords: &Keywords) -> Option<Value> {
        let (contrary, choices) = (self.sample.is_some_and(|sample| sample.contrary), list(keywords, "enum"));
        if let Some(choice) = keywords.get("const").or(if contrary { choices.last() } else { choices.first() }) {
            self.room = self.room.checked_sub(choice.to_string().len())?;
            return Some(choice.clone());
        }
        Some(match types(keywords).into_iter().find(|name| *name != "null") {
            None => Value::Null,
            Some("object") => self.object(keywords),
            Some("array") => self.array(keywords),
            Some("boolean") => (!contrary).into(),
            Some(name @ ("number" | "integer")) => one(keywords, name == "integer"),
            Some(_) => {
                let indices = self.indices.iter().filter(|_| self.sample.is_some());
                let mark: String = indices.map(|index| format!("x{}", index + 1)).collect();
                let length = count(keywords, mark.len().max(1), "minLength", "maxLength").min(self.room);
                self.room -= length;
                mark.chars().chain(std::iter::repeat('x')).take(length).collect::<String>().into()
            }
        })
    }

    fn object(&mut self, keywords: &Keywords) -> Value {
        let declared = keywords.get("properties").and_then(Value::as_object);
        let other = keywords.get("additionalProperties").unwrap_or(&Value::Bool(true));
        let required = list(keywords, "required").iter().filter_map(Value::as_str);
        let undeclared = required.filter(|name| !declared.is_some_and(|declared| declared.contains_key(*name)));
        let properties = declared.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema));
        let mut object = Map::new();
        for (name, schema) in properties.chain(undeclared.map(|name| (name, other))) {
            self.room = self.room.saturating_sub(name.len());
            object.extend(self.value(schema).map(|value| (name.to_owned(), value)));
        }
        Value::Object(object)
    }

    fn array(&mut self, keywords: &Keywords) -> Value {
        let first = list(keywords, "prefixItems");
        let rest = keywords.get("items").unwrap_or(&Value::Bool(true));
        let wanted = self.sample.map_or(USUAL_ITEMS, |sample| sample.items);
        let usual = if self.indices.is_empty() { wanted } else { wanted.min(USUAL_ITEMS) };
        let length = count(keywords, if first.is_empty() { usual } else { first.len() }, "minItems", "maxItems");
        let items = first.iter().chain(std::iter::repeat(rest)).take(length).enumerate();
        items
            .map_while(|(index, item)| {
                self.indices.push(index);
                let value = self.value(item);
                self.indices.pop();
                value
            })
            .collect()
    }
}

fn count(keywords: &Keywords, usual: usize, least: &str, most: &str) -> usize {
    let bound = |keyword| number(keywords, keyword).map(|bound| bound as usize);
    usual.max(bound(least).unwrap_or(0)).min(bound(most).unwrap_or(usize::MAX))
}

/// 1, or else the nearest whole number within bounds, or else their middle.
fn one(keywords: &Keywords, whole: bool) -> Value {
    let (least, most) = range(keywords, true);
    let nearest = 1_f64.max(least).min(most);
    if least > most && !whole {
        let (least, most) = range(keywords, false);
        least.midpoint(most).into()
    } else if nearest.abs() < i64::MAX as f64 {
        (nearest as i64).into()
    } else {
        nearest.into()
    }
}

/// `keywords` with `part` in the place of `keyword`.
fn merged(keywords: &Keywords, keyword: &str, part: Option<&Value>) -> Value {
    let mut merged = keywords.clone();
    merged.shift_remove(keyword);
    for (keyword, value) in part.and_then(Value::as_object).into_iter().flatten() {
        merge(&mut merged, keyword, value);
    }
    Value::Object(merged)
}

fn merge(keywords: &mut Keywords, keyword: &str, value: &Value) {
    match (keywords.get_mut(keyword), value) {
        (None, _) => drop(keywords.insert(keyword.to_owned(), value.clone())),
        (Some(Value::Object(ours)), Value::Object(theirs)) => {
            theirs.iter().for_each(|(keyword, value)| merge(ours, keyword, value));
        }
        (Some(Value::Array(ours)), Value::Array(theirs)) if matches!(keyword, "required" | "allOf") => {
            ours.extend_from_slice(theirs);
        }
        (Some(Value::Array(ours)), Value::Array(theirs)) if keyword == "enum" => ours.retain(|it| theirs.contains(it)),
        _ => {}
    }
}
