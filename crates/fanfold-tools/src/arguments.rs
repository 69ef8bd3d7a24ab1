//! A tool's arguments, read as leniently as is safe.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{Tool, rejection::Rejection};

/// Models send these from habit, and leaving them out changes nothing.
const HARMLESS: [&str; 2] = ["description", "-n"];

/// Grep takes these too, without spending every request's tokens on saying so.
const GREP_HABITS: [&str; 2] = ["context", "offset"];

static KNOWN: LazyLock<[Vec<String>; Tool::ALL.len()]> = LazyLock::new(|| {
    Tool::ALL.map(|tool| tool.arguments().0.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect())
});

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(&'a Value);

impl<'a> Arguments<'a> {
    pub fn new(tool: Tool, input: &'a Value) -> Result<Self, Rejection> {
        let fields = input.as_object().ok_or_else(|| Rejection::failed("The arguments must be a JSON object."))?;
        let known = &KNOWN[tool as usize];
        let is_idle = |name: &str, value: &Value| {
            let is_blank = value.is_null() || *value == false || *value == 0 || *value == "";
            is_blank || HARMLESS.contains(&name) || (tool == Tool::Grep && GREP_HABITS.contains(&name))
        };
        match fields.iter().find(|(name, value)| !known.contains(name) && !is_idle(name, value)) {
            Some((name, _)) => {
                let (name, known) = (fanfold_core::excerpt(name, 60), known.join(", "));
                Err(Rejection::Failed(format!("{} has no argument `{name}`. It takes: {known}.", tool.name())))
            }
            None => Ok(Self(input)),
        }
    }

    pub fn text(self, name: &str) -> Result<&'a str, Rejection> {
        self.0[name].as_str().ok_or_else(|| Rejection::Failed(format!("`{name}` is required, and must be a string.")))
    }

    pub fn optional_text(self, name: &str) -> Result<Option<&'a str>, Rejection> {
        Ok(self.optional(name, "a string", Value::as_str)?.filter(|text| !text.is_empty()))
    }

    pub fn count(self, name: &str) -> Result<Option<usize>, Rejection> {
        self.optional(name, "a whole number, zero or more", |value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
            (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
        })
    }

    pub fn flag(self, name: &str) -> Result<bool, Rejection> {
        let read = |value: &Value| value.as_bool().or_else(|| value.as_str()?.parse().ok());
        Ok(self.optional(name, "true or false", read)?.unwrap_or(false))
    }

    fn optional<T>(
        self,
        name: &str,
        kind: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Rejection> {
        match &self.0[name] {
            Value::Null => Ok(None),
            value => read(value).map(Some).ok_or_else(|| Rejection::Failed(format!("`{name}` must be {kind}."))),
        }
    }
}
