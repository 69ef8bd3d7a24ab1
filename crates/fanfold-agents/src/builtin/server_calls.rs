//! An agent's calls to MCP tools.

use fanfold_core::{Activity, Denial, Halt, MCP_PREFIX, ToolCall, excerpt};
use fanfold_tools::Output;

use super::{
    agent::Agent,
    mcp::{CALL, SEARCH, Shelved},
    tool_calls::{Verdict, error},
};

const NAME_CHARACTERS: usize = 100;

impl Agent<'_> {
    /// `None` for a call that has nothing to do with MCP.
    pub fn judge_for_servers(&self, call: &ToolCall) -> Option<Verdict> {
        let shelf = &self.kit.shelf;
        let has_tools = !shelf.specs.is_empty();
        if has_tools && call.name == SEARCH {
            let found = shelf.search(call.input["query"].as_str().unwrap_or_default());
            return Some(Verdict::Settled(Output { is_error: false, ..error(found) }));
        }
        if !(call.name.starts_with(MCP_PREFIX) || has_tools && call.name == CALL) {
            return None;
        }
        Some(match shelf.resolve(call) {
            (Some(shelved), call) => Verdict::Serve(shelved.clone(), call),
            (None, call) => Verdict::Settled(self.lacking(&call.name)),
        })
    }

    /// Starts the server again if it has died.
    pub async fn use_server(&mut self, Shelved { server, tool }: &Shelved, call: &ToolCall) -> Result<(), Halt> {
        let ready = match self.backend.start(std::slice::from_ref(server), self.host).await {
            Ok(()) => self.clear_to_change().await,
            halted => halted,
        };
        if let Err(halt) = ready {
            self.hold();
            return Err(halt);
        }
        self.host.progress(Activity::Tool { headline: call.headline() });
        let output = server.call(tool, call, &self.kit.toolbox, self.host).await;
        self.record_result(output);
        Ok(())
    }

    /// A tool that a server has, and the agent does not, was withheld.
    fn lacking(&self, name: &str) -> Output {
        let setup = &self.backend.setup;
        let shown = excerpt(name, NAME_CHARACTERS);
        let is_withheld = setup.servers.iter().any(|server| match server.tools() {
            [] => name.starts_with(&server.config.tool_name("")),
            tools => tools.iter().any(|tool| tool.spec.name == name),
        });
        if !is_withheld {
            return error(format!("You have no tool named {shown}."));
        }
        let ban = setup.toolbox.guards.bans.iter().find(|ban| !ban.asks && ban.rule.names(name));
        let reason = ban.map_or_else(
            || "the call's options withhold this tool".to_owned(),
            |ban| format!("the rule {} in {} forbids this tool", ban.rule, ban.source),
        );
        let mut output = error(format!("Denied: {reason}."));
        output.footprint.denials.push(Denial { tool: shown, reason, needs: None });
        output
    }
}
