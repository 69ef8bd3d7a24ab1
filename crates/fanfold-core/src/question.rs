//! A script's question to a person, and what counts as an answer to it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallState, Ending, RunState, Schema, excerpt, is_default};

/// As JSON. It reaches a live run in one message.
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub choices: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    /// What Enter gives at a terminal. It is never taken for want of an answer.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Value>,
}

impl Question {
    /// The answer that a person means by `typed`. The error says what is wrong with it.
    pub fn read(&self, typed: &str) -> Result<Value, String> {
        let typed = typed.trim();
        // A shell variable that is not set must not pass for an answer.
        if typed.is_empty() {
            return Err("the answer is empty".into());
        }
        let lower = typed.to_lowercase();
        let Some(schema) = self.validator()? else {
            let mut alike = self.choices.iter().filter(|choice| choice.trim().to_lowercase() == lower);
            let answer = Value::from(alike.next().filter(|_| alike.next().is_none()).map_or(typed, String::as_str));
            return self.check(&answer).map(|()| answer);
        };
        let truth = match lower.as_str() {
            "y" | "yes" => Some(Value::Bool(true)),
            "n" | "no" => Some(Value::Bool(false)),
            _ => None,
        };
        let json: Option<Value> = serde_json::from_str(typed).ok();
        let mut readings = [Some(typed.into()), json.clone(), truth].into_iter().flatten();
        let answer = readings.find(|reading| schema.check(reading).is_ok()).or(json).unwrap_or_else(|| typed.into());
        self.check(&answer).map(|()| answer)
    }

    pub fn check(&self, answer: &Value) -> Result<(), String> {
        if answer.to_string().len() > MAX_ANSWER_BYTES {
            return Err(format!(
                "it is over the limit of {} MiB; put it in a file, and give that",
                MAX_ANSWER_BYTES >> 20
            ));
        }
        if let Some(schema) = self.validator()? {
            return schema.check(answer).map_err(|faults| format!("it does not fit the schema: {}", faults.join("; ")));
        }
        match answer.as_str() {
            None => Err("it is not a string".into()),
            Some(text) if self.choices.is_empty() || self.choices.iter().any(|choice| choice == text) => Ok(()),
            Some(text) => Err(format!("`{}` is not one of: {}", excerpt(text, 60), self.choices.join(", "))),
        }
    }

    pub(crate) fn placeholder(&self) -> Value {
        let chosen = self.default.clone().or_else(|| Some(self.choices.first()?.as_str().into()));
        chosen.or_else(|| self.schema.as_ref().map(Schema::fill)).unwrap_or_else(|| "ok".into())
    }

    fn validator(&self) -> Result<Option<Schema>, String> {
        self.schema.as_ref().map(Schema::new).transpose().map_err(|error| error.to_string())
    }
}

impl CallState {
    /// Its question, if that has no answer yet.
    pub fn open_question(&self) -> Option<&Question> {
        self.asked.question.as_deref().filter(|_| !self.finished())
    }
}

impl RunState {
    /// In the order asked.
    pub fn open_questions(&self) -> impl Iterator<Item = (&CallState, &Question)> {
        let is_wanted = !matches!(self.ending, Some(Ending::Returned(_)));
        self.calls().filter(move |_| is_wanted).filter_map(|call| Some((call, call.open_question()?)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(options: Value, typed: &str) -> Option<Value> {
        serde_json::from_value::<Question>(options).unwrap().read(typed).ok()
    }

    #[test]
    fn an_answer_is_what_the_question_takes_it_for() {
        let of_type = |name: &str| json!({ "schema": { "type": name } });
        for (options, typed, answer) in [
            (json!({}), " 42\r\n", Some(json!("42"))),
            (json!({ "default": "yes" }), " ", None),
            (json!({ "choices": ["Ship", "Hold"] }), "ship", Some(json!("Ship"))),
            (json!({ "choices": ["a", "A"] }), "A", Some(json!("A"))),
            (json!({ "choices": ["Ship", "Hold"] }), "1", None),
            (of_type("string"), "42", Some(json!("42"))),
            (of_type("integer"), "42", Some(json!(42))),
            (of_type("integer"), "many", None),
            (of_type("boolean"), "No", Some(json!(false))),
            (of_type("array"), "[1]", Some(json!([1]))),
        ] {
            assert_eq!(read(options.clone(), typed), answer, "{typed:?} for {options}");
        }
    }
}

#[test]
fn an_answer_has_a_limit() {
    let read = |bytes| Question::default().read(&"x".repeat(bytes));
    assert!(read(MAX_ANSWER_BYTES - 2).is_ok() && read(MAX_ANSWER_BYTES).unwrap_err().contains("1 MiB"));
}
