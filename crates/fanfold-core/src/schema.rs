//! JSON Schemas as scripts write them.

mod bounded;
mod faults;
mod fill;
mod modernise;
mod satisfiable;
#[cfg(test)]
mod tests;

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind};
use serde_json::{Map, Value};

pub use self::fill::Sample;

/// JSON readers give up at 128 levels, and a value travels inside a few more of fanfold's own.
pub const MAX_JSON_DEPTH: usize = 100;

/// Each round unwraps one layer of JSON that was written as a string.
const MAX_COERCION_ROUNDS: usize = 8;

/// A schema that is valid, and that some value can satisfy.
pub struct Schema {
    source: Value,
    validator: jsonschema::Validator,
    ceilings: Option<bounded::Ceilings>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

impl Schema {
    pub fn new(source: &Value) -> Result<Self, SchemaError> {
        if !source.is_object() && !source.is_boolean() {
            return Err(SchemaError("a schema must be an object, such as { type: 'string' }".into()));
        }
        let source = modernise::modernise(source);
        let options = jsonschema::options().with_draft(Draft::Draft202012).should_validate_formats(false).offline();
        let validator = options.build(&source).map_err(|error| invalid(&error))?;
        match satisfiable::obstacle(&source) {
            Some(obstacle) => Err(SchemaError(format!("no value can satisfy the schema: {obstacle}"))),
            None => Ok(Self { source, validator, ceilings: None }),
        }
    }

    /// For a quarantined agent: every string, array and object has a limit, its own or else a default.
    pub fn bounded(source: &Value) -> Result<Self, SchemaError> {
        let mut source = Self::new(source)?.source;
        let ceilings = Some(bounded::bound(&mut source));
        Ok(Self { ceilings, ..Self::new(&source)? })
    }

    /// The schema in draft 2020-12, which is what providers accept.
    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Coerces `value` where the schema calls for it and validates it. The error lists every fault with its path.
    pub fn conform(&self, mut value: Value) -> Result<Value, Vec<String>> {
        for _ in 0..MAX_COERCION_ROUNDS {
            if self.validator.is_valid(&value) {
                break;
            }
            let coercions = faults::coercions(self.validator.iter_errors(&value));
            if coercions.is_empty() {
                break;
            }
            for (path, coerced) in coercions {
                if let Some(place) = value.pointer_mut(&path) {
                    *place = coerced;
                }
            }
        }
        self.check(&value).map(|()| value)
    }

    /// Validates `value` as it is. The error lists every fault with its path.
    pub fn check(&self, value: &Value) -> Result<(), Vec<String>> {
        if nests_too_deeply(value) {
            Err(vec![format!("(root): the value is nested more than {MAX_JSON_DEPTH} levels deep")])
        } else if self.validator.is_valid(value) {
            let excess = self.ceilings.as_ref().and_then(|ceilings| ceilings.excess(value));
            excess.map_or(Ok(()), |excess| Err(vec![format!("(root): the answer has {excess}")]))
        } else {
            Err(faults::list(self.validator.iter_errors(value)))
        }
    }

    /// The value that a dry run answers with.
    pub fn fill(source: &Value) -> Value {
        fill::fill(&modernise::modernise(source), None)
    }

    /// A value for a rehearsal. Unlike a dry run's, the items of an array differ, so they survive deduplication.
    pub fn sample(source: &Value, sample: Sample) -> Value {
        fill::fill(&modernise::modernise(source), Some(sample))
    }
}

/// Whether `value` has more than [`MAX_JSON_DEPTH`] levels of arrays and objects.
pub fn nests_too_deeply(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|item| exceeds(item, levels - 1)),
            Value::Object(fields) => levels == 0 || fields.values().any(|field| exceeds(field, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_JSON_DEPTH)
}

fn invalid(error: &ValidationError) -> SchemaError {
    let path = error.instance_path().as_str();
    let found = faults::brief(error.instance());
    SchemaError(match error.kind() {
        ValidationErrorKind::Referencing(cause) => {
            format!("a $ref must point inside its own schema, as \"#/$defs/name\" does: {cause}")
        }
        ValidationErrorKind::AnyOf { .. } if path.ends_with("/type") => format!(
            "the schema is invalid at {path}: {found} is not one of string, number, integer, boolean, array, object, null"
        ),
        _ if path.is_empty() => format!("the schema is invalid: {}", error.masked_with(found)),
        _ => format!("the schema is invalid at {path}: {}", error.masked_with(found)),
    })
}

type Keywords = Map<String, Value>;

/// What a schema's `$ref` points at, if that is a JSON pointer into `root`.
fn referent<'a>(root: &'a Value, keywords: &Keywords) -> Option<&'a Value> {
    root.pointer(keywords.get("$ref")?.as_str()?.strip_prefix('#')?)
}

fn list<'a>(keywords: &'a Keywords, keyword: &str) -> &'a [Value] {
    keywords.get(keyword).and_then(Value::as_array).map_or_default(Vec::as_slice)
}

fn number(keywords: &Keywords, keyword: &str) -> Option<f64> {
    keywords.get(keyword)?.as_f64()
}

/// The types that a schema declares, or else the one that its keywords imply.
fn types(keywords: &Keywords) -> Vec<&str> {
    let has = |names: &[&str]| names.iter().any(|name| keywords.contains_key(*name));
    match keywords.get("type") {
        Some(Value::String(name)) => vec![name],
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        _ if has(&["properties", "required", "additionalProperties"]) => vec!["object"],
        _ if has(&["items", "prefixItems", "minItems"]) => vec!["array"],
        _ if has(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]) => vec!["number"],
        _ => vec!["string"],
    }
}

/// The numbers that a schema allows, from the least to the greatest.
fn range(keywords: &Keywords, whole: bool) -> (f64, f64) {
    let bound = |keyword, absent| number(keywords, keyword).unwrap_or(absent);
    let (least, above) = (bound("minimum", f64::MIN), bound("exclusiveMinimum", f64::MIN));
    let (most, below) = (bound("maximum", f64::MAX), bound("exclusiveMaximum", f64::MAX));
    if whole {
        (least.ceil().max(above.floor() + 1.0), most.floor().min(below.ceil() - 1.0))
    } else {
        (least.max(above.next_up()), most.min(below.next_down()))
    }
}
