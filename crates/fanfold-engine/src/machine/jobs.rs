//! A live call's way from the queue, through a slot, to its outcome.

use std::cmp::Reverse;

use fanfold_core::{Activity, CallId, Cause, Cost, Event, Failure, Halt, Outcome, Pause, Plan, Refusal};
use serde_json::Value;

use super::{Alarm, AlarmId, Effect, Engine, Place, Report, Signal, Stage, Start, money::Bid};
use crate::resume::Opening;

/// This many failures of one kind are a mistake in the script or the set-up, which the other calls would repeat.
const FAILURES_BEFORE_PAUSE: u32 = 10;

/// Past this many agents the operator is told, once, what the run is likely to cost.
const LARGE_RUN: usize = 25;

pub(super) struct Running {
    model: String,
    timeout: Timeout,
    /// Why it was told to stop, if it alone was.
    pub intent: Option<Intent>,
}

enum Timeout {
    None,
    Set(AlarmId),
    /// With this many milliseconds left.
    Suspended(u64),
}

pub(super) enum Intent {
    Fail(Failure),
    Hold,
    Restart,
}

impl Engine {
    pub(super) fn enqueue(&mut self, id: CallId) {
        if self.past.state.held.contains(&id) {
            self.held.insert(id);
            return;
        }
        let place = self.place(id);
        let queue = if self.calls[&id].call.step.is_some() { &mut self.step_queue } else { &mut self.queue };
        queue.insert(place);
    }

    pub(super) fn place(&self, id: CallId) -> Place {
        let awaited = &self.calls[&id];
        (Reverse(awaited.depth), awaited.handle, id)
    }

    /// Returns whether the call was in the queue, or waiting for files.
    pub(super) fn dequeue(&mut self, id: CallId) -> bool {
        let place = self.calls.contains_key(&id).then(|| self.place(id));
        place.is_some_and(|place| self.leave_line(place) || self.queue.remove(&place) || self.step_queue.remove(&place))
    }

    pub(super) fn admit(&mut self) {
        // With no limit, a dry run's outcomes arrive in the order asked.
        let slots = if self.settings.dry_run { usize::MAX } else { self.settings.slots() };
        while matches!(self.stage, Stage::Running) && self.slots_taken < slots {
            let Some(id) = self.next_admissible() else { return };
            if self.waits_for_files(id) {
                continue;
            }
            self.dequeue(id);
            if let Some(failure) = self.over_budget(id) {
                self.conclude_call(id, Outcome::Failure(failure));
                continue;
            }
            let plan = self.check_needs(id).and_then(|()| (self.planner)(&self.calls[&id].call));
            self.follow_plan(id, plan);
        }
    }

    pub(super) fn follow_plan(&mut self, id: CallId, plan: Result<Plan, Refusal>) {
        match plan {
            Ok(plan) => self.start(id, plan),
            Err(Refusal::Unsupported(message)) => {
                self.conclude_call(id, Outcome::Failure(Failure::new(Cause::Unsupported, message)));
            }
            Err(Refusal::Blocked(pause)) => self.pause(pause),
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
        self.take_files(id);
        let awaited = self.calls.get_mut(&id).expect("a queued call is awaited");
        let is_agent = awaited.call.step.is_none();
        self.agents += u64::from(is_agent && !std::mem::replace(&mut awaited.counted, true));
        awaited.holds_slot = true;
        let (call, Opening { continues, note }) = (awaited.call.clone(), std::mem::take(&mut awaited.opening));
        let record = self.past.history.record(id);
        let (attempt, conversation) = (record.attempts.saturating_add(1), record.conversation.filter(|_| continues));
        *self.taken(&call) += 1;
        // A command keeps its own time, which leaves out its wait for a core.
        let timeout = call.timeout_ms.filter(|_| is_agent).map_or(Timeout::None, Timeout::Suspended);
        self.running.insert(id, Running { model: plan.model.clone(), timeout, intent: None });
        self.run_timeout(id);
        self.emit(Event::Started { call: id, attempt, model: plan.model.clone(), continues, note: note.clone() });
        if is_agent {
            self.record_lack(id, &call);
        }
        let earlier = self.past.history.record(id).earlier.clone();
        self.effects.push_back(Effect::Start(Start { id, attempt, call, plan, conversation, earlier, note }));
    }

    pub(super) fn reported(&mut self, call: CallId, report: Report) {
        self.alarms.thaw(call);
        match report {
            Report::Reserve { least, most } => self.request_money(Bid { call, least, most, is_allowance: false }),
            Report::Allow { least, most } => self.request_money(Bid { call, least, most, is_allowance: true }),
            Report::Post(posting, lost) => drop(self.emit(Event::Posted { call, posting, lost })),
            Report::Bill(bill) => self.settle_money(call, bill),
            Report::Turn(turn, footprint) => drop(self.emit_with(Event::Recorded { call, footprint }, Some(turn))),
            Report::AwaitDurable => self.once_durable(Effect::Proceed(call, Some(Cost::ZERO))),
            Report::Progress(activity) => {
                if matches!(activity, Activity::AwaitingQuota { .. }) {
                    self.alarms.freeze(call);
                }
                if matches!(activity, Activity::Queued | Activity::Unserved { .. }) {
                    self.suspend_timeout(call)
                } else {
                    self.run_timeout(call)
                }
                self.emit(Event::Progress { call, activity });
            }
            Report::Notice(text) => drop(self.emit(Event::Notice { call: Some(call), text })),
            Report::Saved(branch) => drop(self.emit(Event::Saved { call, branch })),
            Report::Ended(result) => self.attempt_ended(call, result),
        }
    }

    fn attempt_ended(&mut self, id: CallId, result: Result<Value, Halt>) {
        self.suspend_timeout(id);
        let Some(Running { model, intent, .. }) = self.running.remove(&id) else { return };
        self.close_account(id, model);
        match (result, intent) {
            (Ok(value), _) if self.past.history.record(id).step => self.conclude_call(id, Outcome::Value(value)),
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

    fn suspend(&mut self, id: CallId) {
        let seq = self.emit(Event::Suspended { call: id });
        let awaited = self.calls.get_mut(&id).expect("a running call is awaited");
        awaited.opening = Opening::continuing(self.past.history.record(id));
        awaited.suspended_at = seq;
        awaited.holds_slot = false;
        let call = awaited.call.clone();
        *self.taken(&call) -= 1;
        self.release_files(id);
    }

    fn count_failure(&mut self, id: CallId, failure: &Failure) {
        // A call that has failed before is one that the user has chosen to try again.
        let record = self.past.history.record(id);
        if failure.cause == Cause::Stopped || record.failures > 0 || record.step {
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
        if state.grew || self.settings.dry_run {
            return;
        }
        let agents = state.agents().count();
        if agents > LARGE_RUN {
            let projected = state.ledger.billed + state.projected_rest().unwrap_or_default();
            self.emit(Event::Grew { agents, projected });
        }
    }

    /// Waiting for fanfold's own limits is not the call's doing, and must not turn a low ceiling into lost calls.
    pub(super) fn suspend_timeout(&mut self, call: CallId) {
        if let Some(running) = self.running.get_mut(&call)
            && let Timeout::Set(alarm) = running.timeout
        {
            running.timeout = self.alarms.take(alarm).map_or(Timeout::None, Timeout::Suspended);
        }
    }

    pub(super) fn run_timeout(&mut self, call: CallId) {
        if let Some(running) = self.running.get_mut(&call)
            && let Timeout::Suspended(ms) = running.timeout
        {
            running.timeout = Timeout::Set(self.alarms.set(ms, Alarm::Timeout { call }));
        }
    }

    pub(super) fn time_out(&mut self, call: CallId) {
        let ms = self.calls[&call].call.timeout_ms.unwrap_or_default();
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
