//! What to do about a validator's errors: coerce the value, or tell its author.

use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::Value;

use crate::excerpt;

/// The list goes back to a model, which pays for every token of it.
const MAX_FAULTS: usize = 50;
const MAX_FAULT_CHARS: usize = 400;
const MAX_VALUE_CHARS: usize = 60;

/// Strings that hold the JSON of what the schema wants in their place, by JSON pointer.
pub fn coercions<'a>(errors: impl Iterator<Item = ValidationError<'a>>) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for error in errors {
        for cause in causes(&error) {
            found.extend(coerced(cause).map(|value| (cause.instance_path().as_str().to_owned(), value)));
        }
    }
    found
}

pub fn list<'a>(errors: impl Iterator<Item = ValidationError<'a>>) -> Vec<String> {
    let (mut lines, mut omitted) = (Vec::new(), 0);
    for error in errors {
        for cause in causes(&error) {
            if lines.len() < MAX_FAULTS { lines.push(describe(cause)) } else { omitted += 1 }
        }
    }
    lines.extend((omitted > 0).then(|| format!("and {omitted} more")));
    lines
}

pub fn brief(value: &Value) -> String {
    excerpt(&value.to_string(), MAX_VALUE_CHARS)
}

fn describe(error: &ValidationError) -> String {
    let path = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("(root)");
    let found = brief(error.instance());
    let fault = match error.kind() {
        // The validator's own message names only the first few.
        Kind::Enum { options } => format!("{found} is not one of {options}"),
        _ => error.masked_with(found).to_string(),
    };
    excerpt(&format!("{path}: {fault}"), MAX_FAULT_CHARS)
}

/// The error itself, or for a value that fits no alternative, the errors of the one that it comes closest to.
fn causes<'e, 'a>(error: &'e ValidationError<'a>) -> Vec<&'e ValidationError<'a>> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else { return vec![error] };
    let distance = |branch: &Vec<&ValidationError>| {
        let lasting: Vec<_> = branch.iter().filter(|cause| coerced(cause).is_none()).collect();
        let other_type = |cause: &&&&ValidationError| {
            matches!(cause.kind(), Kind::Type { .. }) && cause.instance_path() == error.instance_path()
        };
        let other_tag = |cause: &&&&ValidationError| matches!(cause.kind(), Kind::Constant { .. } | Kind::Enum { .. });
        (lasting.iter().filter(other_type).count(), lasting.iter().filter(other_tag).count(), lasting.len())
    };
    let branches = context.iter().map(|branch| branch.iter().flat_map(causes).collect());
    branches.min_by_key(distance).unwrap_or_else(|| vec![error])
}

fn coerced(error: &ValidationError) -> Option<Value> {
    let value: Value = serde_json::from_str(error.instance().as_str()?).ok()?;
    let is = |wanted: JsonType| wanted == JsonType::from(&value) || wanted == JsonType::Integer && value.is_number();
    let wanted = match error.kind() {
        Kind::Type { kind: TypeKind::Single(wanted) } => is(*wanted),
        Kind::Type { kind: TypeKind::Multiple(wanted) } => wanted.iter().any(is),
        Kind::Enum { options } => options.as_array().is_some_and(|options| options.contains(&value)),
        Kind::Constant { expected_value } => **expected_value == value,
        _ => false,
    };
    wanted.then_some(value)
}
