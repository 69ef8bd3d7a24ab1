//! Turns the arguments of `fanfold.sh()` and the other steps into a [`Call`](fanfold_core::Call).

use fanfold_core::{Action, CommandLine, Question, Schema, Sh, TreeAction, excerpt};
use rquickjs::{Ctx, Object, Value};

use super::{Reading, Rejection, Text, mistyped, object, schema, trees::tree, values};

/// Read as an agent's are.
const SHARED: [&str; 7] = ["label", "phase", "files", "readOnly", "timeoutMs", "pool", "workspace"];

pub fn read_step<'js>(ctx: &Ctx<'js>, name: &str, arguments: &[Value<'js>]) -> Result<Reading, Rejection> {
    let argument = |index: usize| arguments.get(index).cloned().unwrap_or_else(|| Value::new_undefined(ctx.clone()));
    let (place, own): (_, &[_]) = match name {
        "sh" => (1, &["cwd", "stdin", "timeoutMs", "readOnly", "pool", "files", "workspace"]),
        "ask" => (1, &["choices", "schema", "default"]),
        "write" => (2, &["workspace"]),
        "read" | "glob" => (1, &["workspace"]),
        "worktree" => (0, &["name", "from"]),
        "merge" => (1, &["into", "message"]),
        "now" => (0, &[]),
        _ => (1, &[]),
    };
    let options = Options::new(&argument(place), &[own, &["label", "phase"]].concat())?;
    let mut reading = Reading::default();
    for (key, value) in options.0.iter().filter(|(key, _)| SHARED.contains(key)) {
        reading.option(key, value)?;
    }
    let first = argument(0);
    let action = match name {
        "sh" => Action::Sh(reading.sh(&first, &options)?),
        "read" => Action::Read { path: reading.filled("the path", &first)? },
        "write" => {
            Action::Write { path: reading.filled("the path", &first)?, text: reading.text("the text", &argument(1))? }
        }
        "glob" => Action::Glob { pattern: reading.filled("the pattern", &first)? },
        "ask" => Action::Ask(reading.question(&first, &options)?),
        "worktree" => Action::Tree(reading.opening(&options)?),
        "diff" => Action::Tree(TreeAction::Diff),
        "merge" => Action::Tree(reading.merging(&options)?),
        "close" => Action::Tree(TreeAction::Close),
        "once" => Action::Once { key: reading.filled("the key", &first)? },
        "handled" => Action::Handled { key: reading.filled("the key", &first)? },
        "dropped" => Action::Dropped { key: reading.filled("the key", &first)? },
        _ => Action::Now,
    };
    reading.call.prompt = action.headline();
    if matches!(name, "diff" | "merge" | "close") {
        let subject = tree("the tree", &first)?;
        reading.call.workspace = Some(subject);
        reading.call.prompt += &format!(" {subject}");
    }
    reading.call.step = Some(Box::new(action));
    Ok(reading)
}

/// Those that are given. An unknown one is refused, since a command must not run in another way than was meant.
pub(super) struct Options<'js>(Vec<(&'static str, Value<'js>)>);

impl<'js> Options<'js> {
    fn new(options: &Value<'js>, known: &[&'static str]) -> Result<Self, Rejection> {
        let Some(options): Option<Object> = object(options)? else { return Ok(Self(Vec::new())) };
        let is_given = |value: &Value| !value.is_undefined() && !value.is_null();
        for entry in options.props::<rquickjs::String, Value>() {
            let (key, value) = entry?;
            let Text(key) = key.into_value().get()?;
            if is_given(&value) && !known.contains(&&*key) {
                let (key, known) = (excerpt(&key, 60), known.join(", "));
                return Err(Rejection::Invalid(format!("there is no option `{key}`; the options are {known}")));
            }
        }
        let mut given = known.iter().map(|key| Ok((*key, options.get(*key)?))).collect::<rquickjs::Result<Vec<_>>>()?;
        given.retain(|(_, value)| is_given(value));
        Ok(Self(given))
    }

    pub fn get(&self, key: &str) -> Option<&Value<'js>> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}

impl Reading {
    pub(super) fn filled(&mut self, what: &str, value: &Value) -> Result<String, Rejection> {
        let text = self.text(what, value)?;
        if text.trim().is_empty() { Err(Rejection::Invalid(format!("{what} is empty"))) } else { Ok(text) }
    }

    fn sh(&mut self, command: &Value, options: &Options) -> Result<Sh, Rejection> {
        let command = if command.is_string() {
            CommandLine::Text(self.filled("the command", command)?)
        } else if command.is_array() {
            let words = self.list("the command's words", command)?;
            if words.first().is_none_or(|program| program.is_empty() || program.starts_with('-')) {
                return Err(Rejection::Invalid("the command's first word must name a program".into()));
            }
            CommandLine::Argv(words)
        } else {
            return Err(mistyped("the command", "a string or an array of strings", command));
        };
        let cwd = options.get("cwd").map(|cwd| self.filled("cwd", cwd)).transpose()?;
        let stdin = options.get("stdin").map(|stdin| self.text("stdin", stdin)).transpose()?;
        Ok(Sh { command, cwd, stdin })
    }

    fn question(&mut self, text: &Value, options: &Options) -> Result<Question, Rejection> {
        let mut question = Question { text: self.filled("the question", text)?, ..Question::default() };
        if let Some(choices) = options.get("choices") {
            question.choices = self.list("choices", choices)?;
            if question.choices.is_empty() || question.choices.iter().any(|choice| choice.trim().is_empty()) {
                return Err(Rejection::Invalid("choices must not be empty, nor may any one of them".into()));
            }
        }
        if let Some(json) = options.get("schema").map(schema).transpose()?.flatten() {
            if !question.choices.is_empty() {
                return Err(Rejection::Invalid("give choices or a schema, not both".into()));
            }
            let schema = self.json("the schema", &json)?;
            Schema::new(&schema).map_err(|error| Rejection::Invalid(error.to_string()))?;
            question.schema = Some(schema);
        }
        if let Some(value) = options.get("default") {
            let json = value.ctx().json_stringify(value.clone())?.ok_or_else(|| mistyped("default", "JSON", value))?;
            let default = self.json("the default", &json.into_value().get::<Text>()?.0)?;
            question
                .check(&default)
                .map_err(|fault| Rejection::Invalid(format!("the default is no answer: {fault}")))?;
            question.default = Some(default);
        }
        Ok(question)
    }

    fn json(&mut self, what: &str, json: &str) -> Result<serde_json::Value, Rejection> {
        self.bytes += json.len();
        values::from_json(json).map_err(|fault| Rejection::Invalid(format!("{what} {fault}")))
    }
}
