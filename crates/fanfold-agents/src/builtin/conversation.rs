//! An agent's whole state, as a fold over its turns. A live agent and a resumed one go through the same steps.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use fanfold_core::{Cause, Content, Failure, Preamble, Reply, StopReason, ToolCall, ToolResult, Turn, excerpt};
use fanfold_models::STRUCTURED_OUTPUT;
use fanfold_tools::Tool;
use serde_json::Value;

use super::{structured::Structured, words::Cue};

const SCHEMA_TRIES: u32 = 5;
/// Keeps a model that never stops writing from being paid for ever.
const CONTINUATIONS: u32 = 8;
/// How many equal turns in a row, with equal results, earn a warning, and then the demand for an answer.
const REPEATS_TO_WARN: u32 = 3;
const REPEATS_TO_STOP: u32 = 5;
/// How many replies may ignore that demand.
const LAST_CHANCES: u32 = 2;
/// How much of a model's words a failure quotes. The transcript has them all.
const QUOTED_CHARACTERS: usize = 2_000;

#[derive(Default)]
pub struct Conversation {
    /// What the model sees: the task, the latest summary, and what followed it.
    turns: Vec<Turn>,
    preamble: Option<Arc<Preamble>>,
    /// The last reply's place in `turns`, and how many of its calls have results. Those follow it, in order.
    last_reply: Option<usize>,
    answered: usize,
    held: bool,
    /// Files that Edit and Write have changed, which a summary must not forget.
    changed: BTreeSet<String>,
    tally: Tally,
}

/// How much of its allowances the agent has used.
#[derive(Default)]
struct Tally {
    tool_turns: u32,
    /// Stands for the last turn's calls and results.
    last_round: u64,
    repeats: u32,
    /// Replies since the demand for an answer.
    since_demand: Option<u32>,
    rejections: u32,
    last_rejection: String,
    /// Text that the output limit cut off.
    earlier_text: String,
    continuations: u32,
}

pub enum Step {
    Ask,
    RunTools,
    Cue(Cue),
    /// Demand the answer, for this reason.
    Demand(String),
    Compact,
    Answer(Value),
    Fail(Failure),
}

impl Conversation {
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    pub fn preamble(&self) -> Option<&Arc<Preamble>> {
        self.preamble.as_ref()
    }

    pub fn changed_files(&self) -> &BTreeSet<String> {
        &self.changed
    }

    /// Whether the next tool call is known not to have begun.
    pub fn is_held(&self) -> bool {
        self.held
    }

    pub fn answer_demanded(&self) -> bool {
        self.tally.since_demand.is_some()
    }

    /// The last reply's calls that have no result.
    pub fn pending(&self) -> impl Iterator<Item = &ToolCall> {
        self.reply().into_iter().flat_map(Reply::tool_calls).skip(self.answered)
    }

    pub fn push(&mut self, turn: Turn) {
        match &turn {
            // Each send of a session has its own allowances.
            Turn::Task(_) => self.tally = Tally::default(),
            Turn::Preamble(preamble) => self.preamble = Some(preamble.clone()),
            Turn::Note(note) => match Cue::of(note) {
                Some(cue @ (Cue::Held | Cue::Released)) => return self.held = cue == Cue::Held,
                Some(Cue::AnswerNow) => self.tally.since_demand = Some(0),
                Some(_) => {}
                None => self.tally = Tally::default(),
            },
            Turn::Reply(reply) => self.count_reply(reply),
            Turn::ToolResult(result) => {
                self.count_result(result);
                // A resume's note can be recorded ahead of results, and providers want those first.
                let place = self.last_reply.map_or(self.turns.len(), |reply| reply + 1 + self.answered);
                self.turns.insert(place, turn);
                self.answered += 1;
                return self.count_round();
            }
            Turn::Summary(_) => return self.summarise(turn),
        }
        self.turns.push(turn);
    }

    pub fn next(&self, structured: Option<&Structured>, max_turns: Option<u32>) -> Step {
        if self.pending().next().is_some() {
            return Step::RunTools;
        }
        let last_said = self.turns.iter().rfind(|turn| !matches!(turn, Turn::Preamble(_)));
        let (Some(reply), Some(Turn::Reply(_) | Turn::ToolResult(_))) = (self.reply(), last_said) else {
            return Step::Ask;
        };
        if reply.stop == StopReason::Refusal {
            let words = excerpt(&reply.text(), QUOTED_CHARACTERS);
            let message = format!("the model declined the task{}{words}", if words.is_empty() { "" } else { ": " });
            return Step::Fail(Failure::dead_end(Cause::Refusal, message));
        }
        if let Some(answer) = self.answer(reply, structured) {
            return Step::Answer(answer);
        }
        let tally = &self.tally;
        let fail = |cause, message| Step::Fail(Failure::new(cause, message));
        if structured.is_some() && tally.rejections >= SCHEMA_TRIES {
            let last = &tally.last_rejection;
            fail(Cause::Schema, format!("no answer fitted the schema in {SCHEMA_TRIES} tries. The last {last}"))
        } else if reply.stop == StopReason::ContextFull {
            Step::Compact
        } else if self.answered > 0 {
            self.after_tools(max_turns)
        } else if structured.is_some() {
            Step::Cue(Cue::UseAnswerTool)
        } else if tally.continuations > CONTINUATIONS {
            fail(Cause::MaxTurns, format!("the reply was still unfinished after {CONTINUATIONS} continuations"))
        } else {
            Step::Cue(Cue::Continue)
        }
    }

    fn answer(&self, reply: &Reply, structured: Option<&Structured>) -> Option<Value> {
        let Some(structured) = structured else {
            let ended = self.answered == 0 && !is_cut(reply);
            return ended.then(|| (self.tally.earlier_text.clone() + &reply.text()).into());
        };
        let mut accepted = self.round().filter(|(call, result)| call.name == STRUCTURED_OUTPUT && !result.is_error);
        accepted.find_map(|(call, _)| structured.accept(&call.input).ok())
    }

    fn after_tools(&self, max_turns: Option<u32>) -> Step {
        let Tally { tool_turns, repeats, since_demand, .. } = self.tally;
        let turns_left = max_turns.map(|limit| limit.saturating_sub(tool_turns));
        match (since_demand, repeats, turns_left) {
            _ if !self.round().any(|(call, _)| is_work(call)) => Step::Ask,
            (Some(LAST_CHANCES..), ..) => {
                Step::Fail(Failure::new(Cause::MaxTurns, "the agent went on calling tools after it was told to answer"))
            }
            (Some(_), ..) => Step::Ask,
            (_, _, Some(0)) => Step::Demand(format!("it reached maxTurns ({tool_turns})")),
            (_, REPEATS_TO_STOP.., _) => Step::Demand(format!("it made one call {repeats} times with one result")),
            (_, _, Some(1)) => Step::Cue(Cue::LastTurn),
            (_, REPEATS_TO_WARN, _) => Step::Cue(Cue::Repeating),
            _ => Step::Ask,
        }
    }

    fn reply(&self) -> Option<&Reply> {
        if let Turn::Reply(reply) = &self.turns[self.last_reply?] { Some(reply) } else { None }
    }

    /// The last reply's calls that have results, with those.
    fn round(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        let after = self.last_reply.map_or(&[][..], |reply| &self.turns[reply + 1..]);
        let results =
            after.iter().map_while(|turn| if let Turn::ToolResult(result) = turn { Some(result) } else { None });
        self.reply().into_iter().flat_map(Reply::tool_calls).zip(results)
    }

    fn count_reply(&mut self, reply: &Reply) {
        (self.last_reply, self.answered) = (Some(self.turns.len()), 0);
        let tally = &mut self.tally;
        if reply.tool_calls().next().is_some() {
            tally.earlier_text.clear();
            if reply.tool_calls().any(is_work) {
                tally.tool_turns += 1;
                tally.since_demand = tally.since_demand.map(|replies| replies + 1);
            }
            return;
        }
        // This counts only where there is a schema.
        tally.rejections += 1;
        tally.last_rejection = format!("was plain text: {}", excerpt(&reply.text(), QUOTED_CHARACTERS));
        if is_cut(reply) {
            tally.earlier_text += &reply.text();
            tally.continuations += 1;
        }
    }

    fn count_result(&mut self, result: &ToolResult) {
        let Some(call) = self.pending().next() else { return };
        if let (STRUCTURED_OUTPUT, true, Content::Text(faults)) = (&*call.name, result.is_error, &result.content) {
            let (input, faults) =
                (excerpt(&call.input.to_string(), QUOTED_CHARACTERS), excerpt(faults, QUOTED_CHARACTERS));
            self.tally.rejections += 1;
            self.tally.last_rejection = format!("was {input}. {faults}");
        } else if !result.is_error && matches!(Tool::from_name(&call.name), Some(Tool::Edit | Tool::Write)) {
            let path = call.input["file_path"].as_str().map(str::to_owned);
            self.changed.extend(path);
        }
    }

    fn count_round(&mut self) {
        if self.pending().next().is_some() {
            return;
        }
        let mut hasher = DefaultHasher::new();
        for (call, result) in self.round() {
            let (Content::Text(output) | Content::Image { base64: output, .. }) = &result.content;
            (&call.name, &call.input, output).hash(&mut hasher);
        }
        let (round, tally) = (hasher.finish(), &mut self.tally);
        tally.repeats = if round == tally.last_round { tally.repeats + 1 } else { 1 };
        tally.last_round = round;
    }

    /// A send and notes that the model has yet to act on outlive the summary. A cut reply does not, so it is begun again.
    fn summarise(&mut self, summary: Turn) {
        let mut unread = self.turns.split_off(self.last_reply.unwrap_or(self.turns.len()));
        unread.retain(|turn| match turn {
            Turn::Note(note) => Cue::of(note) != Some(Cue::Continue),
            turn => matches!(turn, Turn::Task(_)),
        });
        self.turns.retain(|turn| matches!(turn, Turn::Task(_)));
        self.turns.push(summary);
        self.turns.extend(unread);
        (self.last_reply, self.answered) = (None, 0);
        self.tally.earlier_text.clear();
    }
}

fn is_cut(reply: &Reply) -> bool {
    matches!(reply.stop, StopReason::OutputLimit | StopReason::ContextFull)
}

fn is_work(call: &ToolCall) -> bool {
    call.name != STRUCTURED_OUTPUT
}
