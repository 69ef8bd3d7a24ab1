//! What a script can have done with no model.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Question, TreeAction, is_default, shell_word};

/// The work of a step. It is part of the call's key, so a field's name and meaning must never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Sh(Sh),
    Read {
        path: String,
    },
    Write {
        path: String,
        text: String,
    },
    Glob {
        pattern: String,
    },
    Now,
    Ask(Question),
    Tree(TreeAction),
    /// Whether the item is this run's to handle, which outside a series it always is.
    Once {
        key: String,
    },
    Handled {
        key: String,
    },
    /// The work on the item came to nothing, so another run may try.
    Dropped {
        key: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sh {
    pub command: CommandLine,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CommandLine {
    /// For a shell to interpret.
    Text(String),
    /// A program and its arguments, which nothing interprets.
    Argv(Vec<String>),
}

impl Sh {
    /// As an agent would give it to Bash.
    pub fn typed(&self) -> String {
        let command = self.command.typed();
        self.cwd.as_ref().map(|folder| format!("cd {} && {command}", shell_word(folder))).unwrap_or(command)
    }
}

impl CommandLine {
    /// As it would be typed in a shell.
    fn typed(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Argv(words) => words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
        }
    }
}

impl Action {
    /// What views show where an agent has its prompt.
    pub fn headline(&self) -> String {
        match self {
            Self::Sh(sh) => format!("sh {}", sh.typed()),
            Self::Read { path } => format!("read {path}"),
            Self::Write { path, .. } => format!("write {path}"),
            Self::Glob { pattern } => format!("glob {pattern}"),
            Self::Now => "now".into(),
            Self::Ask(question) => question.text.clone(),
            Self::Tree(action) => action.headline(),
            Self::Once { key } => format!("once {key}"),
            Self::Handled { key } => format!("handled {key}"),
            Self::Dropped { key } => format!("not handled {key}"),
        }
    }

    /// What a dry run gives.
    pub fn placeholder(&self) -> Value {
        match self {
            Self::Sh(_) => json!({ "code": 0, "stdout": "ok", "stderr": "" }),
            Self::Read { .. } => "ok".into(),
            Self::Write { .. } | Self::Handled { .. } | Self::Dropped { .. } => Value::Null,
            Self::Once { .. } => true.into(),
            Self::Glob { .. } => json!(["file-1", "file-2"]),
            Self::Now => 0.into(),
            Self::Ask(question) => question.placeholder(),
            Self::Tree(action) => action.placeholder(),
        }
    }

    /// A question with another default is the same question, and its answer stands.
    pub(crate) fn identity(&self) -> Value {
        match self {
            Self::Ask(question) => json!(Self::Ask(Question { default: None, ..question.clone() })),
            action => json!(action),
        }
    }
}
