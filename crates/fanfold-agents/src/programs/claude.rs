//! Claude Code, by the line protocol of its Agent SDK.

use std::{fs::DirBuilder, mem::take, os::unix::fs::DirBuilderExt, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Activity, Block, StopReason, ToolCall, ToolResult, ToolSpec, Usage, WEB_SEARCH};
use fanfold_models::STRUCTURED_OUTPUT;
use serde_json::{Value, json};

use super::{
    mcp, recap, search,
    session::{Brief, Event, Meter, Opened, Session, Trouble},
    wire::{Wire, capped, count, list, text},
};

/// The user's settings are read since they can hold the login. `--safe-mode` leaves out their hooks and plugins.
#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    "--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose", "--include-partial-messages",
    "--permission-mode=dontAsk", "--safe-mode", "--setting-sources=user", "--strict-mcp-config", "--disable-slash-commands",
];
const BORROWING: [&str; 3] = ["--tools", "", "--allowedTools=mcp__fanfold"];
const SEARCHING: [&str; 3] = ["--tools", WEB_SEARCH, "--allowedTools=WebSearch"];
const VARIABLES: &[(&str, &str)] = &[
    // Prompts name the tools without a server's prefix.
    ("CLAUDE_AGENT_SDK_MCP_NO_PREFIX", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
    // The tools bound their own output and time.
    ("MAX_MCP_OUTPUT_TOKENS", "200000"),
    ("MCP_TOOL_TIMEOUT", "2000000000"),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    // A reply that is not streamed cannot be told from silence.
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1"),
    ("DISABLE_AUTOUPDATER", "1"),
];
const LOG_IN: &str = "log in with `claude auth login`, or set ANTHROPIC_API_KEY";
/// Renewing a login takes a retry or two. More would only put off the pause.
const LOGIN_RETRIES: u64 = 2;

struct Claude {
    wire: Wire,
    tools: Vec<ToolSpec>,
    id: Option<String>,
    subscribed: bool,
    /// Of the reply that is being streamed.
    blocks: Vec<Block>,
    counted: Usage,
    /// What it has said of the error that will end the turn.
    error: String,
    reset: Option<u64>,
    compacting: bool,
    searches: bool,
}

pub async fn open(brief: Brief<'_>) -> Result<Opened, Trouble> {
    if let Some(id) = recap::session(brief)
        && let Ok(session) = start(brief, Some(id)).await
    {
        return Ok(Opened { session, opening: recap::since_interruption(brief.turns) });
    }
    Ok(Opened { session: start(brief, None).await?, opening: recap::from_the_start(brief.turns) })
}

async fn start(brief: Brief<'_>, resumed: Option<&str>) -> Result<Box<Claude>, Trouble> {
    let mut settings = json!({ "disableAllHooks": true, "attribution": { "commit": "", "pr": "" } });
    if let Some(effort) = brief.effort() {
        // This variable outranks the flag, and the user's settings can set it.
        settings["env"] = json!({ "CLAUDE_CODE_EFFORT_LEVEL": effort });
    }
    let options = [
        ("settings", Some(settings.to_string())),
        ("model", Some(brief.route.id.clone())),
        ("effort", brief.effort()),
        ("resume", resumed.map(String::from)),
    ];
    let options: Vec<_> =
        options.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?))).collect();
    let tools = if brief.searches { SEARCHING } else { BORROWING };
    let arguments = ARGUMENTS.iter().copied().chain(tools).chain(options.iter().map(String::as_str));
    // What it runs for the user, such as an `apiKeyHelper`, is not confined, and may load code from where it starts.
    let folder = &brief.programs.folder;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Trouble::unstarted)?;
    let wire = Wire::start(brief, arguments, VARIABLES, folder.clone())?;
    wire.send(&json!({ "type": "control_request", "request_id": "initialize", "request": {
        "subtype": "initialize",
        "systemPrompt": [system_prompt(brief)],
        "systemPromptSnapshot": false,
        "title": "fanfold",
        "sdkMcpServers": [mcp::SERVER],
        "sdkMcpServerConfigs": { mcp::SERVER: { "disableAutoBackground": true } },
    }}));
    let mut claude = Box::new(Claude {
        wire,
        tools: brief.preamble.tools.clone(),
        id: None,
        subscribed: false,
        blocks: Vec::new(),
        counted: Usage::default(),
        error: String::new(),
        reset: None,
        compacting: false,
        searches: brief.searches,
    });
    let words = loop {
        let Ok(message) = claude.wire.receive().await else { break "it exited".to_owned() };
        match message["type"].as_str() {
            Some("control_request") => drop(claude.serve(&message)),
            Some("control_response") if message["response"]["subtype"] == "success" => {
                let account = &message["response"]["response"]["account"];
                let has = |field: &str| account[field].as_str().is_some_and(|value| value != "none");
                claude.subscribed = !has("apiKeySource")
                    && (has("subscriptionType") || account["tokenSource"] == "CLAUDE_CODE_OAUTH_TOKEN");
                return Ok(claude);
            }
            Some("control_response") => break text(&message["response"]["error"]),
            Some("result") => break message["errors"].to_string(),
            _ => {}
        }
    };
    Err(brief.would_not_start(&words, &claude.end().await))
}

/// The program tells the model of the folder that it was started in, which is not where the lent tools work.
fn system_prompt(brief: Brief<'_>) -> String {
    let system = &brief.preamble.system;
    if brief.preamble.tools.iter().all(|tool| tool.name == STRUCTURED_OUTPUT) {
        return system.clone();
    }
    format!(
        "{system}\n\nYour tools work in {}. Ignore any other \"primary working directory\" that you are told of, and \
         whether it is a git repository: that is the host program's own folder, which you cannot reach.",
        brief.programs.setup.workspace.display()
    )
}

#[async_trait]
impl Session for Claude {
    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn say(&mut self, text: String) {
        // Composed text is taken as it is, with no slash commands and no files named after an `@`.
        let message = json!({ "role": "user", "content": [{ "type": "text", "text": text }] });
        self.wire.send(&json!({ "type": "user", "message": message, "client_composed": true }));
    }

    fn answer(&mut self, ticket: Value, result: ToolResult, note: &str) -> bool {
        self.respond(&ticket[0], mcp::result(&ticket[1], result, note));
        true
    }

    async fn next(&mut self, meter: &mut Meter) -> Result<Event, Trouble> {
        meter.notional = self.subscribed;
        loop {
            let message = self.wire.receive().await?;
            let event = match message["type"].as_str() {
                Some("stream_event") => Some(self.streamed(&message["event"], meter)),
                Some("control_request") => self.serve(&message),
                Some("system") => self.informed(&message, meter)?,
                Some("result") => Some(self.ended(&message)?),
                Some("assistant") => {
                    self.said(&message);
                    None
                }
                Some("user") if self.searches => Some(search_results(&message)),
                Some("rate_limit_event") => {
                    let limit = &message["rate_limit_info"];
                    self.reset = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected");
                    None
                }
                _ => None,
            };
            if let Some(event) = event {
                return Ok(event);
            }
        }
    }

    async fn end(self: Box<Self>) -> String {
        self.wire.end().await
    }
}

impl Claude {
    fn serve(&self, request: &Value) -> Option<Event> {
        let (id, message) = (&request["request_id"], &request["request"]["message"]);
        if request["request"]["subtype"] != "mcp_message" {
            let response = json!({ "subtype": "error", "request_id": id, "error": "nobody is there to ask" });
            self.wire.send(&json!({ "type": "control_response", "response": response }));
        } else if let Some(call) = mcp::call(message, text(&message["params"]["_meta"]["claudecode/toolUseId"])) {
            return Some(Event::Waiting { call, ticket: json!([id, message["id"]]) });
        } else {
            self.respond(id, mcp::response(message, &self.tools));
        }
        None
    }

    fn respond(&self, id: &Value, message: Value) {
        let response = json!({ "subtype": "success", "request_id": id, "response": { "mcp_response": message } });
        self.wire.send(&json!({ "type": "control_response", "response": response }));
    }

    fn streamed(&mut self, event: &Value, meter: &mut Meter) -> Event {
        match event["type"].as_str() {
            Some("message_start") => {
                (self.blocks, self.counted) = (Vec::new(), Usage::default());
                meter.served = text(&event["message"]["model"]);
                meter.catch_up(&mut self.counted, usage(&event["message"]["usage"]));
            }
            Some("message_delta") => {
                meter.catch_up(&mut self.counted, usage(&event["usage"]));
                let stop = match event["delta"]["stop_reason"].as_str() {
                    Some("refusal") => StopReason::Refusal,
                    Some("tool_use") => StopReason::ToolUse,
                    Some("end_turn" | "stop_sequence") => StopReason::Done,
                    None => return Event::Alive,
                    // It goes on by itself, with a smaller context if need be.
                    _ => StopReason::OutputLimit,
                };
                if self.searches && stop == StopReason::ToolUse {
                    return Event::Busy(Activity::Thinking);
                }
                return Event::Replied { blocks: take(&mut self.blocks), stop };
            }
            _ => {}
        }
        Event::Alive
    }

    /// Each block of a reply comes whole, once it has been streamed.
    fn said(&mut self, message: &Value) {
        if let Some(error) = message["error"].as_str() {
            return self.error = error.to_owned();
        }
        self.blocks.extend(list(&message["message"]["content"]).iter().filter_map(|block| {
            match block["type"].as_str()? {
                "text" => Some(Block::Text(text(&block["text"]))),
                "tool_use" => {
                    let (id, name, input) = (text(&block["id"]), text(&block["name"]), block["input"].clone());
                    Some(Block::ToolCall(ToolCall { id, name, input, garbled: false }))
                }
                _ => None,
            }
        }));
    }

    fn informed(&mut self, message: &Value, meter: &mut Meter) -> Result<Option<Event>, Trouble> {
        Ok(match message["subtype"].as_str() {
            Some("init") => {
                self.id = message["session_id"].as_str().map(str::to_owned);
                self.check_tools(list(&message["tools"]))?;
                Some(Event::Alive)
            }
            Some("status") if message["status"] == "compacting" => {
                self.compacting = true;
                Some(Event::Busy(Activity::Compacting))
            }
            Some("compact_boundary") => {
                // Its request is not streamed, so only its sizes are known.
                let sizes = &message["compact_metadata"];
                let (before, after) = (count(&sizes["pre_tokens"]), count(&sizes["post_tokens"]));
                meter.usage += Usage { cache_read_tokens: before, output_tokens: after, ..Usage::default() };
                meter.estimated = true;
                None
            }
            Some("status") => take(&mut self.compacting).then_some(Event::Alive),
            Some("api_retry") => Some(retrying(message)?),
            _ => None,
        })
    }

    /// A tool of its own would be outside the bounds, and a missing one would leave the agent unable to work.
    fn check_tools(&self, offered: &[Value]) -> Result<(), Trouble> {
        let is_lent = |name: &Value| self.tools.iter().any(|tool| *name == tool.name);
        if offered.len() == self.tools.len() && offered.iter().all(is_lent) || self.searches && offered == [WEB_SEARCH]
        {
            return Ok(());
        }
        Err(Trouble::Unavailable(format!(
            "it has the tools {}, which are not those that fanfold lent it; update it, and see that its settings \
             neither deny nor add tools",
            json!(offered)
        )))
    }

    fn ended(&mut self, result: &Value) -> Result<Event, Trouble> {
        let error = take(&mut self.error);
        if result["is_error"] != true || error == "max_output_tokens" {
            return Ok(Event::Ended);
        }
        let words = result["result"].as_str().map_or_else(|| result["errors"].to_string(), str::to_owned);
        Err(match &*error {
            _ if result["terminal_reason"] == "prompt_too_long" || result["terminal_reason"] == "blocking_limit" => {
                Trouble::ContextFull(words)
            }
            _ if result["api_error"] == "usage_limit_reached" => Trouble::Quota(words, self.reset),
            "rate_limit" if self.reset.is_some() => Trouble::Quota(words, self.reset),
            "billing_error" => Trouble::Quota(words, None),
            "authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error" => {
                Trouble::Unavailable(format!("{words}; {LOG_IN}"))
            }
            "account_on_hold" | "verification_required" => Trouble::Unavailable(words),
            "model_not_found" => Trouble::NoSuchModel(words),
            "invalid_request" => Trouble::Rejected(words),
            "" => Trouble::Crashed(words),
            _ => Trouble::of_status(result["api_error_status"].as_u64(), words, LOG_IN),
        })
    }
}

/// What its search tool returned is all that is wanted, so the model is not left to retell it.
fn search_results(message: &Value) -> Event {
    let Some(result) = list(&message["message"]["content"]).iter().find(|block| block["type"] == "tool_result") else {
        return Event::Alive;
    };
    // A search gives a list of links, and anything else is the model's own words.
    let mut parts = list(&message["tool_use_result"]["results"]).iter();
    let searched = result["is_error"] != true && parts.any(Value::is_object);
    let blocks = [Block::Text(text(&result["content"]))].into_iter().chain(searched.then(search::mark)).collect();
    Event::Replied { blocks, stop: StopReason::Done }
}

fn retrying(message: &Value) -> Result<Event, Trouble> {
    let (error, status) = (text(&message["error"]), message["error_status"].as_u64());
    let reason = status.map_or(error.clone(), |status| format!("{error} ({status})"));
    if let Some(reset) = message["usage_limit"]["resets_at"].as_u64() {
        Err(Trouble::Quota("the usage limit is reached".into(), Some(reset)))
    } else if error == "authentication_failed" && count(&message["attempt"]) > LOGIN_RETRIES {
        Err(Trouble::Unavailable(format!("{reason}; {LOG_IN}")))
    } else {
        Ok(Event::Retrying {
            reason,
            wait: Duration::from_millis(capped(message["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64)),
        })
    }
}

fn usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: count(&usage["input_tokens"]),
        cache_read_tokens: count(&usage["cache_read_input_tokens"]),
        cache_write_tokens: count(&usage["cache_creation_input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
    }
}
