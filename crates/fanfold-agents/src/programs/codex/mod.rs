//! Codex, by its app-server protocol.
//!
//! It reports each request's usage in time only on a new thread. So no thread is saved or resumed: each process gets a
//! new one, filled with the transcript, which holds the model's reasoning too.

mod items;

use std::{mem::take, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Activity, Block, StopReason, ToolCall, ToolResult, Turn, Usage};
use serde_json::{Map, Value, json};

use super::{
    recap, search,
    session::{Brief, Event, Meter, Opened, Session, Trouble},
    wire::{Wire, count, text},
};

/// A thread with no environment has no shell and no files. These are what it would have besides.
#[rustfmt::skip]
const FEATURES_OFF: &[&str] = &[
    "apps", "browser_use", "computer_use", "goals", "hooks", "image_generation", "memories", "multi_agent",
    "multi_agent_v2", "plugins", "shell_snapshot", "shell_tool", "skill_mcp_dependency_install", "sleep_tool",
    "tool_suggest", "unified_exec", "view_image",
];
const SETTINGS: &[&str] = &[
    "agents.enabled=false",
    "notify=[]",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    // fanfold gives the instructions, and its tools bound their own output.
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "include_permissions_instructions=false",
    "tool_output_token_limit=100000",
    // Some models would otherwise reach tools only through JavaScript, out of the transcript's sight.
    r#"features.code_mode={enabled=false,direct_only_tool_namespaces=["functions"]}"#,
];
/// Codex keeps to a shorter context than its models have, and would summarise a longer task before it was read.
const LONG_TASK_BYTES: usize = 400_000;
const LONGEST_CONTEXT_TOKENS: u32 = 1_000_000;
const KEY_VARIABLE: &str = "CODEX_API_KEY";
const LOG_IN: &str = "log in with `codex login`, or set CODEX_API_KEY";
const NO_SUCH_METHOD: i32 = -32601;
/// It does not say how long it waits before it tries again.
const LIKELY_RETRY_WAIT: Duration = Duration::from_secs(5);

struct Codex {
    wire: Wire,
    thread: Value,
    effort: Option<String>,
    subscribed: bool,
    /// Of the reply that is being streamed.
    blocks: Vec<Block>,
    called_own_tool: bool,
    /// The last reply, if it called nothing. It is the answer only if the turn ends there.
    last_words: Option<Vec<Block>>,
    turn_is_over: bool,
    has_replied: bool,
    has_searched: bool,
    /// The model that stands in for this turn.
    rerouted: String,
    reset: Option<u64>,
}

pub async fn open(brief: Brief<'_>) -> Result<Opened, Trouble> {
    let key = brief.programs.setup.env.iter().find(|(name, value)| name == KEY_VARIABLE && !value.is_empty());
    let features: Vec<_> = FEATURES_OFF.iter().map(|feature| format!("features.{feature}=false")).collect();
    // The key must not replace the login that the user has stored.
    let store = key.map(|_| r#"cli_auth_credentials_store="ephemeral""#);
    let settings = features.iter().map(String::as_str).chain(SETTINGS.iter().copied()).chain(store);
    let arguments = ["app-server"].into_iter().chain(settings.flat_map(|setting| ["-c", setting]));
    let mut codex = Box::new(Codex {
        // Outside the workspace, it finds no project's config.
        wire: Wire::start(brief, arguments, &[], "/".into())?,
        thread: Value::Null,
        effort: brief.effort(),
        subscribed: false,
        blocks: Vec::new(),
        called_own_tool: false,
        last_words: None,
        turn_is_over: false,
        has_replied: recap::last_reply(brief.turns).is_some(),
        has_searched: false,
        rerouted: String::new(),
        reset: None,
    });
    match codex.prepare(brief, key.map(|(_, key)| key.to_string_lossy().into_owned())).await {
        Ok(()) => Ok(Opened { session: codex, opening: String::new() }),
        Err(trouble) => Err(match (trouble, codex.end().await) {
            (Trouble::Crashed(words), complaints) => brief.would_not_start(&words, &complaints),
            (trouble, _) => trouble,
        }),
    }
}

#[async_trait]
impl Session for Codex {
    fn id(&self) -> Option<&str> {
        None
    }

    fn say(&mut self, text: String) {
        let input = if text.is_empty() { json!([]) } else { json!([{ "type": "text", "text": text }]) };
        let params = json!({ "threadId": self.thread, "input": input, "environments": [], "effort": self.effort });
        self.wire.send(&json!({ "id": "turn/start", "method": "turn/start", "params": params }));
    }

    fn answer(&mut self, ticket: Value, result: ToolResult, note: &str) -> bool {
        self.wire.send(&json!({ "id": ticket, "result": items::result(result, note) }));
        true
    }

    async fn next(&mut self, meter: &mut Meter) -> Result<Event, Trouble> {
        meter.notional = self.subscribed;
        if take(&mut self.turn_is_over) {
            return Ok(Event::Ended);
        }
        loop {
            let message = self.wire.receive().await?;
            let params = &message["params"];
            let is_compaction = params["item"]["type"] == "contextCompaction";
            return Ok(match message["method"].as_str() {
                None if message["error"].is_object() => {
                    return Err(Trouble::Rejected(text(&message["error"]["message"])));
                }
                Some("item/tool/call") => {
                    let (id, name, input) =
                        (text(&params["callId"]), text(&params["tool"]), params["arguments"].clone());
                    Event::Waiting { call: ToolCall { id, name, input, garbled: false }, ticket: message["id"].clone() }
                }
                Some(_) if message.get("id").is_some() => {
                    let error = json!({ "code": NO_SUCH_METHOD, "message": "nobody is there to ask" });
                    self.wire.send(&json!({ "id": message["id"], "error": error }));
                    continue;
                }
                Some(method) if method == "turn/started" || method == "item/completed" && is_compaction => {
                    // Until now it was echoing the history.
                    self.blocks.clear();
                    Event::Alive
                }
                Some("rawResponseItem/completed") => {
                    self.called_own_tool |= items::is_own_call(&params["item"]);
                    self.blocks.extend(items::block(&params["item"]));
                    Event::Alive
                }
                Some("rawResponse/completed") => self.replied(&params["usage"], meter),
                Some("item/started") if is_compaction => {
                    if !self.has_replied {
                        return Err(Trouble::ContextFull("the task does not fit the model's context".into()));
                    }
                    Event::Busy(Activity::Compacting)
                }
                Some("item/completed") if params["item"]["type"] == "webSearch" => {
                    self.has_searched = true;
                    Event::Alive
                }
                Some("error") if params["willRetry"] == true => {
                    self.blocks.clear();
                    let error = &params["error"];
                    let reason =
                        error["additionalDetails"].as_str().map_or_else(|| text(&error["message"]), String::from);
                    Event::Retrying { reason, wait: LIKELY_RETRY_WAIT }
                }
                Some("turn/completed") => self.ended(&params["turn"])?,
                Some("model/rerouted") => {
                    self.rerouted = text(&params["toModel"]);
                    continue;
                }
                Some("account/rateLimits/updated") => {
                    let windows = ["primary", "secondary"].map(|window| &params["rateLimits"][window]);
                    let spent = windows.iter().filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                    self.reset = spent.filter_map(|window| window["resetsAt"].as_u64()).max();
                    continue;
                }
                Some(method) if method.starts_with("item/") => Event::Alive,
                _ => continue,
            });
        }
    }

    async fn end(self: Box<Self>) -> String {
        self.wire.end().await
    }
}

impl Codex {
    async fn prepare(&mut self, brief: Brief<'_>, key: Option<String>) -> Result<(), Trouble> {
        let client = json!({ "name": "fanfold", "version": env!("CARGO_PKG_VERSION") });
        self.request("initialize", json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }))
            .await?;
        self.wire.send(&json!({ "method": "initialized" }));
        if let Some(key) = key {
            self.request("account/login/start", json!({ "type": "apiKey", "apiKey": key })).await?;
        }
        let login = self.request("account/read", json!({})).await.map_err(account_trouble)?;
        if login["account"].is_null() && login["requiresOpenaiAuth"] == true {
            return Err(Trouble::Unavailable(format!("it is not logged in; {LOG_IN}")));
        }
        self.subscribed = login["account"]["type"] == "chatgpt" && login["requiresOpenaiAuth"] == true;

        // The user's own MCP servers would be tools outside the bounds, and can only be turned off by name.
        let config = self.request("config/read", json!({})).await?;
        let servers = config["config"]["mcp_servers"].as_object().into_iter().flat_map(Map::keys);
        let servers: Map<_, _> = servers.map(|name| (name.clone(), json!({ "enabled": false }))).collect();
        let mut thread = json!({
            "model": brief.route.id,
            "baseInstructions": brief.preamble.system,
            "dynamicTools": brief.preamble.tools.iter().map(items::tool).collect::<Vec<_>>(),
            "environments": [],
            "sandbox": "read-only",
            "approvalPolicy": "never",
            "config": { "mcp_servers": servers, "web_search": if brief.searches { "live" } else { "disabled" } },
            "ephemeral": true,
            "experimentalRawEvents": true,
        });
        if brief.turns.iter().any(|turn| matches!(turn, Turn::Task(task) if task.len() > LONG_TASK_BYTES)) {
            thread["config"]["model_context_window"] = LONGEST_CONTEXT_TOKENS.into();
        }
        let started = self.request("thread/start", thread).await?;
        if !started["thread"]["environments"].as_array().is_some_and(Vec::is_empty) {
            return Err(Trouble::Crashed("it kept its own shell and files".into()));
        }
        self.thread = started["thread"]["id"].clone();
        let items = items::history(brief.turns, &brief.route.name);
        self.request("thread/inject_items", json!({ "threadId": self.thread, "items": items })).await?;
        Ok(())
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value, Trouble> {
        self.wire.send(&json!({ "id": method, "method": method, "params": params }));
        loop {
            let mut message = self.wire.receive().await?;
            if message["id"] == method {
                let error = message["error"]["message"].as_str().map(|error| format!("{method}: {error}"));
                return error.map_or_else(|| Ok(message["result"].take()), |error| Err(Trouble::Crashed(error)));
            }
        }
    }

    fn replied(&mut self, usage: &Value, meter: &mut Meter) -> Event {
        let (read, written) = (count(&usage["cachedInputTokens"]), count(&usage["cacheWriteInputTokens"]));
        self.has_replied = true;
        meter.served.clone_from(&self.rerouted);
        meter.usage += Usage {
            input_tokens: count(&usage["inputTokens"]).saturating_sub(read + written),
            cache_read_tokens: read,
            cache_write_tokens: written,
            output_tokens: count(&usage["outputTokens"]),
        };
        let (blocks, goes_on) = (take(&mut self.blocks), take(&mut self.called_own_tool));
        if blocks.iter().any(|block| matches!(block, Block::ToolCall(_))) {
            self.last_words = None;
            return Event::Replied { blocks, stop: StopReason::ToolUse };
        }
        self.last_words = Some(blocks);
        if goes_on { Event::Again } else { Event::Alive }
    }

    fn ended(&mut self, turn: &Value) -> Result<Event, Trouble> {
        self.rerouted.clear();
        let error = &turn["error"];
        let stop = match (turn["status"].as_str(), error["codexErrorInfo"].as_str()) {
            (Some("completed"), _) => StopReason::Done,
            (_, Some("cyberPolicy" | "bioPolicy" | "misalignmentPolicyViolation")) => {
                self.last_words = Some(vec![Block::Text(text(&error["message"]))]);
                StopReason::Refusal
            }
            _ => return Err(trouble(error, self.reset)),
        };
        let mut blocks = self.last_words.take().unwrap_or_default();
        // Messages before the last are remarks on the work.
        let last = blocks.iter().rposition(|block| matches!(block, Block::Text(_)));
        let mut places = 0..;
        blocks.retain(|block| places.next() == last || !matches!(block, Block::Text(_)));
        blocks.extend(self.has_searched.then(search::mark));
        self.turn_is_over = true;
        // It drops a refusal, so that is what a reply with no message was.
        Ok(Event::Replied { blocks, stop: if last.is_some() { stop } else { StopReason::Refusal } })
    }
}

/// To read a subscription's account, Codex asks its provider. It has only words for how that went.
fn account_trouble(trouble: Trouble) -> Trouble {
    let Trouble::Crashed(words) = trouble else { return trouble };
    let says = |signs: &[&str]| signs.iter().any(|sign| words.to_lowercase().contains(sign));
    if says(&["unauthorized", "forbidden", "sign in", "log in"]) {
        Trouble::Unavailable(format!("{words}; {LOG_IN}"))
    } else if says(&["failed", "timed out"]) {
        Trouble::Outage(words)
    } else {
        Trouble::Crashed(words)
    }
}

fn trouble(error: &Value, reset: Option<u64>) -> Trouble {
    let (words, kind) = (text(&error["message"]), &error["codexErrorInfo"]);
    match kind.as_str() {
        Some("usageLimitExceeded") => Trouble::Quota(words, reset),
        Some(kind) if kind.ends_with("SpendLimitExceeded") => Trouble::Quota(words, None),
        Some("unauthorized") => Trouble::Unavailable(format!("{words}; {LOG_IN}")),
        Some("contextWindowExceeded") => Trouble::ContextFull(words),
        Some("modelNotFound") => Trouble::NoSuchModel(words),
        Some("badRequest") => Trouble::Rejected(words),
        Some("rateLimitExceeded" | "serverOverloaded" | "internalServerError" | "flexUnavailable") => {
            Trouble::Outage(words)
        }
        // It has no kind for these two. A 400's body is passed on as it came.
        Some("other") if words.starts_with('{') => Trouble::Rejected(words),
        Some("other") if words.starts_with("Missing environment variable") => Trouble::Unavailable(words),
        _ => match kind.as_object().and_then(|kind| kind.values().next()) {
            Some(detail) => Trouble::of_status(detail["httpStatusCode"].as_u64(), words, LOG_IN),
            None => Trouble::Crashed(words),
        },
    }
}
