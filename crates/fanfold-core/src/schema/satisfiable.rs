//! Finds the plain contradictions that would waste every try of every agent. In doubt, a schema passes.

use serde_json::Value;

use super::{Keywords, MAX_JSON_DEPTH, list, number, range, referent, types};

/// References can make a small schema describe an exponential number of places.
const MAX_VISITS: usize = 10_000;

/// Why no value can satisfy `root`.
pub fn obstacle(root: &Value) -> Option<String> {
    Search { root, ancestors: Vec::new(), visits: 0 }.obstacle(root, "")
}

struct Search<'a> {
    root: &'a Value,
    ancestors: Vec<&'a Value>,
    visits: usize,
}

impl<'a> Search<'a> {
    fn obstacle(&mut self, schema: &'a Value, path: &str) -> Option<String> {
        self.visits += 1;
        if self.visits > MAX_VISITS || self.ancestors.len() > MAX_JSON_DEPTH {
            return None;
        }
        if self.ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, schema)) {
            return at(path, "must contain itself without end");
        }
        let Value::Object(keywords) = schema else {
            return if *schema == false { at(path, "allows nothing") } else { None };
        };
        self.ancestors.push(schema);
        let obstacle = choices(keywords, path).or_else(|| self.in_parts(keywords, path)).or_else(|| {
            let obstacles = types(keywords).into_iter().map(|name| self.as_type(keywords, name, path));
            first_if_all(obstacles)
        });
        self.ancestors.pop();
        obstacle
    }

    fn in_parts(&mut self, keywords: &'a Keywords, path: &str) -> Option<String> {
        let mut all = referent(self.root, keywords).into_iter().chain(list(keywords, "allOf"));
        all.find_map(|part| self.obstacle(part, path)).or_else(|| {
            ["anyOf", "oneOf"]
                .iter()
                .find_map(|any| first_if_all(list(keywords, any).iter().map(|part| self.obstacle(part, path))))
        })
    }

    fn as_type(&mut self, keywords: &'a Keywords, name: &str, path: &str) -> Option<String> {
        let crossed = |least, most| {
            (number(keywords, least)? > number(keywords, most)?).then_some(())?;
            at(path, &format!("has a {least} above its {most}"))
        };
        match name {
            "string" => crossed("minLength", "maxLength"),
            "number" | "integer" => {
                let (least, most) = range(keywords, name == "integer");
                (least > most).then_some(()).and_then(|()| at(path, &format!("has no {name} within its bounds")))
            }
            "array" => crossed("minItems", "maxItems").or_else(|| {
                let first = list(keywords, "prefixItems").len();
                let items = keywords.get("items").filter(|_| number(keywords, "minItems") > Some(first as f64))?;
                self.obstacle(items, &format!("{path}/{first}"))
            }),
            "object" => crossed("minProperties", "maxProperties").or_else(|| self.in_required(keywords, path)),
            _ => None,
        }
    }

    fn in_required(&mut self, keywords: &'a Keywords, path: &str) -> Option<String> {
        let closed = keywords.get("additionalProperties") == Some(&Value::Bool(false))
            && !keywords.contains_key("patternProperties");
        list(keywords, "required").iter().filter_map(Value::as_str).find_map(|name| {
            let path = format!("{path}/{name}");
            match keywords.get("properties").and_then(|properties| properties.get(name)) {
                Some(property) => self.obstacle(property, &path),
                None if closed => at(&path, "is required, but is not in properties and additionalProperties is false"),
                None => None,
            }
        })
    }
}

fn choices(keywords: &Keywords, path: &str) -> Option<String> {
    let choices = match keywords.get("const") {
        Some(only) => std::slice::from_ref(only),
        None => keywords.get("enum")?.as_array()?,
    };
    let declared = types(keywords);
    let fits = |choice: &Value| declared.iter().any(|name| is_of_type(choice, name));
    if choices.is_empty() {
        at(path, "has an empty enum")
    } else if keywords.contains_key("type") && !choices.iter().any(fits) {
        at(path, &format!("lists no value of its type, {}", declared.join(" or ")))
    } else {
        None
    }
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(n) => name == "number" || name == "integer" && n.as_f64().is_some_and(|n| n.fract() == 0.0),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Alternatives are an obstacle only if each is.
fn first_if_all(obstacles: impl Iterator<Item = Option<String>>) -> Option<String> {
    obstacles.collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn at(path: &str, fault: &str) -> Option<String> {
    Some(format!("{} {fault}", if path.is_empty() { "the value" } else { path }))
}
