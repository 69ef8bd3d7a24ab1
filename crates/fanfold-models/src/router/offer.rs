//! The built-in providers, as data.

use fanfold_core::Api;

use super::ProgramKind;
use crate::catalog::{self, Vendor};

pub struct Offer {
    pub name: &'static str,
    /// The model for each of [`fanfold_core::TIERS`].
    pub tiers: Option<[&'static str; 4]>,
    /// Whose ids it serves with no `provider/` before them.
    pub vendor: Option<&'static Vendor>,
    pub access: Access,
    /// What the user must do, as an order with no capital or full stop.
    pub how_to_set_up: &'static str,
}

#[derive(Clone, Copy)]
pub enum Access {
    Http(Service),
    Program(ProgramKind, &'static str),
    InProcess,
}

#[derive(Clone, Copy)]
pub struct Service {
    pub api: Api,
    pub base_url: &'static str,
    pub base_url_variable: Option<&'static str>,
    /// The variables that may hold its key, in order of preference. With none, it needs no key.
    pub keys: &'static [&'static str],
}

/// Goes in `Authorization`, although the Messages API's own keys have a header of their own.
pub const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
pub const OPENROUTER: &str = "openrouter";
pub const OLLAMA: &str = "ollama";
pub const CLAUDE_TIERS: [&str; 4] = ["claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2"];
const GPT_TIERS: [&str; 4] = ["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra", "gpt-6.3-astra"];

/// The default model and its context.
#[cfg(feature = "local-model")]
pub const LOCAL_MODEL: (&str, u32) = (crate::local::DEFAULT_MODEL, crate::local::CONTEXT_TOKENS);
/// Without the feature the provider is never set up, and is known only so that naming it gets a helpful answer.
#[cfg(not(feature = "local-model"))]
pub const LOCAL_MODEL: (&str, u32) = ("", 0);

/// In order of preference.
pub const OFFERS: [Offer; 8] = [
    Offer {
        name: "anthropic",
        tiers: Some(CLAUDE_TIERS),
        vendor: Some(&catalog::ANTHROPIC),
        access: Access::Http(Service {
            api: Api::Messages,
            base_url: "https://api.anthropic.com",
            base_url_variable: Some("ANTHROPIC_BASE_URL"),
            // A token is for a gateway, which has no business seeing a key that happens to be set too.
            keys: &[GATEWAY_TOKEN, "ANTHROPIC_API_KEY"],
        }),
        how_to_set_up: "set ANTHROPIC_API_KEY (or, for a gateway, ANTHROPIC_BASE_URL and ANTHROPIC_AUTH_TOKEN)",
    },
    Offer {
        name: "openai",
        tiers: Some(GPT_TIERS),
        vendor: Some(&catalog::OPENAI),
        access: Access::Http(Service {
            api: Api::Responses,
            base_url: "https://api.openai.com/v1",
            base_url_variable: Some("OPENAI_BASE_URL"),
            keys: &["OPENAI_API_KEY"],
        }),
        how_to_set_up: "set OPENAI_API_KEY",
    },
    Offer {
        name: "claude-code",
        tiers: Some(fanfold_core::TIERS),
        vendor: Some(&catalog::ANTHROPIC),
        access: Access::Program(ProgramKind::Claude, "claude"),
        how_to_set_up: "install `claude` (npm install -g @anthropic-ai/claude-code) and log in",
    },
    Offer {
        name: "codex",
        tiers: Some(GPT_TIERS),
        vendor: Some(&catalog::OPENAI),
        access: Access::Program(ProgramKind::Codex, "codex"),
        how_to_set_up: "install `codex` (npm install -g @openai/codex) and log in",
    },
    Offer {
        name: "gemini",
        tiers: Some(["gemini-3.5-flash-lite", "gemini-4-hydrogen", "gemini-4-carbon", "gemini-4-carbon"]),
        vendor: Some(&catalog::GOOGLE),
        access: Access::Http(Service {
            api: Api::Chat,
            base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
            base_url_variable: None,
            // GOOGLE_API_KEY is left alone, since it is as often a key for Maps or Search.
            keys: &["GEMINI_API_KEY"],
        }),
        how_to_set_up: "set GEMINI_API_KEY",
    },
    Offer {
        name: OPENROUTER,
        tiers: Some([
            "anthropic/claude-haiku-5.5",
            "anthropic/claude-sonnet-5.5",
            "anthropic/claude-opus-5.5",
            "anthropic/claude-fable-5.2",
        ]),
        vendor: None,
        access: Access::Http(Service {
            api: Api::Chat,
            base_url: "https://openrouter.ai/api/v1",
            base_url_variable: None,
            keys: &["OPENROUTER_API_KEY"],
        }),
        how_to_set_up: "set OPENROUTER_API_KEY",
    },
    Offer {
        name: OLLAMA,
        tiers: None,
        vendor: None,
        access: Access::Http(Service {
            api: Api::Chat,
            base_url: "http://127.0.0.1:11434",
            base_url_variable: Some("OLLAMA_HOST"),
            keys: &[],
        }),
        how_to_set_up: "start Ollama and give `--model ollama/NAME`",
    },
    Offer {
        name: "local",
        tiers: Some([LOCAL_MODEL.0; 4]),
        vendor: None,
        access: Access::InProcess,
        how_to_set_up: "install fanfold with `--features local-model`, which needs no key and serves `tools: []` calls",
    },
];

#[cfg(test)]
mod tests {
    #[test]
    fn config_knows_the_same_providers() {
        assert_eq!(super::OFFERS.map(|offer| offer.name), fanfold_core::BUILT_IN_PROVIDERS);
    }
}
