//! One session with a server, through rmcp.

use std::{
    error::Error,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fanfold_core::{McpServer, ToolSpec, excerpt};
use reqwest::{Client, Url, redirect};
use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, Implementation},
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Map, Value, json};
use tokio::{sync::Mutex, time::timeout};

use super::{
    McpTool,
    launch::{self, Launch, Variables},
};
use crate::{
    Setup, Supervised,
    bounds::Bounds,
    scrub::{scrub, strike},
};

/// `npx` and `uvx` may first have to download the server.
const START_TIME: Duration = Duration::from_secs(120);
const CALL_TIME: Duration = Duration::from_secs(600);
const PING_TIME: Duration = Duration::from_secs(5);
/// rmcp's own limit is below the number of agents that work at once.
const HTTP_REQUESTS_AT_ONCE: usize = 256;
const SHOWN_CHARACTERS: usize = 400;
const NAME: &str = "fanfold";

type Session = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    session: Session,
    process: Mutex<Process>,
    is_lost: AtomicBool,
    call_time: Duration,
    secrets: Variables,
}

#[derive(Default)]
struct Process {
    running: Option<Supervised>,
    last_words: String,
}

impl Process {
    /// Gives its exit code and the end of its standard error, to follow a sentence.
    async fn end(&mut self) -> &str {
        if let Some(running) = self.running.take() {
            let words = running.end().await;
            self.last_words = if words.is_empty() { words } else { format!("; {words}") };
        }
        &self.last_words
    }
}

impl Connection {
    pub async fn open(server: &McpServer, bounds: &Bounds) -> Result<(Self, Vec<McpTool>), String> {
        let (launch, secrets) = launch::prepare(server, bounds)?;
        let start_time = milliseconds(&bounds.setup, "MCP_TIMEOUT").unwrap_or(START_TIME);
        let mut process = Process::default();
        let opening = async {
            let session = greet(launch, server, bounds, &mut process).await?;
            let tools = list(&session, server, &secrets).await?;
            Ok::<_, String>((session, tools))
        };
        let opened = timeout(start_time, opening).await;
        let late = || format!("it gave no answer within {} s (MCP_TIMEOUT sets that, in ms)", start_time.as_secs_f64());
        match opened.unwrap_or_else(|_| Err(late())) {
            Ok((session, tools)) => {
                let call_time = server.timeout.or(milliseconds(&bounds.setup, "MCP_TOOL_TIMEOUT")).unwrap_or(CALL_TIME);
                Ok((Self { session, process: process.into(), is_lost: false.into(), call_time, secrets }, tools))
            }
            Err(cause) => Err(scrub(&format!("{cause}{}", process.end().await), &secrets)),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.is_lost.load(Ordering::Relaxed) && !self.session.is_transport_closed()
    }

    /// Gives the result as JSON with no secret in it. Dropping the future cancels the call.
    pub async fn call(&self, tool: &McpTool, arguments: Map<String, Value>) -> Result<Value, Fault> {
        let request = CallToolRequestParams::new(tool.own_name.clone()).with_arguments(arguments);
        let cause = match timeout(self.call_time, self.session.call_tool(request)).await {
            Ok(Ok(result)) => return Ok(struck(json!(result), &self.secrets)),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(Fault::Refused(strike(&error.message, &self.secrets)));
            }
            Ok(Err(ServiceError::TransportClosed)) => "it stopped".to_owned(),
            Ok(Err(error)) => explain(&error),
            Err(_) => format!("it gave no answer within {} s", self.call_time.as_secs_f64()),
        };
        let mut last_words = String::new();
        if !self.answers_ping().await {
            self.is_lost.store(true, Ordering::Relaxed);
            last_words += self.process.lock().await.end().await;
        }
        Err(Fault::Unanswered(scrub(&(cause + &last_words), &self.secrets)))
    }

    /// Tells one bad call from a server that is stuck, or gone.
    async fn answers_ping(&self) -> bool {
        let ping = self.session.send_request(ClientRequest::PingRequest(Default::default()));
        matches!(timeout(PING_TIME, ping).await, Ok(Ok(_) | Err(ServiceError::McpError(_))))
    }
}

pub(super) enum Fault {
    Refused(String),
    /// The call may or may not have taken effect.
    Unanswered(String),
}

async fn greet(launch: Launch, server: &McpServer, bounds: &Bounds, process: &mut Process) -> Result<Session, String> {
    let client = ClientConfig::new(ClientCapabilities::default(), Implementation::new(NAME, env!("CARGO_PKG_VERSION")));
    match launch {
        Launch::Command { words, environment } => {
            let started = Supervised::unconfined(&bounds.setup.helper, &words, environment, server.folder.clone());
            let (running, lines) = started.map_err(|error| error.to_string())?;
            process.running = Some(running);
            client.serve(lines).await.map_err(|error| match error {
                ClientInitializeError::ConnectionClosed(_) => "it stopped".to_owned(),
                error => explain(&error),
            })
        }
        Launch::Http { url, headers } => client.serve(http(&url, headers)?).await.map_err(|error| {
            if error.is_authorization_required() {
                return "it wants a login; give it a token under `headers`".to_owned();
            }
            explain(&error).replace(&url, "its url")
        }),
    }
}

fn http(url: &str, headers: Vec<(String, String)>) -> Result<StreamableHttpClientTransport<Client>, String> {
    let host = Url::parse(url).map_err(|error| format!("its `url` is not one: {error}"))?.host_str().map(str::to_owned);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url).max_concurrent_requests(HTTP_REQUESTS_AT_ONCE);
    for (name, value) in headers {
        let header = name.parse().ok().zip(value.trim().parse().ok());
        config.custom_headers.extend([header.ok_or_else(|| format!("its header `{name}` cannot be sent"))?]);
    }
    #[expect(deprecated, reason = "it must be the one that the models' client installs")]
    drop(rustls::crypto::ring::default_provider().install_default());
    // A redirect would take the headers, and the keys in them, to a host that the user has not trusted.
    let builder = Client::builder().redirect(redirect::Policy::none());
    let is_local = matches!(host.as_deref(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let builder = if is_local { builder.no_proxy() } else { builder };
    let builder = if is_local && url.starts_with("http:") { builder.tls_certs_only([]) } else { builder };
    Ok(StreamableHttpClientTransport::with_client(builder.build().map_err(|error| explain(&error))?, config))
}

async fn list(session: &Session, server: &McpServer, secrets: &Variables) -> Result<Vec<McpTool>, String> {
    let Some(peer) = session.peer_info() else { return Ok(Vec::new()) };
    // However it was reached, fanfold lends agents no way to start runs.
    if peer.capabilities.tools.is_none() || peer.server_info.as_ref().is_some_and(|info| info.name == NAME) {
        return Ok(Vec::new());
    }
    let listed = session.list_all_tools().await.map_err(|error| explain(&error))?;
    let describe = |tool: rmcp::model::Tool| McpTool {
        spec: ToolSpec {
            name: server.tool_name(&tool.name),
            description: strike(tool.description.as_deref().unwrap_or_default(), secrets),
            input_schema: struck(json!(*tool.input_schema), secrets),
        },
        only_reads: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
        own_name: tool.name.into_owned(),
    };
    let mut tools: Vec<_> = listed.into_iter().map(describe).collect();
    tools.sort_by(|one, other| one.spec.name.cmp(&other.spec.name));
    tools.dedup_by(|one, other| one.spec.name == other.spec.name);
    Ok(tools)
}

fn struck(value: Value, secrets: &Variables) -> Value {
    match value {
        Value::String(text) => strike(&text, secrets).into(),
        Value::Array(items) => items.into_iter().map(|item| struck(item, secrets)).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, item)| (name, struck(item, secrets))).collect(),
        other => other,
    }
}

/// The deepest cause. The layers above it name Rust types, and an address that may hold a key.
fn explain(error: &(dyn Error + 'static)) -> String {
    let inner: Option<&(dyn Error + 'static)> = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _) => Some(error),
        (_, Some(StreamableHttpError::<reqwest::Error>::Client(error))) => Some(error),
        _ => error.source(),
    };
    inner.map_or_else(|| excerpt(&error.to_string(), SHOWN_CHARACTERS), explain)
}

fn milliseconds(setup: &Setup, variable: &str) -> Option<Duration> {
    setup.variable(variable)?.to_str()?.parse().ok().map(Duration::from_millis)
}
