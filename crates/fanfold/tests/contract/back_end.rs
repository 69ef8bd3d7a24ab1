//! All that differs between back ends: how each is pointed at the scripted server, and what it calls things.

use fanfold_core::Api;
use fanfold_testkit::{Response, Sealed, Server};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BackEnd {
    Messages,
    Responses,
    Chat,
    /// The first of those, on a worker.
    Remote,
    Claude,
    Codex,
    /// Qwen Code.
    Acp,
}

impl BackEnd {
    /// What a script names to get this back end, whatever else is set up.
    pub fn model(self) -> &'static str {
        match self {
            Self::Messages | Self::Remote => "anthropic/claude-sonnet-5-5",
            Self::Responses => "openai/gpt-5.6-terra",
            Self::Chat => "lab/some-model",
            Self::Claude => "claude-code/claude-sonnet-5-5",
            Self::Codex => "codex/gpt-5.6-terra",
            Self::Acp => "qwen/qwen3-coder-plus",
        }
    }

    pub fn model_id(self) -> &'static str {
        self.model().split_once('/').expect("a provider and an id").1
    }

    pub fn needs(self) -> Option<&'static str> {
        (self == Self::Remote).then_some("nats-server")
    }

    pub fn is_program(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Acp)
    }

    pub fn has_list_price(self) -> bool {
        !matches!(self, Self::Chat | Self::Acp)
    }

    /// A program is signed in through its own files, so fanfold itself has no key for it.
    pub fn set_up(self, sealed: Sealed, server: &Server) -> Sealed {
        let (home, key, openai_url) = (sealed.home(), server.key(), server.base_url(Api::Responses));
        match self {
            Self::Messages => sealed.with_server(server),
            Self::Remote => sealed,
            Self::Responses => sealed.with_openai(server),
            Self::Chat => sealed
                .with_provider("lab", Api::Chat, server)
                .with_config("[models.'lab/some-model']\ncontext_tokens = 1_000_000"),
            Self::Claude => {
                let variables = json!({
                    "ANTHROPIC_BASE_URL": server.url(),
                    "ANTHROPIC_API_KEY": key,
                    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                });
                sealed.write(home.join(".claude/settings.json"), json!({ "env": variables }).to_string());
                sealed.with_peer("claude")
            }
            Self::Codex => {
                sealed.write(home.join(".codex/config.toml"), format!("openai_base_url = {openai_url:?}\n"));
                sealed.write(home.join(".codex/auth.json"), json!({ "OPENAI_API_KEY": key }).to_string());
                sealed.with_peer("codex")
            }
            Self::Acp => {
                let settings = json!({
                    "security": { "auth": { "selectedType": "openai", "apiKey": key, "baseUrl": openai_url } },
                    "model": { "name": self.model_id(), "generationConfig": { "contextWindowSize": 1_000_000 } },
                    "ui": { "enableFollowupSuggestions": false },
                    "privacy": { "usageStatisticsEnabled": false },
                });
                sealed.write(home.join(".qwen/settings.json"), settings.to_string());
                sealed.with_peer("qwen").with_config("[providers.qwen]\napi = 'acp'\ncommand = ['qwen', '--acp']")
            }
        }
    }

    /// A reply that thinks, and then runs `command`.
    pub fn shell(self, command: &str) -> Response {
        let thought = Response::thinking("A command will do it.");
        match self {
            Self::Acp => thought.and_tool("mcp__fanfold__Bash", json!({ "command": command })),
            _ => thought.and_tool("Bash", json!({ "command": command })),
        }
    }
}
