//! What a script asks for.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Action, Digest, is_default};

/// A call's name within its run, kept across resumes. Written `c1`, `c2`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CallId(pub u32);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("c{}", self.0))
    }
}

impl FromStr for CallId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_prefix('c').parse().map(Self)
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CallId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// One `agent()` call or one step, with its options as the script wrote them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    pub prompt: String,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<Effort>,
    /// Models to try in turn when the chosen one cannot answer.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent_type: Option<String>,
    /// What `agent_type` means in this project. Filled in before the engine sees the call.
    #[serde(skip_serializing_if = "is_default")]
    pub definition: Option<Arc<AgentDefinition>>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: ToolLimits,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Option<String>,
    /// The worktree to work in, by the call that made it.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Option<CallId>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub stall_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// The workers that may do it, in a run that has workers.
    #[serde(skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    /// It needs no model. `prompt` is then only for display.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<Box<Action>>,
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Session>,
}

/// Makes a call one send of a `fanfold.session()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// The script's handle of the latest send that was answered. It holds only within a leg, so it is in no key.
    pub after: Option<u64>,
}

impl Call {
    /// Hashes the prompt and the options that change the answer. Calls with equal keys can share a recorded result.
    pub fn key(&self) -> Digest {
        let mut identity = json!({
            "prompt": self.step.is_none().then(|| Digest::of(&self.prompt)),
            "step": self.step.as_deref().map(Action::identity),
            "session": self.session.map(|_| true),
            "schema": self.schema,
            "model": self.model,
            "effort": self.effort,
            "agentType": self.agent_type,
            "definition": self.definition,
            "limits": (!is_default(&self.limits)).then_some(&self.limits),
            "isolation": self.isolation,
            "workspace": self.workspace,
        });
        // An absent option leaves no trace, so that adding one does not change the keys in existing journals.
        if let Value::Object(fields) = &mut identity {
            fields.retain(|_, value| !value.is_null());
        }
        identity.sort_all_objects();
        Digest::of(identity.to_string())
    }

    /// Whether it gets a worktree of its own.
    pub fn is_isolated(&self) -> bool {
        let by_type = self.definition.as_ref().is_some_and(|definition| definition.isolation.is_some());
        self.workspace.is_none() && (self.isolation.is_some() || by_type)
    }

    /// The key of a send that continues the conversation of `earlier`, which stands for all the sends before it.
    pub fn key_after(&self, earlier: Option<CallId>) -> Digest {
        earlier.map_or_else(|| self.key(), |earlier| Digest::of(format!("{} after {earlier}", self.key())))
    }
}

/// Ways to narrow one agent. When a call and its definition both have limits, both hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolLimits {
    /// Only these tools. `None` means the default set, and an empty list means none.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub disallowed_tools: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub bash_command_clamp: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub files: Option<Vec<String>>,
    /// It has been given text from `fanfold.untrusted()`.
    #[serde(skip_serializing_if = "is_default")]
    pub quarantined: bool,
}

/// An agent type: a built-in one, or a project's Markdown definition. Holds only what changes an agent's behaviour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentDefinition {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub system_prompt: String,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: ToolLimits,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<Effort>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Vec<String>,
    /// Of those skills' text, so that editing one changes the call's key.
    #[serde(skip_serializing_if = "is_default")]
    pub skills_digest: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_servers: Vec<String>,
    /// Leaves out the project's `CLAUDE.md` or `AGENTS.md`.
    #[serde(skip_serializing_if = "is_default")]
    pub skips_instructions: bool,
}

/// How hard a model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(options: Value) -> Digest {
        serde_json::from_value::<Call>(options).unwrap().key()
    }

    #[test]
    fn display_and_time_limits_are_not_identity() {
        let dressed = json!({ "prompt": "p", "label": "l", "phase": "f", "stallMs": 1, "timeoutMs": 2, "maxTurns": 3 });
        assert_eq!(key(dressed), key(json!({ "prompt": "p" })));
    }

    #[test]
    fn whatever_changes_the_answer_is_identity() {
        let keys: std::collections::HashSet<_> = [
            json!({}),
            json!({ "prompt": "p" }),
            json!({ "schema": {} }),
            json!({ "model": "opus" }),
            json!({ "effort": "low" }),
            json!({ "agentType": "a" }),
            json!({ "agentType": "a", "definition": { "systemPrompt": "s" } }),
            json!({ "limits": { "tools": [] } }),
            json!({ "limits": { "readOnly": true } }),
            json!({ "isolation": "worktree" }),
        ]
        .map(key)
        .into();
        assert_eq!(keys.len(), 10);
    }

    #[test]
    fn the_order_of_a_schemas_keys_is_not_identity() {
        assert_eq!(key(json!({ "schema": { "a": 1, "b": 2 } })), key(json!({ "schema": { "b": 2, "a": 1 } })));
    }
}
