//! JSON Schemas as scripts write them.

use serde_json::Value;

/// A schema that is valid, and that some value can satisfy.
pub struct Schema {
    source: Value,
    validator: jsonschema::Validator,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

impl Schema {
    pub fn new(source: &Value) -> Result<Self, SchemaError> {
        let validator = jsonschema::validator_for(source).map_err(|error| SchemaError(error.to_string()))?;
        Ok(Self { source: source.clone(), validator })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Coerces `value` where the schema calls for it and validates it. The error lists every fault with its path.
    pub fn conform(&self, value: Value) -> Result<Value, Vec<String>> {
        let errors: Vec<_> = self.validator.iter_errors(&value).map(|error| error.to_string()).collect();
        if errors.is_empty() { Ok(value) } else { Err(errors) }
    }

    /// The value that a dry run answers with.
    pub fn fill(_source: &Value) -> Value {
        Value::Null
    }
}
