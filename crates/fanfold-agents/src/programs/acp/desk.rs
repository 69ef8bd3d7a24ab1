//! What an agent asks of its client: permission, files and terminals. Whatever can change anything becomes a tool call.

use std::{collections::HashMap, io::ErrorKind, sync::Arc};

use agent_client_protocol::{
    Error, ErrorCode,
    v1::{
        Responder,
        schema::{
            AgentRequest, CreateTerminalRequest, PermissionOptionKind, ReadTextFileRequest, RequestPermissionOutcome,
            RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, ToolKind,
        },
    },
};
use fanfold_core::{Content, Denial, Permission, ToolCall, ToolResult};
use fanfold_tools::{Access, Tool, Toolbox};
use serde_json::{Value, json};
use tokio::sync::{Mutex, oneshot};

use super::{call_id, lending::Loan, qwen, turn::OwnCall};
use crate::programs::{mcp, session::Brief};

/// A terminal has no limit of its own, and cannot be killed while the agent waits for it to be created.
const TERMINAL_TIMEOUT_MS: u64 = 10 * 60 * 1000;

pub struct Desk {
    toolbox: Arc<Toolbox>,
    access: Access,
    may_edit: bool,
    has_net: bool,
    takes_loans: bool,
    /// By the id of the tool call that each became. The lock only makes a responder `Sync`.
    pending: Mutex<HashMap<String, Pending>>,
    /// The output and exit code of each finished command.
    terminals: HashMap<String, (String, u32)>,
}

enum Pending {
    Loan(Value, oneshot::Sender<Value>),
    Write(Responder),
    Terminal(Responder),
}

impl Desk {
    pub fn new(brief: Brief<'_>, takes_loans: bool) -> Self {
        Self {
            toolbox: brief.programs.toolbox.clone(),
            access: brief.access,
            may_edit: brief.preamble.tools.iter().any(|tool| tool.name == Tool::Write.name()),
            has_net: brief.programs.setup.policy.allows(&Permission::Net),
            takes_loans,
            pending: Mutex::default(),
            terminals: HashMap::new(),
        }
    }

    /// Answers for a `call` of the agent's own, and gives the denial if it is one.
    pub fn permit(&self, request: &RequestPermissionRequest, call: &OwnCall, responder: Responder) -> Option<Denial> {
        let denial = qwen::objection(&request.tool_call).or_else(|| self.objection(call));
        let wanted = if denial.is_some() { PermissionOptionKind::RejectOnce } else { PermissionOptionKind::AllowOnce };
        let outcome = match request.options.iter().find(|option| option.kind == wanted) {
            Some(option) => {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
            }
            None => RequestPermissionOutcome::Cancelled,
        };
        let _ = responder.respond(json!(RequestPermissionResponse::new(outcome)));
        denial
    }

    fn objection(&self, call: &OwnCall) -> Option<Denial> {
        let (tool, reason, needs) = match call.kind {
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move if !self.may_edit => {
                (Tool::Write, "the call's options withhold this tool", None)
            }
            // The sandbox lets it write its own settings, which decide what it runs the next time it is started.
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => {
                return call.paths.iter().find_map(|path| self.toolbox.write_denial(path, self.access));
            }
            ToolKind::Execute if self.takes_loans => {
                (Tool::Bash, "the agent's own shell is refused, and it has fanfold's Bash instead", None)
            }
            ToolKind::Execute if !self.has_net => {
                (Tool::Bash, "the agent's own shell would have the network", Some(Permission::Net))
            }
            ToolKind::Fetch if !self.has_net => {
                (Tool::WebFetch, "the agent's own web tools keep to no rule about addresses", Some(Permission::Net))
            }
            ToolKind::SwitchMode => {
                return Some(Denial { tool: "switch_mode".into(), reason: "the mode is fixed".into(), needs: None });
            }
            _ => return None,
        };
        Some(Denial { tool: tool.name().into(), reason: reason.into(), needs })
    }

    pub fn lend(&mut self, Loan { call, id, respond }: Loan) -> ToolCall {
        self.pending.get_mut().insert(call.id.clone(), Pending::Loan(id, respond));
        call
    }

    /// Answers `request`, or gives the tool call that must run first.
    pub fn serve(&mut self, request: AgentRequest, responder: Responder) -> Option<ToolCall> {
        let ended = |id: &str| self.terminals.get(id).ok_or_else(not_found);
        let answer = match request {
            AgentRequest::WriteTextFileRequest(write) => {
                let input = json!({ "file_path": write.path, "content": write.content });
                return Some(self.defer(Tool::Write, input, Pending::Write(responder)));
            }
            AgentRequest::CreateTerminalRequest(create) => {
                let input = json!({ "command": command_line(&create), "timeout": TERMINAL_TIMEOUT_MS });
                return Some(self.defer(Tool::Bash, input, Pending::Terminal(responder)));
            }
            AgentRequest::ReadTextFileRequest(request) => {
                let toolbox = self.toolbox.clone();
                tokio::spawn(async move { responder.respond_with_result(read(&toolbox, request).await) });
                return None;
            }
            AgentRequest::TerminalOutputRequest(request) => ended(&request.terminal_id.0).map(
                |(output, code)| json!({ "output": output, "truncated": false, "exitStatus": { "exitCode": code } }),
            ),
            AgentRequest::WaitForTerminalExitRequest(request) => {
                ended(&request.terminal_id.0).map(|(_, code)| json!({ "exitCode": code }))
            }
            AgentRequest::KillTerminalRequest(_) => Ok(json!({})),
            AgentRequest::ReleaseTerminalRequest(request) => {
                self.terminals.remove(&*request.terminal_id.0);
                Ok(json!({}))
            }
            _ => Err(Error::method_not_found()),
        };
        let _ = responder.respond_with_result(answer);
        None
    }

    fn defer(&mut self, tool: Tool, input: Value, pending: Pending) -> ToolCall {
        let id = call_id();
        self.pending.get_mut().insert(id.clone(), pending);
        ToolCall { id, name: tool.name().into(), input, garbled: false }
    }

    /// False if the answer had no room for `note`.
    pub fn answer(&mut self, result: ToolResult, note: &str) -> bool {
        let text = if let Content::Text(text) = &result.content { text.clone() } else { String::new() };
        let _ = match self.pending.get_mut().remove(&result.id) {
            Some(Pending::Loan(id, respond)) => return respond.send(mcp::result(&id, result, note)).is_ok(),
            Some(Pending::Write(responder)) if result.is_error => responder.respond_with_error(failure(text)),
            Some(Pending::Write(responder)) => responder.respond(json!({})),
            Some(Pending::Terminal(responder)) => {
                let code = if result.is_error { exit_code(&text).unwrap_or(1) } else { 0 };
                self.terminals.insert(result.id.clone(), (text, code));
                responder.respond(json!({ "terminalId": result.id }))
            }
            None => Ok(()),
        };
        false
    }
}

async fn read(toolbox: &Toolbox, request: ReadTextFileRequest) -> Result<Value, Error> {
    let path = request.path.to_string_lossy().into_owned();
    let text = toolbox.text(path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => not_found(),
        _ => failure(error.to_string()),
    })?;
    let lines = text.split_inclusive('\n').skip(request.line.unwrap_or(1).saturating_sub(1) as usize);
    Ok(json!({ "content": lines.take(request.limit.map_or(usize::MAX, |limit| limit as usize)).collect::<String>() }))
}

fn not_found() -> Error {
    Error::new(ErrorCode::RESOURCE_NOT_FOUND, "not found")
}

fn failure(message: String) -> Error {
    Error::new(ErrorCode::INTERNAL_ERROR, message)
}

fn exit_code(output: &str) -> Option<u32> {
    output.rsplit_once("[Exit code ")?.1.split_once(']')?.0.parse().ok()
}

/// With no arguments, agents mean `command` for a shell.
fn command_line(request: &CreateTerminalRequest) -> String {
    let quote = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    let folder = request.cwd.iter().map(|folder| format!("cd {} || exit", quote(&folder.to_string_lossy())));
    let variables = request.env.iter().map(|set| format!("export {}", quote(&format!("{}={}", set.name, set.value))));
    let words: Vec<_> = [&request.command].into_iter().chain(&request.args).map(|word| quote(word)).collect();
    let command = if request.args.is_empty() { request.command.clone() } else { words.join(" ") };
    folder.chain(variables).chain([command]).collect::<Vec<_>>().join("\n")
}
