//! The loop.

use std::sync::Arc;

use fanfold_core::{Footprint, Halt, Host, Job, Turn};
use fanfold_models::{Request, Unanswered};
use fanfold_tools::{Leftovers, NO_LAYERS, Tool};
use serde_json::Value;

use super::{
    Builtin, SEARCH_REMEDY,
    conversation::{Conversation, Step},
    kit::Kit,
    words::{self, Cue},
};
use crate::dispatch::Dispatch;

/// One attempt at one call.
pub struct Agent<'a> {
    pub backend: &'a Builtin,
    pub host: &'a dyn Host,
    pub kit: Arc<Kit>,
    pub client: Dispatch<'a>,
    pub conversation: Conversation,
    pub leftovers: Leftovers,
    max_turns: Option<u32>,
}

impl<'a> Agent<'a> {
    /// Records all that opens the attempt at once, so that it is stored together.
    pub async fn begin(
        backend: &'a Builtin,
        job: Job,
        kit: Arc<Kit>,
        client: Dispatch<'a>,
        host: &'a dyn Host,
    ) -> Self {
        let needs_layers = kit.allowance.guards.claim.is_some()
            && !kit.allowance.access.read_only
            && kit.allowance.tools.contains(&Tool::Bash);
        let lacks_layers = needs_layers && !Box::pin(kit.toolbox.has_layers()).await;
        let Job { call, earlier, turns, note, .. } = job;
        let definition = call.definition.as_deref();
        let max_turns = call.max_turns.or_else(|| definition?.max_turns);
        let mut conversation = Conversation::default();
        let fresh = !turns.iter().any(|turn| matches!(turn, Turn::Task(_)));
        earlier.into_iter().chain(turns).for_each(|turn| conversation.push(turn));
        let mut agent = Self { backend, host, kit, client, conversation, leftovers: Leftovers::default(), max_turns };

        if fresh {
            agent.renew_preamble();
            agent.record(Turn::Task(call.prompt.clone()));
            if let Some(claim) = &agent.kit.allowance.guards.claim {
                agent.record(Turn::Note(words::claim(claim, lacks_layers)));
            }
            if lacks_layers {
                host.notice(NO_LAYERS.into());
            }
            if let (Some(definition), missing @ [_, ..]) = (definition, &agent.kit.allowance.missing[..]) {
                host.notice(format!(
                    "`{}` ran without tools that do not exist here: {}",
                    definition.name,
                    missing.join(", ")
                ));
            }
            if backend.setup.toolbox.policy.allow_web && agent.kit.off.contains(&Tool::WebSearch) {
                host.notice(format!("it had no way to search the web; {SEARCH_REMEDY}"));
            }
        }
        agent.settle_doubt();
        let retry = matches!(agent.next(), Step::Fail(_)).then(|| words::TRY_AGAIN.to_owned());
        for note in note.into_iter().chain(retry) {
            agent.record(Turn::Note(note));
        }
        agent
    }

    pub async fn work(&mut self) -> Result<Value, Halt> {
        loop {
            match self.next() {
                Step::Ask => self.ask().await?,
                // Boxed, so that an agent that needs neither does not carry their state.
                Step::RunTools => Box::pin(self.run_tools()).await?,
                Step::Compact => Box::pin(self.compact("the reply filled the context")).await?,
                Step::Cue(cue) => self.cue(cue),
                Step::Demand(reason) => {
                    self.host.notice(format!("the agent was told to answer before it had finished: {reason}"));
                    self.cue(Cue::AnswerNow);
                }
                Step::Answer(value) => return Ok(value),
                Step::Fail(failure) => return Err(failure.into()),
            }
        }
    }

    pub fn record(&mut self, turn: Turn) {
        self.record_touching(turn, Footprint::default());
    }

    pub fn record_touching(&mut self, turn: Turn, footprint: Footprint) {
        self.host.record(turn.clone(), footprint);
        self.conversation.push(turn);
    }

    pub fn cue(&mut self, cue: Cue) {
        self.record(Turn::Note(cue.words().to_owned()));
    }

    fn next(&self) -> Step {
        self.conversation.next(self.kit.structured.as_ref(), self.max_turns)
    }

    async fn ask(&mut self) -> Result<(), Halt> {
        self.renew_preamble();
        let request = request(&self.conversation, &self.kit);
        if self.is_nearly_full(request) {
            return Box::pin(self.compact("the context is nearly full")).await;
        }
        match self.client.ask(request, self.host).await {
            Ok(reply) => self.record(Turn::Reply(reply)),
            Err(Unanswered::ContextFull(reason)) => Box::pin(self.compact(&reason)).await?,
            Err(Unanswered::Halt(halt)) => return Err(halt),
        }
        Ok(())
    }

    /// The project's instructions, or fanfold itself, may have changed since the conversation began.
    fn renew_preamble(&mut self) {
        if self.conversation.preamble() != Some(&self.kit.preamble) {
            self.record(Turn::Preamble(self.kit.preamble.clone()));
        }
    }
}

/// It takes the recorded preamble, since an equal one can differ in the order of its keys, which a provider notices.
pub fn request<'a>(conversation: &'a Conversation, kit: &'a Kit) -> Request<'a> {
    Request { preamble: conversation.preamble().unwrap_or(&kit.preamble), turns: conversation.turns() }
}
