//! A live call's way from the queue, through a slot, to its outcome.

use std::cmp::Reverse;

use fanfold_core::{Activity, CallId, Cause, Cost, Event, Failure, Halt, Outcome, Pause, Plan, Refusal};
use serde_json::Value;

use super::{Alarm, AlarmId, Effect, Engine, Report, Signal, Stage, Start};
use crate::resume::Opening;

/// This many failures of one kind are a mistake in the script or the set-up, which the other calls would repeat.
const FAILURES_BEFORE_PAUSE: u32 = 10;

/// Past this many agents the operator is told, once, what the run is likely to cost.
const LARGE_RUN: usize = 25;

pub(super) struct Running {
    model: String,
    timeout: Option<AlarmId>,
    /// Why it was told to stop, if it alone was.
    pub intent: Option<Intent>,
}

pub(super) enum Intent {
    Fail(Failure),
    Hold,
    Restart,
}

impl Engine {
    pub(super) fn enqueue(&mut self, id: CallId) {
        let awaited = &self.calls[&id];
        self.queue.insert((Reverse(awaited.depth), awaited.handle, id));
    }

    /// Returns whether the call was in the queue.
    pub(super) fn dequeue(&mut self, id: CallId) -> bool {
        self.calls.get(&id).is_some_and(|awaited| self.queue.remove(&(Reverse(awaited.depth), awaited.handle, id)))
    }

    pub(super) fn admit(&mut self) {
        // With no limit, a dry run's outcomes arrive in the order asked.
        let slots = if self.settings.dry_run { usize::MAX } else { self.settings.slots() };
        while matches!(self.stage, Stage::Running) && self.slots_taken < slots {
            let Some(id) = self.next_admissible() else { return };
            self.dequeue(id);
            if let Some(failure) = self.over_budget(id) {
                self.conclude_call(id, Outcome::Failure(failure));
                continue;
            }
            match self.check_needs(id).and_then(|()| (self.planner)(&self.calls[&id].call)) {
                Ok(plan) => self.start(id, plan),
                Err(Refusal::Unsupported(message)) => {
                    self.conclude_call(id, Outcome::Failure(Failure::new(Cause::Unsupported, message)));
                }
                Err(Refusal::Blocked(pause)) => self.pause(pause),
            }
        }
    }

    fn next_admissible(&self) -> Option<CallId> {
        let &(.., id) = self.queue.first()?;
        let awaited = &self.calls[&id];
        (awaited.suspended_at <= self.durable && (awaited.counted || self.agents < self.max_agents)).then_some(id)
    }

    fn over_budget(&self, id: CallId) -> Option<Failure> {
        let budget = self.settings.budget.filter(|budget| self.delivered_tokens >= *budget)?;
        let record = self.past.history.record(id);
        let under_way = record.attempts > 0 && record.outcome.is_none();
        let message = format!("the budget of {budget} output tokens is spent; resume with a higher --budget");
        (!under_way).then(|| Failure::new(Cause::Budget, message))
    }

    fn start(&mut self, id: CallId, plan: Plan) {
        let awaited = self.calls.get_mut(&id).expect("a queued call is awaited");
        self.agents += u64::from(!std::mem::replace(&mut awaited.counted, true));
        self.slots_taken += 1;
        awaited.holds_slot = true;
        let (call, Opening { continues, note }) = (awaited.call.clone(), std::mem::take(&mut awaited.opening));
        let record = self.past.history.record(id);
        let (attempt, conversation) = (record.attempts + 1, record.conversation.filter(|_| continues));
        let timeout = call.timeout_ms.map(|ms| self.alarms.set(ms, Alarm::Timeout { call: id, ms }));
        self.running.insert(id, Running { model: plan.model.clone(), timeout, intent: None });
        self.emit(Event::Started { call: id, attempt, model: plan.model.clone(), continues, note: note.clone() });
        self.record_lack(id, &call);
        self.effects.push_back(Effect::Start(Start { id, attempt, call, plan, conversation, note }));
    }

    pub(super) fn reported(&mut self, call: CallId, report: Report) {
        self.alarms.thaw(call);
        match report {
            Report::Reserve { least, most } => self.request_money(call, least, most),
            Report::Bill(bill) => self.settle_money(call, bill),
            Report::Turn(turn, footprint) => drop(self.emit_with(Event::Recorded { call, footprint }, Some(turn))),
            Report::AwaitDurable => self.once_durable(Effect::Proceed(call, Some(Cost::ZERO))),
            Report::Progress(activity) => {
                if matches!(activity, Activity::AwaitingQuota { .. }) {
                    self.alarms.freeze(call);
                }
                self.emit(Event::Progress { call, activity });
            }
            Report::Notice(text) => drop(self.emit(Event::Notice { call: Some(call), text })),
            Report::Ended(result) => self.attempt_ended(call, result),
        }
    }

    fn attempt_ended(&mut self, id: CallId, result: Result<Value, Halt>) {
        let Some(Running { model, timeout, intent }) = self.running.remove(&id) else { return };
        timeout.into_iter().for_each(|alarm| self.alarms.clear(alarm));
        self.close_account(id, model);
        match (result, intent) {
            // A result that was paid for is kept, however late it comes.
            (Ok(value), _) => {
                self.failure_streak = None;
                self.conclude_call(id, Outcome::Value(value));
                self.announce_size();
            }
            // The script no longer wants it, so it is no loss.
            (Err(_), _) if !self.script_listens() => self.suspend(id),
            (Err(_), Some(Intent::Fail(failure))) | (Err(Halt::Failed(failure)), _) => {
                self.count_failure(id, &failure);
                self.conclude_call(id, Outcome::Failure(failure));
            }
            (Err(Halt::Blocked(pause)), _) => {
                self.suspend(id);
                self.pause(pause);
            }
            (Err(Halt::Stopped), Some(Intent::Hold)) => {
                self.suspend(id);
                self.held.insert(id);
            }
            (Err(Halt::Stopped), _) => {
                self.suspend(id);
                self.enqueue(id);
            }
        }
    }

    pub(super) fn conclude_call(&mut self, call: CallId, outcome: Outcome) {
        self.emit(Event::Ended { call, outcome });
        self.offer(call);
    }

    fn suspend(&mut self, call: CallId) {
        let seq = self.emit(Event::Suspended { call });
        let awaited = self.calls.get_mut(&call).expect("a running call is awaited");
        awaited.opening = Opening::continuing(self.past.history.record(call));
        awaited.suspended_at = seq;
        awaited.holds_slot = false;
        self.slots_taken -= 1;
    }

    fn count_failure(&mut self, id: CallId, failure: &Failure) {
        // A call that has failed before is one that the user has chosen to try again.
        if failure.cause == Cause::Stopped || self.past.history.record(id).failures > 0 {
            return;
        }
        let count = self.failure_streak.filter(|(cause, _)| *cause == failure.cause).map_or(1, |(_, count)| count + 1);
        self.failure_streak = Some((failure.cause, count));
        if count >= FAILURES_BEFORE_PAUSE {
            self.pause(Pause::RepeatedFailure { count, last: failure.clone() });
        }
    }

    fn announce_size(&mut self) {
        let state = &self.past.state;
        let agents = state.calls().len();
        if agents > LARGE_RUN && !state.grew && !self.settings.dry_run {
            let projected = state.ledger.billed + state.projected_rest().unwrap_or_default();
            self.emit(Event::Grew { agents, projected });
        }
    }

    pub(super) fn time_out(&mut self, call: CallId, ms: u64) {
        let failure = Failure::new(Cause::Timeout, format!("it was still running after its timeoutMs of {ms}"));
        self.halt(call, Intent::Fail(failure));
    }

    /// Tells one running job to stop. Returns whether it was running.
    pub(super) fn halt(&mut self, call: CallId, intent: Intent) -> bool {
        let Some(running) = self.running.get_mut(&call) else { return false };
        let signal = if matches!(intent, Intent::Hold) { Signal::Pause } else { Signal::Cancel };
        running.intent = Some(intent);
        self.effects.push_back(Effect::Signal(call, signal));
        self.withdraw_request(call);
        true
    }

    pub(super) fn signal_all(&mut self, signal: Signal) {
        self.effects.extend(self.running.keys().map(|call| Effect::Signal(*call, signal)));
    }
}
