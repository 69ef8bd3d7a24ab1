//! A router pointed at the scripted server.

use std::{fmt::Display, time::Duration};

use fanfold_core::{Api, Config, Content, Effort, Halt, Pause, Preamble, Refusal, Reply, ToolResult, ToolSpec, Turn};
use fanfold_models::{Request, Router, RouterSetup, Unanswered, Wanted};
use fanfold_testkit::{Recording, RecordingHost, Response, Server};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn router_with(variables: &[(&str, &str)], default_model: Option<&str>, provider: Option<&str>) -> Router {
    configured_router(variables, &json!({}), |setup| {
        (setup.default_model, setup.provider) = (default_model.map(String::from), provider.map(String::from));
    })
}

/// `config` has the shape of the config file.
pub fn configured_router(
    variables: &[(&str, &str)],
    config: &Value,
    change: impl FnOnce(&mut RouterSetup<'_>),
) -> Router {
    fn field<T: DeserializeOwned + Default>(config: &Value, name: &str) -> T {
        config.get(name).map(|value| T::deserialize(value).unwrap()).unwrap_or_default()
    }
    let mut setup = RouterSetup {
        env: &|wanted| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string()),
        config: &Config {
            model: field(config, "model"),
            provider: field(config, "provider"),
            effort: field(config, "effort"),
            tiers: field(config, "tiers"),
            providers: field(config, "providers"),
            models: field(config, "models"),
            ..Config::default()
        },
        force_model: None,
        default_model: None,
        effort: None,
        provider: None,
        cache_dir: "unused".into(),
        writable: Vec::new(),
    };
    change(&mut setup);
    Router::new(setup)
}

/// A reply that is these events, as they are.
pub fn stream(events: impl IntoIterator<Item = impl Display>) -> Response {
    let body: String = events.into_iter().map(|event| format!(": comment\r\ndata: {event}\r\n\r\n")).collect();
    Response::raw(200, body).header("content-type", "text/event-stream")
}

pub struct Rig {
    pub router: Router,
    pub host: RecordingHost,
    pub model: &'static str,
    pub effort: Option<Effort>,
    pub stall: Option<Duration>,
    pub preamble: Preamble,
    pub turns: Vec<Turn>,
}

impl Rig {
    pub fn new(server: &Server) -> Self {
        Self::with(&[("ANTHROPIC_BASE_URL", &server.url()), ("ANTHROPIC_API_KEY", server.key())])
    }

    pub fn with(variables: &[(&str, &str)]) -> Self {
        Self {
            router: router_with(variables, None, None),
            host: RecordingHost::new(),
            model: "sonnet",
            effort: None,
            stall: None,
            preamble: Preamble { system: "Be brief.".into(), tools: Vec::new() },
            turns: vec![Turn::Task("Say hello.".into())],
        }
    }

    /// Every provider that speaks HTTP is `server`. Those from config are named after their formats.
    pub fn everywhere(server: &Server, model: &'static str) -> Self {
        let at = |api| json!({ "api": api, "base_url": server.base_url(api), "api_key_env": "KEY" });
        let chat = at(Api::Chat);
        let providers = json!({
            "messages": at(Api::Messages), "responses": at(Api::Responses), "openai": at(Api::Responses),
            "chat": chat, "gemini": chat, "openrouter": chat, "ollama": chat,
        });
        let router = configured_router(&[("KEY", server.key())], &json!({ "providers": providers }), |_| {});
        Self { router, model, ..Self::with(&[]) }.with_a_tool()
    }

    pub fn with_a_tool(mut self) -> Self {
        let input_schema = json!({ "type": "object" });
        self.preamble.tools.push(ToolSpec { name: "Look".into(), description: "Looks. ".repeat(400), input_schema });
        self
    }

    /// Asks, and answers each of the reply's calls with `content`.
    pub async fn take_turn(&mut self, content: Content) -> Reply {
        let reply = self.ask().await.unwrap();
        self.turns.push(Turn::Reply(reply.clone()));
        let result =
            |id: &String| Turn::ToolResult(ToolResult { id: id.clone(), content: content.clone(), is_error: false });
        self.turns.extend(reply.tool_calls().map(|call| result(&call.id)));
        reply
    }

    pub async fn ask(&self) -> Result<Reply, Unanswered> {
        self.ask_as(&self.host).await
    }

    pub async fn ask_as(&self, host: &RecordingHost) -> Result<Reply, Unanswered> {
        let wanted = Wanted { model: Some(self.model), effort: self.effort, stall: self.stall, ..Wanted::default() };
        let request = Request { preamble: &self.preamble, turns: &self.turns };
        match self.router.client(wanted) {
            Err(Refusal::Blocked(pause)) => Err(Halt::Blocked(pause).into()),
            client => client.unwrap().ask(request, host).await,
        }
    }

    /// The message with which the run would pause.
    pub async fn blocked(&self) -> String {
        match self.ask().await {
            Err(Unanswered::Halt(Halt::Blocked(Pause::Provider { message }))) => message,
            other => panic!("not blocked: {other:?}"),
        }
    }

    pub fn recording(&self) -> Recording {
        self.host.recording()
    }

    /// For each request, whether it was lost in flight.
    pub fn lost(&self) -> Vec<bool> {
        self.recording().bills.iter().map(|bill| bill.lost).collect()
    }
}
