//! Making replies of an agent's updates. The protocol does not say where one ends, so each tool call ends one.

use std::{
    collections::{BTreeSet, HashMap},
    mem::take,
    path::PathBuf,
};

use agent_client_protocol::v1::schema::{
    self, ContentBlock, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use fanfold_core::{Activity, Block, Content, Denial, Footprint, StopReason, ToolCall, Usage, excerpt};
use fanfold_models::STRUCTURED_OUTPUT;
use fanfold_tools::Output;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call_id;
use crate::programs::{
    session::{Event, Meter},
    wire::{capped, count},
};

const BYTES_A_TOKEN: usize = 4;
/// Where agents' tools take the name of a file.
const PATH_ARGUMENTS: [&str; 4] = ["file_path", "filePath", "path", "absolute_path"];

#[derive(Default)]
pub struct Turn {
    model: String,
    wants_json: bool,
    text: String,
    /// The agent's own tool calls that are under way, by its ids.
    open: HashMap<String, OwnCall>,
    /// Its last call was one of its own, which failed or was denied.
    was_balked: bool,
    /// Whether it counts each request, in an update of its own or in `_meta`.
    counts: bool,
    /// All that has been billed for this process.
    billed: Usage,
    /// For estimates: what the model has seen, what it is about to, and what it has made since the last bill.
    seen_bytes: usize,
    new_bytes: usize,
    made_bytes: usize,
}

/// The response to a prompt.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnd {
    stop_reason: schema::StopReason,
    /// A draft of the protocol put the totals here, and it is all that some agents report.
    #[serde(default)]
    usage: Value,
}

#[derive(Default)]
pub struct OwnCall {
    pub kind: ToolKind,
    /// Every file that it has named.
    pub paths: BTreeSet<PathBuf>,
    is_running: bool,
    title: String,
    input: Option<Value>,
    /// It came down to a call of fanfold's tools, which the transcript has already.
    was_served: bool,
}

impl Turn {
    pub fn new(model: String, wants_json: bool) -> Self {
        Self { model, wants_json, ..Self::default() }
    }

    pub fn told(&mut self, bytes: usize) {
        self.new_bytes += bytes;
    }

    pub fn updated(&mut self, update: SessionUpdate, meter: &mut Meter) -> Event {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let Some(usage) = chunk.meta.as_ref().and_then(|meta| meta.get("usage")) {
                    let (input, cached) = (count(&usage["inputTokens"]), count(&usage["cachedReadTokens"]));
                    self.counted(usage_of(input.saturating_sub(cached), cached, count(&usage["outputTokens"])), meter);
                }
                if let ContentBlock::Text(words) = chunk.content {
                    self.made_bytes += words.text.len();
                    self.text += &words.text;
                }
            }
            SessionUpdate::AgentThoughtChunk(schema::ContentChunk { content: ContentBlock::Text(words), .. }) => {
                self.made_bytes += words.text.len();
            }
            SessionUpdate::TokenUsage(update) => self.counted(itemised(&update.usage), meter),
            SessionUpdate::ToolCall(call) => return self.progressed(call.into(), meter),
            SessionUpdate::ToolCallUpdate(update) => return self.progressed(update, meter),
            _ => {}
        }
        self.state()
    }

    /// Busy for as long as a tool of the agent's own is running.
    pub fn state(&self) -> Event {
        let running = self.open.values().find(|call| call.is_running && !call.was_served);
        running.map_or(Event::Alive, |call| Event::Busy(Activity::Tool { headline: excerpt(&call.title, 80) }))
    }

    /// Takes in what is new of a call, and gives all that is known of it.
    pub fn note(&mut self, update: &ToolCallUpdate) -> &OwnCall {
        let (call, fields) = (self.open.entry(update.tool_call_id.to_string()).or_default(), &update.fields);
        call.kind = fields.kind.unwrap_or(call.kind);
        call.title = fields.title.clone().unwrap_or_else(|| take(&mut call.title));
        call.input = fields.raw_input.clone().filter(Value::is_object).or(call.input.take());
        call.is_running = fields.status.map_or(call.is_running, |status| status == ToolCallStatus::InProgress);
        call.paths.extend(fields.locations.iter().flatten().map(|location| location.path.clone()));
        let named = fields.raw_input.iter().flat_map(|input| PATH_ARGUMENTS.map(|name| input[name].as_str()));
        call.paths.extend(named.flatten().map(PathBuf::from));
        for content in fields.content.iter().flatten() {
            if let ToolCallContent::Diff(diff) = content {
                call.paths.insert(diff.path.clone());
                call.kind = if call.kind == ToolKind::Other { ToolKind::Edit } else { call.kind };
            }
        }
        call
    }

    fn progressed(&mut self, update: ToolCallUpdate, meter: &mut Meter) -> Event {
        self.note(&update);
        let Some(status @ (ToolCallStatus::Completed | ToolCallStatus::Failed)) = update.fields.status else {
            return self.state();
        };
        let said = update.fields.content.iter().flatten().filter_map(|content| match content {
            ToolCallContent::Content(schema::Content { content: ContentBlock::Text(words), .. }) => Some(&*words.text),
            _ => None,
        });
        let said = said.collect::<Vec<_>>().join("\n");
        self.did(&update.tool_call_id.0, said, status == ToolCallStatus::Failed, None, meter)
    }

    /// Ends a call of the agent's own.
    pub fn did(&mut self, id: &str, text: String, is_error: bool, denial: Option<Denial>, meter: &mut Meter) -> Event {
        let Some(call) = self.open.remove(id).filter(|call| !call.was_served && !call.title.is_empty()) else {
            return self.state();
        };
        let mut footprint = Footprint::default();
        if denial.is_none() {
            footprint.read.insert(Footprint::ANYWHERE.into());
            footprint.command_failed = is_error && call.kind == ToolKind::Execute;
        }
        footprint.denials.extend(denial);
        let name = json!(call.kind).as_str().unwrap_or("other").to_owned();
        let input = call.input.unwrap_or_else(|| json!({ "title": call.title }));
        let blocks = self.reply(input.to_string().len(), meter);
        self.told(text.len());
        self.was_balked = is_error;
        let call = ToolCall { id: call_id(), name, input, garbled: false };
        Event::Did { blocks, call, output: Output { content: Content::Text(text), is_error, footprint } }
    }

    /// The reply that makes a call of fanfold's tools.
    pub fn calls(&mut self, call: ToolCall, meter: &mut Meter) -> Event {
        let reads = |call: &&mut OwnCall| matches!(call.kind, ToolKind::Read | ToolKind::Search);
        self.open.values_mut().filter(|call| !reads(call)).for_each(|call| call.was_served = true);
        let mut blocks = self.reply(call.input.to_string().len(), meter);
        blocks.push(Block::ToolCall(call));
        Event::Replied { blocks, stop: StopReason::ToolUse }
    }

    /// `None` if the turn was cut short, and has no reply.
    pub fn ended(&mut self, response: TurnEnd, meter: &mut Meter) -> Option<Event> {
        self.open.clear();
        let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens] =
            ["inputTokens", "cachedReadTokens", "cachedWriteTokens", "outputTokens"]
                .map(|it| count(&response.usage[it]));
        if !self.counts && input_tokens + output_tokens > 0 {
            let usage = Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens };
            meter.catch_up(&mut self.billed, usage);
            (self.seen_bytes, self.new_bytes, self.made_bytes) = (self.seen_bytes + self.new_bytes, 0, 0);
        }
        let json = json_in(&self.text).filter(|_| self.wants_json);
        let gave_up = self.was_balked && self.text.trim().is_empty();
        let mut blocks = self.reply(0, meter);
        let stop = match response.stop_reason {
            schema::StopReason::Cancelled => return None,
            schema::StopReason::Refusal => StopReason::Refusal,
            // It takes a denial for its user's wish to speak. Silence is no answer, so it is told why, and goes on.
            schema::StopReason::EndTurn if gave_up => return None,
            schema::StopReason::EndTurn => StopReason::Done,
            _ => StopReason::OutputLimit,
        };
        // Not every agent can be lent the tool for an answer.
        if let (Some(input), StopReason::Done) = (json, stop) {
            let call = ToolCall { id: call_id(), name: STRUCTURED_OUTPUT.into(), input, garbled: false };
            blocks = vec![Block::ToolCall(call)];
        }
        Some(Event::Replied { blocks, stop })
    }

    fn reply(&mut self, call_bytes: usize, meter: &mut Meter) -> Vec<Block> {
        meter.served.clone_from(&self.model);
        self.was_balked = false;
        let (new, made) = (take(&mut self.new_bytes), take(&mut self.made_bytes) + call_bytes);
        if !self.counts && new + made > 0 {
            let [input, cached, output] =
                [new, self.seen_bytes, made].map(|bytes| bytes.div_ceil(BYTES_A_TOKEN) as u64);
            self.bill(usage_of(input, cached, output), meter);
            meter.estimated = true;
        }
        self.seen_bytes += new + made;
        Some(take(&mut self.text)).filter(|text| !text.is_empty()).map(Block::Text).into_iter().collect()
    }

    fn counted(&mut self, usage: Usage, meter: &mut Meter) {
        self.counts |= usage != Usage::default();
        self.bill(usage, meter);
    }

    fn bill(&mut self, usage: Usage, meter: &mut Meter) {
        self.billed += usage;
        meter.usage += usage;
    }
}

fn usage_of(input_tokens: u64, cache_read_tokens: u64, output_tokens: u64) -> Usage {
    Usage { input_tokens, cache_read_tokens, cache_write_tokens: 0, output_tokens }
}

/// Each count is a part of a larger one, and only the total is required. What is not itemised counts as the dearest.
fn itemised(usage: &schema::Usage) -> Usage {
    let total = capped(usage.total_tokens);
    let input =
        usage.input_tokens.map(capped).unwrap_or_else(|| total.saturating_sub(usage.output_tokens.unwrap_or(total)));
    let [cache_read_tokens, cache_write_tokens] =
        [usage.cached_read_tokens, usage.cached_write_tokens].map(|tokens| tokens.map_or(0, capped));
    let input_tokens = input.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens);
    Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens: total.saturating_sub(input) }
}

/// The object that is all of `text`, or all of its last code block.
fn json_in(text: &str) -> Option<Value> {
    let fenced = text.trim().strip_suffix("```").and_then(|text| text.rsplit_once("```")?.1.split_once('\n'));
    let mut readings = [text].into_iter().chain(fenced.map(|(_, code)| code));
    readings.find_map(|text| serde_json::from_str(text).ok()).filter(Value::is_object)
}
