//! Any agent that speaks the Agent Client Protocol.
//!
//! Its own tools cannot be turned off, so its whole process runs in the sandbox, where it changes nothing but its own
//! files. It changes the workspace only through fanfold: by the protocol's requests, or by the tools that it is lent.

mod desk;
mod lending;
mod link;
mod qwen;
mod start;
mod turn;

use agent_client_protocol::{
    Error, ErrorCode, UntypedMessage,
    v1::schema::{AgentRequest, CancelNotification, ContentBlock, PromptRequest, SessionId, TextContent},
};
use async_trait::async_trait;
use fanfold_core::{Content, ToolResult};
use fanfold_tools::Supervised;
use serde_json::Value;
pub use start::{check, open};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use self::{
    desk::Desk,
    lending::Lending,
    link::{Link, Message},
    turn::Turn,
};
use super::session::{Event, Meter, Session, Trouble};

const LOG_IN: &str = "log in with the agent's own command, or name its key's variable in `pass_env`";
/// Some providers call a rate limit a quota, and may advise a short wait even for one that lasts.
const PASSING: [&str; 6] = ["per minute", "perminute", "per_minute", "per second", "retry in", "rate limit"];
const LASTING: [&str; 7] = ["per day", "perday", "per_day", "daily", "hour", "week", "month"];

struct Acp {
    process: Supervised,
    link: Link,
    _lending: Lending,
    inbox: UnboundedReceiver<Message>,
    sender: UnboundedSender<Message>,
    id: SessionId,
    desk: Desk,
    turn: Turn,
    /// Follows from the last event.
    queued: Option<Event>,
}

#[async_trait]
impl Session for Acp {
    fn id(&self) -> Option<&str> {
        Some(&self.id.0)
    }

    fn say(&mut self, text: String) {
        self.turn.told(text.len());
        let prompt = PromptRequest::new(self.id.clone(), vec![ContentBlock::Text(TextContent::new(text))]);
        let prompt = UntypedMessage::new("session/prompt", prompt).expect("a prompt is plain data");
        let inbox = self.sender.clone();
        // A callback keeps its place among the updates. If it cannot be set, the link is closing, and says so.
        let _ = self.link.agent.send_request(prompt).on_receiving_result(async move |ended| {
            let _ = inbox.send(Message::Ended(ended.and_then(|end| Ok(serde_json::from_value(end)?))));
            Ok(())
        });
    }

    fn answer(&mut self, _: Value, result: ToolResult, note: &str) -> bool {
        self.turn.told(if let Content::Text(text) = &result.content { text.len() } else { 0 });
        self.desk.answer(result, note)
    }

    fn interrupt(&mut self) {
        let _ = self.link.agent.send_notification(CancelNotification::new(self.id.clone()));
    }

    async fn next(&mut self, meter: &mut Meter) -> Result<Event, Trouble> {
        if let Some(event) = self.queued.take() {
            return Ok(event);
        }
        let call = match self.inbox.recv().await.unwrap_or(Message::Closed) {
            Message::Closed => return Err(Trouble::exited()),
            Message::Update(update) => return Ok(self.turn.updated(*update, meter)),
            Message::Retrying { reason, wait } => {
                return match trouble_in(reason.clone()) {
                    spent @ Trouble::Quota(..) => Err(spent),
                    _ => Ok(Event::Retrying { reason, wait }),
                };
            }
            Message::Ended(ended) => {
                let reply = self.turn.ended(ended.map_err(trouble)?, meter);
                self.queued = reply.is_some().then_some(Event::Ended);
                return Ok(reply.unwrap_or(Event::Ended));
            }
            Message::Loan(loan) => Some(self.desk.lend(loan)),
            Message::Request(request, responder) => match *request {
                AgentRequest::RequestPermissionRequest(request) => {
                    let call = self.turn.note(&request.tool_call);
                    if let Some(denial) = self.desk.permit(&request, call, responder) {
                        let text = format!("Denied: {}.", denial.reason);
                        return Ok(self.turn.did(&request.tool_call.tool_call_id.0, text, true, Some(denial), meter));
                    }
                    None
                }
                request => self.desk.serve(request, responder),
            },
        };
        let Some(call) = call else { return Ok(self.turn.state()) };
        self.queued = Some(Event::Waiting { call: call.clone(), ticket: Value::Null });
        Ok(self.turn.calls(call, meter))
    }

    async fn end(self: Box<Self>) -> String {
        self.process.end().await
    }
}

/// An agent's own ids need not suit a provider that the call falls back on.
fn call_id() -> String {
    format!("call_{:016x}", fastrand::u64(..))
}

/// The protocol has a code only for a missing login. For the rest, agents quote their provider.
fn trouble(error: Error) -> Trouble {
    let details =
        error.data.as_ref().map(|data| data["details"].as_str().map_or_else(|| data.to_string(), String::from));
    if error.code == ErrorCode::AUTH_REQUIRED {
        return Trouble::Unavailable(format!("{}; {LOG_IN}", error.message));
    }
    trouble_in(details.map_or(error.message.clone(), |details| format!("{}: {details}", error.message)))
}

fn trouble_in(words: String) -> Trouble {
    let lower = words.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let mut numbers = words.split([' ', ':', '(', ')', '[', ']']).filter_map(|word| word.parse().ok());
    match numbers.find(|number| (400..600).contains(number)) {
        _ if says(&["quota", "usage limit"]) && (says(&LASTING) || !says(&PASSING)) => Trouble::Quota(words, None),
        _ if says(&["context is too large"]) => Trouble::ContextFull(words),
        None if says(&PASSING) => Trouble::Outage(words),
        Some(status) => Trouble::of_status(Some(status), words, LOG_IN),
        None => Trouble::Crashed(words),
    }
}
