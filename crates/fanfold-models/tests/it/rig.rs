//! A router pointed at the scripted server.

use std::time::Duration;

use fanfold_core::{Config, Effort, Halt, Pause, Preamble, Refusal, Reply, Turn};
use fanfold_models::{Request, Router, RouterSetup, Unanswered, Wanted};
use fanfold_testkit::{Recording, RecordingHost, Server};

pub fn router_with(variables: &[(&str, &str)], default_model: Option<&str>, provider: Option<&str>) -> Router {
    let env = |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    let (default_model, provider) = (default_model.map(String::from), provider.map(String::from));
    Router::new(RouterSetup {
        env: &env,
        config: &Config::default(),
        force_model: None,
        effort: None,
        default_model,
        provider,
        cache_dir: "unused".into(),
    })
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
