//! The project's MCP servers. Each is started when an agent that could use it begins, and is shared by the whole run.

mod answer;
mod call;
mod connection;
mod launch;
mod pipe;

use std::sync::{Arc, OnceLock};

use fanfold_core::{McpServer, ToolSpec};
use fanfold_workspace::Tracker;
use tokio::sync::Mutex;

use self::connection::Connection;
pub use self::launch::{is_fanfold, pin_server_scripts};
use crate::Toolbox;

/// One server, running or not. Dropping it ends its process.
pub struct Server {
    pub config: McpServer,
    state: Mutex<State>,
    /// As it first listed them, so that every agent is given the same prompt.
    tools: OnceLock<Vec<McpTool>>,
    tracker: OnceLock<Arc<Tracker>>,
}

enum State {
    Unstarted,
    Started(Arc<Connection>),
    /// Kept, so that waiting agents do not each try in turn.
    WontStart(String),
}

#[derive(Clone)]
pub struct McpTool {
    /// Named `mcp__<server>__<tool>`.
    pub spec: ToolSpec,
    /// Its server says that it changes nothing.
    pub only_reads: bool,
    own_name: String,
}

impl Server {
    /// Starts nothing.
    pub fn new(config: McpServer) -> Arc<Self> {
        Arc::new(Self { config, state: State::Unstarted.into(), tools: OnceLock::new(), tracker: OnceLock::new() })
    }

    /// In order of name. None until it has started.
    pub fn tools(&self) -> &[McpTool] {
        self.tools.get().map_or_default(Vec::as_slice)
    }

    /// Starts it, unless it is running. The error gives the cause and the remedy.
    pub async fn start(&self, toolbox: &Toolbox) -> Result<(), String> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Started(connection) if connection.is_open() => return Ok(()),
            State::WontStart(message) => return Err(message.clone()),
            _ => *state = State::Unstarted,
        }
        match Box::pin(Connection::open(&self.config, toolbox.drawn().await)).await {
            Ok((connection, tools)) => {
                self.tools.get_or_init(|| tools);
                *state = State::Started(Arc::new(connection));
                Ok(())
            }
            Err(cause) => {
                let (name, rule) = (&self.config.name, self.config.rule());
                let remedy = format!("Mend it, or pass --without {rule} to run without it");
                let message = format!("the MCP server `{name}` did not start: {cause}\n{remedy}");
                *state = State::WontStart(message.clone());
                Err(message)
            }
        }
    }

    async fn connection(&self) -> Option<Arc<Connection>> {
        if let State::Started(connection) = &*self.state.lock().await { Some(connection.clone()) } else { None }
    }
}
