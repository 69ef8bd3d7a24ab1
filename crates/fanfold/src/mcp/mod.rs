//! Workflows for any coding agent, as an MCP server. The caller is a model, so it gets what the operator's flags allow
//! and no more, and is never taken for the operator.

mod launch;
mod report;
mod request;
mod steer;
mod tools;
mod wait;

use fanfold_core::{Digest, RUN_MARKER, Settings};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    purse::Purse,
    runs::{Notify, RunFolder, Runs},
    ui::{self, Paint, Ui},
};

/// A run's MCP client knows this name, and takes no tools from it.
const NAME: &str = "fanfold";

pub struct Server {
    machine: Machine,
    /// The most that any run may have.
    settings: Settings,
    notify: Option<Notify>,
    ui: Ui,
}

impl Server {
    pub fn new(machine: &Machine, settings: Settings, notify: Option<Notify>, ui: &Ui) -> Self {
        Self { machine: machine.clone(), settings, notify, ui: ui.unattended() }
    }

    /// `None` if there is no such tool.
    async fn call(&self, tool: &str, input: Map<String, Value>, context: &Context) -> Result<Option<String>> {
        let reply = match tool {
            tools::WORKFLOW => self.launch(read(input)?).await?,
            tools::WAIT => self.wait(read(input)?, context).await?,
            tools::INSPECT => self.inspect(read(input)?)?,
            tools::STEER => self.steer(read(input)?).await?,
            tools::ANSWER => self.answer(read(input)?).await?,
            tools::CHECK => self.check(read(input)?).await?.into(),
            tools::GUIDE => crate::guide::TEXT.into(),
            _ => return Ok(None),
        };
        Ok(Some(if let Value::String(text) = reply { text } else { reply.to_string() }))
    }

    /// Only by its id, and only one of this folder's.
    fn find(&self, id: &str) -> Result<RunFolder> {
        let is_here = |run: &RunFolder| Ok(run.overview()?.is_some_and(|it| it.launch.workspace == self.machine.cwd));
        let is_id = id.chars().all(|it| it.is_ascii_alphanumeric());
        match is_id.then(|| Runs::new(&self.machine).find(id).ok()).flatten() {
            Some(run) if (is_here(&run) as Result<bool>)? => Ok(run),
            _ => Err(CommandError::refused(
                format!("this folder has no run `{}`", fanfold_core::excerpt(id, 60)),
                format!("call {} with no runId to list them", tools::INSPECT),
            )),
        }
    }

    /// Every server in this folder draws on the same one, so neither more launches nor more servers bring more money.
    fn purse(&self) -> Result<Purse> {
        let folder = Digest::of(self.machine.cwd.as_os_str().as_encoded_bytes());
        Purse::open(&self.machine.state.join("served").join(folder.to_string()))
    }
}

type Context = RequestContext<RoleServer>;

/// An agent that could start runs would be outside its own run's ceilings.
fn refuse_inside_a_run() -> Result<()> {
    let Some(id) = std::env::var_os(RUN_MARKER) else { return Ok(()) };
    let cause = format!(
        "this server was started inside the run {}, whose agents cannot start or steer workflows",
        id.display()
    );
    Err(CommandError::refused(cause, "do the task yourself; a script can call another with workflow()"))
}

/// Some models send `null` for each input that they do not use.
fn read<T: DeserializeOwned>(mut input: Map<String, Value>) -> Result<T> {
    input.retain(|_, value| !value.is_null());
    serde_json::from_value(input.into())
        .map_err(|error| CommandError::refused(format!("the input is not valid: {error}"), "follow the tool's schema"))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let result = match self.call(&request.name, request.arguments.unwrap_or_default(), &context).await {
            Ok(Some(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Ok(None) => return Err(ErrorData::invalid_params(format!("there is no tool {}", request.name), None)),
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(ui::describe_error(Paint::PLAIN, &error.detail))])
            }
        };
        Ok(result.into())
    }
}
