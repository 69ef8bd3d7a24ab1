//! The engine's side of the script: taking its requests, and delivering one outcome at a time.

use std::{collections::HashMap, sync::Arc};

use fanfold_core::{Action, Asked, Call, CallId, Digest, Ending, Event, ScriptError, Seq, TimerKey, excerpt};
use fanfold_script::{Handle, Input, Request, Step};

use super::{Alarm, Awaited, Effect, Engine};
use crate::resume::{Tries, Verdict, judge, judge_new};

const EXCERPT_CHARACTERS: usize = 60;

/// A dry run skips the waits, so a script that only polls would spin for ever.
const MOST_IDLE_FIRINGS: u32 = 10_000;

/// Enough that the round trip to the script's process no longer counts.
const MOST_AT_ONCE: usize = 64;

pub(super) enum Delivery {
    Outcome(CallId),
    Timer,
}

/// What led to a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    /// The event that was delivered.
    seq: Seq,
    /// The latest result on the way here. A timer passes on that of the step which set it.
    call: Option<CallId>,
    depth: u32,
}

impl Engine {
    pub(super) fn stepped(&mut self, step: Step) {
        let Some(mut origin) = self.stepping.take().filter(|_| self.script_listens()) else { return };
        self.reach = if step.is_empty() { MOST_AT_ONCE.min(2 * step.preceded_by + 1) } else { 0 };
        let Step { requests, end, preceded_by } = step;
        // Whatever has joined the line since was recorded later, so those that the script took are still at its head.
        for _ in 0..preceded_by {
            if let Some((_, (Delivery::Outcome(id), its_origin))) = self.deliveries.pop_first() {
                self.settle(id);
                origin = its_origin;
            }
        }
        let mut claimed = self.claim(&requests).into_iter();
        let (mut timers, mut live) = (Vec::new(), Vec::new());
        for request in requests {
            match request {
                Request::Agent { handle, call } => {
                    let (key, record) = claimed.next().expect("one claim for each call");
                    live.extend(self.ask(handle, Arc::from(call), key, record, origin));
                }
                Request::Timer { handle, ms } => {
                    self.timers.insert(handle, None);
                    timers.push((handle, ms));
                }
                Request::ClearTimer { handle } => {
                    if let Some(Some(alarm)) = self.timers.remove(&handle) {
                        self.alarms.take(alarm);
                    }
                }
                Request::Phase { title } => drop(self.emit(Event::Phase { title })),
                Request::Log { text } => drop(self.emit(Event::Log { text })),
                Request::Warning { text } => drop(self.emit(Event::Notice { call: None, text })),
                Request::Swallowed { error, call: None } => drop(self.emit(Event::Swallowed { error })),
                // The failed call is already on record, and must not count as a second loss.
                Request::Swallowed { error, call: Some(_) } => {
                    self.emit(Event::Log { text: format!("a failed call became null: {error}") });
                }
                Request::Workflow { .. } => unreachable!("child workflows are loaded within the step"),
            }
        }
        self.set_timers(timers, live, origin);
        if let Some(end) = end {
            self.end(end.map_or_else(Ending::Failed, |value| self.returned(value)));
        }
    }

    fn claim(&mut self, requests: &[Request]) -> Vec<(Digest, Option<CallId>)> {
        let calls: Vec<_> = requests
            .iter()
            .filter_map(|request| match request {
                Request::Agent { call, .. } => Some((call.key_after(self.send_before(call)), call.label.as_deref())),
                _ => None,
            })
            .collect();
        let records = self.claims.claim(&calls, &self.past.history);
        calls.iter().map(|(key, _)| *key).zip(records).collect()
    }

    fn send_before(&self, call: &Call) -> Option<CallId> {
        self.sends.get(&Handle(call.session?.after?)).copied()
    }

    /// Gives the call's id, unless the journal answers it.
    fn ask(
        &mut self,
        handle: Handle,
        call: Arc<Call>,
        key: Digest,
        record: Option<CallId>,
        origin: Origin,
    ) -> Option<CallId> {
        let history = &self.past.history;
        let id = record.unwrap_or_else(|| history.next_id());
        let Verdict { reason, opening } = match record {
            Some(id) => judge(history.record(id), history, &self.writes),
            None => judge_new(call.label.as_deref().and_then(|label| self.claims.namesake(label)), history),
        };
        let (replays, step) = (reason.replays(), call.step.is_some());
        let question = if let Some(Action::Ask(question)) = call.step.as_deref() { Some(question) } else { None };
        let needs_person = question.is_some() && !self.settings.dry_run;
        self.sends.extend(call.session.map(|_| (handle, id)));
        self.emit(Event::Asked(Asked {
            call: id,
            key,
            label: call.label.clone(),
            phase: call.phase.clone(),
            excerpt: if call.label.is_none() { excerpt(&call.prompt, EXCERPT_CHARACTERS) } else { String::new() },
            after: origin.call,
            step,
            question: question.cloned().map(Box::new),
            follows: self.send_before(&call),
            reason,
        }));
        let retried = self.note_retry(id, &call);
        let depth = origin.depth + 1;
        let suspended_at = Seq::default();
        let awaited =
            Awaited { call, handle, depth, opening, retried, counted: false, holds_slot: false, suspended_at };
        self.calls.insert(id, awaited);
        if !step {
            (self.idle_firings, self.questions.idle_ms) = (0, 0);
        }
        if replays {
            self.agents += u64::from(!step);
            self.offer(id);
        } else if needs_person {
            self.questions.open.insert(id);
        } else {
            self.enqueue(id);
        }
        (!replays).then_some(id)
    }

    fn note_retry(&mut self, by: CallId, call: &Call) -> Tries {
        let retried = self.retries.claim(call);
        for &(call, _) in &retried {
            let history = &self.past.history;
            // A replay passes through the failed retries again, which must not hide the one that worked.
            if history.record(call).retried_by.is_none_or(|known| history.record(known).failure().is_some()) {
                self.emit(Event::Retried { call, by });
            }
        }
        retried
    }

    fn set_timers(&mut self, timers: Vec<(Handle, u64)>, mut live: Vec<CallId>, origin: Origin) {
        let beside_live_call = !live.is_empty();
        live.retain(|call| self.questions.open.contains(call));
        let mut equals = HashMap::new();
        for (handle, ms) in timers {
            let nth = *equals.entry(ms).and_modify(|nth| *nth += 1).or_insert(0);
            let key = TimerKey { after: origin.seq, ms, nth };
            let Some(alarm) = self.timers.get_mut(&handle) else { continue };
            // A timer set beside a live call may be its deadline, which must not have passed before the call starts.
            match self.past.history.fired.get(&key).filter(|_| !beside_live_call) {
                Some(&seq) => drop(self.deliveries.insert((seq, handle), (Delivery::Timer, Origin { seq, ..origin }))),
                None if !live.is_empty() => self.questions.hold(&live, ms, Alarm::Timer { handle, key, origin }),
                None => *alarm = Some(self.alarms.set(ms, Alarm::Timer { handle, key, origin })),
            }
        }
    }

    pub(super) fn fire(&mut self, handle: Handle, timer: TimerKey, origin: Origin) {
        let seq = self.emit(Event::TimerFired { timer });
        self.deliveries.insert((seq, handle), (Delivery::Timer, Origin { seq, ..origin }));
    }

    /// A dry run's clock moves only when nothing else can happen.
    pub(super) fn skip_to_next_timer(&mut self) -> Option<Ending> {
        self.idle_firings += 1;
        if self.idle_firings > MOST_IDLE_FIRINGS {
            let message = format!("the script waited on {MOST_IDLE_FIRINGS} timers in a row and asked for no agent");
            return Some(Ending::Failed(ScriptError::new(message).with_hint("give its polling loop an end")));
        }
        self.alarms.pass(self.alarms.until_next()?);
        let alarm = self.alarms.pop_due()?;
        self.ring(alarm);
        None
    }

    /// Lines up a call's recorded outcome for the script.
    pub(super) fn offer(&mut self, id: CallId) {
        let Awaited { handle, depth, .. } = self.calls[&id];
        let &(seq, _) = self.past.history.record(id).outcome.as_ref().expect("only ended calls are offered");
        self.deliveries.insert((seq, handle), (Delivery::Outcome(id), Origin { seq, call: Some(id), depth }));
    }

    pub(super) fn deliver(&mut self) {
        while self.stepping.is_none() && self.script_listens() {
            let Some(first) = self.deliveries.first_entry().filter(|first| first.key().0 <= self.durable) else {
                return;
            };
            let ((_, handle), (delivery, origin)) = first.remove_entry();
            let input = match delivery {
                Delivery::Outcome(id) => {
                    let input = self.outcomes_from(id);
                    self.settle(id);
                    input
                }
                Delivery::Timer if self.timers.remove(&handle).is_some() => Input::Fire { handle },
                Delivery::Timer => continue,
            };
            self.stepping = Some(origin);
            self.effects.push_back(Effect::Script(input));
        }
    }

    /// This outcome, and those that are next in line, which the script takes only if it has nothing to ask in between.
    fn outcomes_from(&self, first: CallId) -> Input {
        let behind = self.deliveries.iter().take(self.reach).map_while(|(&(seq, _), (delivery, _))| match delivery {
            Delivery::Outcome(id) if seq <= self.durable => Some(*id),
            _ => None,
        });
        let mut spent = self.delivered_tokens;
        let inputs = std::iter::once(first).chain(behind).map(|id| {
            let record = self.past.history.record(id);
            let (_, outcome) = record.outcome.clone().expect("only ended calls are offered");
            spent += record.output_tokens;
            Input::Settle { handle: self.calls[&id].handle, outcome, spent }
        });
        Input::Several(inputs.collect())
    }

    fn settle(&mut self, id: CallId) {
        let awaited = self.calls.remove(&id).expect("an offered call is awaited");
        *self.taken(&awaited.call) -= usize::from(awaited.holds_slot);
        self.release_files(id);
        let record = self.past.history.record(id);
        let (_, outcome) = record.outcome.as_ref().expect("only ended calls are offered");
        self.delivered_tokens += record.output_tokens;
        self.writes.deliver(id, record);
        self.retries.delivered(id, awaited.call, outcome, awaited.retried);
    }
}
