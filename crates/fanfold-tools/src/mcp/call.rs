//! One call of a server's tool, under the run's rules and hooks.

use std::{collections::BTreeSet, sync::Arc};

use fanfold_core::{Content, Footprint, Host, ToolCall};
use serde_json::Value;

use super::{McpTool, Server, answer, connection::Fault};
use crate::{Output, Toolbox, Use, rejection::Rejection, toolbox::blocking};

impl Server {
    /// `call` has the tool's own full name and arguments.
    pub async fn call(&self, tool: &McpTool, call: &ToolCall, toolbox: &Toolbox, host: &dyn Host) -> Output {
        let using = Use { tool: None, call, host };
        let cleared = match toolbox.clear(using).await {
            Ok(cleared) => cleared,
            Err(output) => return *output,
        };
        let mut footprint = Footprint { read: [Footprint::ANYWHERE.into()].into(), ..Footprint::default() };
        let result = self.measured(tool, &cleared.input, toolbox, host, &mut footprint.wrote).await;
        let mut output = Output::named(&call.name, result, footprint);
        toolbox.follow_up(using, cleared, &mut output).await;
        output
    }

    /// What a tool wrote is what changed in the workspace while it ran.
    async fn measured(
        &self,
        tool: &McpTool,
        input: &Value,
        toolbox: &Toolbox,
        host: &dyn Host,
        wrote: &mut BTreeSet<String>,
    ) -> Result<Content, Rejection> {
        if tool.only_reads {
            return self.ask(tool, input, toolbox, host).await;
        }
        let bounds = toolbox.drawn().await;
        let snapshot = || {
            let tracker = self.tracker.get_or_init(|| Arc::new(bounds.tracker())).clone();
            blocking(move || Ok(tracker.snapshot()))
        };
        let before = snapshot().await?;
        let result = self.ask(tool, input, toolbox, host).await;
        *wrote = snapshot().await?.changes_since(&before);
        result
    }

    async fn ask(
        &self,
        tool: &McpTool,
        input: &Value,
        toolbox: &Toolbox,
        host: &dyn Host,
    ) -> Result<Content, Rejection> {
        let arguments = input.as_object().ok_or_else(|| Rejection::failed("The arguments must be an object."))?;
        let asking = async {
            let connection =
                self.connection().await.ok_or_else(|| Fault::Refused("Its server is not running.".into()))?;
            connection.call(tool, arguments.clone()).await
        };
        let doubt = if tool.only_reads { "" } else { " The call may or may not have taken effect." };
        let answered = tokio::select! {
            biased;
            () = host.cancelled() => return Err(Rejection::Failed(format!("Cancelled.{doubt}"))),
            answered = asking => answered,
        };
        let result = match answered {
            Ok(result) => result,
            Err(Fault::Refused(text)) => serde_json::json!({ "isError": true, "content": [{ "text": text }] }),
            Err(Fault::Unanswered(cause)) => {
                let fault = format!("MCP server `{}` did not answer {}: {cause}", self.config.name, tool.own_name);
                host.notice(format!("the {fault}"));
                return Err(Rejection::Failed(format!("The {fault}.{doubt}")));
            }
        };
        answer::read(&result, toolbox.drawn().await).await
    }
}
