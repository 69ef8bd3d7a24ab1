//! What `config.toml` and `fanfold.toml` say, once their layers are merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Effort;

/// The names by which a script asks for a class of model, on whatever provider is set up.
pub const TIERS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

/// A vendor's id has its tier in it, as `claude-opus-5-5` does.
pub fn tier_of(model: &str) -> Option<&'static str> {
    TIERS.into_iter().find(|tier| model.split(['-', '/', '[']).any(|part| part == *tier))
}

pub const BUILT_IN_PROVIDERS: [&str; 8] =
    ["anthropic", "openai", "claude-code", "codex", "gemini", "openrouter", "ollama", "local"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// For calls that name none.
    pub model: Option<String>,
    /// Where tiers resolve, in place of the first provider that is set up.
    pub provider: Option<String>,
    /// For calls that name none, on tiers and models that have none of their own.
    pub effort: Option<Effort>,
    /// By one of [`TIERS`].
    pub tiers: BTreeMap<String, TierConfig>,
    /// A built-in provider's name overrides only the fields that are given.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By `provider/model`, or by a vendor's id.
    pub models: BTreeMap<String, ModelConfig>,
    /// The base URL of a SearXNG server, for `WebSearch`.
    pub searxng_url: Option<String>,
    pub check: CheckConfig,
    /// A command that makes a worktree's folder fit to build in.
    pub worktree_setup: Option<String>,
}

/// For `fanfold check`. A run heeds `tiers` too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckConfig {
    /// By a rule's name.
    pub rules: BTreeMap<String, Level>,
    /// The only tiers that scripts may name.
    pub tiers: Option<Vec<String>>,
}

impl CheckConfig {
    /// Why a script may not name this model, and the remedy.
    pub fn objection_to(&self, model: &str) -> Option<(String, String)> {
        let allowed = self.tiers.as_ref()?;
        let tier = tier_of(model).filter(|tier| !allowed.iter().any(|allowed| allowed == tier))?;
        let remedy = if allowed.is_empty() {
            "name a model, not a tier".into()
        } else {
            format!("use {}", allowed.join(" or "))
        };
        Some((format!("the tier `{tier}` is not among the `[check] tiers` of config"), remedy))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[serde(alias = "allow")]
    Off,
    #[serde(alias = "warn")]
    Warning,
    #[serde(alias = "deny")]
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierConfig {
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    /// Always there for a provider that is not built in.
    pub api: Option<Api>,
    pub base_url: Option<String>,
    /// The name of the variable that holds the key. Without one, no key is sent.
    pub api_key_env: Option<String>,
    /// The program and its arguments, for an `acp` agent, or in place of `claude` or `codex`.
    pub command: Option<Vec<String>>,
    /// Names of variables that the program gets although they would be withheld.
    #[serde(default)]
    pub pass_env: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Messages,
    Responses,
    Chat,
    Acp,
}

/// Overrides what is known or assumed of one model. Prices are dollars per million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// Given together with `output_price`, or not at all.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    /// The input price, if it is not given.
    pub cache_read_price: Option<f64>,
    pub context_tokens: Option<u64>,
    pub output_tokens: Option<u32>,
    /// The efforts that the model takes.
    pub efforts: Option<Vec<Effort>>,
    /// For calls that name none.
    pub effort: Option<Effort>,
}
