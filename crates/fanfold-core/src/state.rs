//! A run as its events tell it. Live and finished runs go through the same fold.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Activity, Asked, Bill, Branch, CallId, Cost, Denial, Ending, Event, Failure, Launch, Outcome, Posting, Reason,
    ScriptError, Stamped, Usage, WorkspaceState,
};

/// Money and tokens cover the whole run. Everything that the script does again on resume covers the latest leg.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    pub launch: Option<Launch>,
    pub legs: u32,
    pub first_at: u64,
    pub launched_at: u64,
    pub last_at: u64,
    pub ending: Option<Ending>,
    /// As the leg left it.
    pub final_workspace: Option<WorkspaceState>,
    pub phases: Vec<String>,
    pub logs: Vec<String>,
    pub notices: Vec<String>,
    pub swallowed: Vec<ScriptError>,
    pub ledger: Ledger,
    /// Of every leg, by name.
    pub branches: BTreeMap<String, Branch>,
    /// The operator has been told, in any leg, that the run is large.
    pub grew: bool,
    /// The calls that the user has paused.
    pub held: BTreeSet<CallId>,
    /// The user has asked the leg to pause or stop.
    pub halted: bool,
    /// Work on other machines, which outlives a leg.
    pub postings: BTreeMap<CallId, Posting>,
    /// Every call of every leg.
    calls: BTreeMap<CallId, CallState>,
    /// The latest leg's calls, in the order asked.
    asked: Vec<CallId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub usage: Usage,
    pub billed: Cost,
    /// The most that requests lost in flight can have cost, beyond what was seen of them.
    pub lost: Cost,
    /// Set aside for requests in flight.
    pub reserved: Cost,
    /// Set aside for postings.
    pub allowed: Cost,
    /// Some of `billed` is for a model with no known price.
    pub estimated: bool,
    /// The part of `billed` that a subscription covers.
    pub notional: Cost,
    /// By the model that served.
    pub by_model: BTreeMap<String, (Usage, Cost)>,
}

impl Ledger {
    /// What counts against the ceiling for good.
    pub fn spent(&self) -> Cost {
        self.billed + self.lost
    }
}

#[derive(Clone, Debug)]
pub struct CallState {
    pub asked: Asked,
    pub status: CallStatus,
    pub model: Option<String>,
    pub attempts: u32,
    pub usage: Usage,
    pub cost: Cost,
    pub denials: Vec<Denial>,
    pub notices: Vec<String>,
    /// Another call's `files` have kept it from starting.
    pub blocked: bool,
    pub started_at: Option<u64>,
    /// When it last did anything.
    pub active_at: u64,
    reservation: Cost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallStatus {
    Queued,
    Running(Activity),
    Suspended,
    Succeeded,
    Failed { failure: Failure, recovered_by: Option<CallId> },
}

impl CallState {
    pub fn id(&self) -> CallId {
        self.asked.call
    }

    pub fn title(&self) -> &str {
        self.asked.title()
    }

    pub fn replayed(&self) -> bool {
        self.asked.reason.replays()
    }

    pub fn finished(&self) -> bool {
        matches!(self.status, CallStatus::Succeeded | CallStatus::Failed { .. })
    }

    /// A request is under way, which may be that of a compaction.
    fn think(&mut self) {
        if self.status != CallStatus::Running(Activity::Compacting) {
            self.status = CallStatus::Running(Activity::Thinking);
        }
    }
}

impl RunState {
    /// The latest leg's calls, in the order asked.
    pub fn calls(&self) -> impl ExactSizeIterator<Item = &CallState> + Clone {
        self.asked.iter().map(|id| &self.calls[id])
    }

    /// Those of them that are not steps.
    pub fn agents(&self) -> impl Iterator<Item = &CallState> + Clone {
        self.calls().filter(|call| !call.asked.step)
    }

    /// Every call of every leg, by id.
    pub fn all_calls(&self) -> impl Iterator<Item = &CallState> + Clone {
        self.calls.values()
    }

    pub fn call(&self, id: CallId) -> Option<&CallState> {
        self.calls.get(&id)
    }

    /// What the calls asked for so far have yet to cost, going by those that succeeded. `None` until one has.
    pub fn projected_rest(&self) -> Option<Cost> {
        let succeeded = self.agents().filter(|call| call.status == CallStatus::Succeeded);
        let total: Cost = succeeded.clone().map(|call| call.cost).sum();
        let mean = Cost::from_nanos(total.nanos().checked_div(succeeded.count() as u64)?);
        Some(self.agents().filter(|call| !call.finished()).map(|call| mean - call.cost).sum())
    }

    pub fn apply(&mut self, Stamped { at, event, .. }: &Stamped) {
        // An answer that comes days after a pause is no part of the leg's time.
        if self.ending.is_none() || matches!(event, Event::Launched(_)) {
            self.last_at = *at;
        }
        self.account_for_postings(event);
        match event {
            Event::Launched(launch) => self.begin_leg(launch),
            Event::Posted { .. } | Event::Allowed { .. } => {}
            Event::Phase { title } => self.note_phase(title),
            Event::Log { text } => self.logs.push(text.clone()),
            Event::Notice { call: None, text } => self.notices.push(text.clone()),
            Event::Notice { call: Some(id), text } => self.update(*id, |call| call.notices.push(text.clone())),
            Event::Swallowed { error } => {
                self.logs.push(format!("an exception became null: {error}"));
                self.swallowed.push(error.clone());
            }
            Event::Asked(asked) => self.ask(asked),
            Event::Started { call, attempt, model, continues, .. } => self.update(*call, |call| {
                call.status = CallStatus::Running(Activity::Thinking);
                call.attempts = *attempt;
                call.blocked = false;
                call.model = (!call.asked.step).then(|| model.clone());
                call.started_at = Some(*at);
                if !continues {
                    call.notices.clear();
                }
            }),
            Event::Denied { call, denial } => self.update(*call, |call| {
                call.denials.retain(|earlier| earlier != denial);
                call.denials.push(denial.clone());
            }),
            Event::Reserved { call, cost } => {
                self.ledger.reserved += *cost;
                self.update(*call, |call| {
                    call.reservation = *cost;
                    call.think();
                });
            }
            Event::Billed { call, bill } => self.bill(*call, bill),
            Event::Recorded { call, footprint } => {
                self.update(*call, |call| call.denials.extend(footprint.denials.iter().cloned()));
            }
            Event::Saved { branch, .. } => {
                let known = self.branches.get(&branch.name).filter(|known| known.commit == branch.commit);
                let merged = branch.merged || known.is_some_and(|known| known.merged);
                self.branches.insert(branch.name.clone(), Branch { merged, ..branch.clone() });
            }
            Event::Progress { call, activity: Activity::Streaming } => self.update(*call, CallState::think),
            Event::Progress { call, activity } => {
                self.update(*call, |call| call.status = CallStatus::Running(activity.clone()));
            }
            Event::Ended { call, outcome } => self.update(*call, |call| {
                call.status = match outcome {
                    Outcome::Value(_) => CallStatus::Succeeded,
                    Outcome::Failure(failure) => CallStatus::Failed { failure: failure.clone(), recovered_by: None },
                };
            }),
            Event::Blocked { call } => self.update(*call, |call| call.blocked = true),
            Event::Suspended { call } => self.update(*call, |call| call.status = CallStatus::Suspended),
            Event::Recovered { call, by } => {
                if let Some(CallState { status: CallStatus::Failed { recovered_by, .. }, .. }) =
                    self.calls.get_mut(call)
                {
                    *recovered_by = Some(*by);
                }
            }
            Event::Held { call: Some(call) } => drop(self.held.insert(*call)),
            Event::Held { call: None } => self.halted = true,
            Event::Released { call } => drop(self.held.remove(call)),
            Event::Grew { .. } => self.grew = true,
            Event::Finished { ending, workspace, .. } => {
                self.ending = Some(ending.clone());
                self.final_workspace = Some(workspace.clone());
            }
            Event::Loaded { .. } | Event::TimerFired { .. } | Event::Retried { .. } => {}
        }
    }

    /// Accounts for a leg whose process is gone: what it had in flight is lost.
    pub fn abandon_leg(&mut self) {
        self.ledger.lost += std::mem::take(&mut self.ledger.reserved);
        for call in self.calls.values_mut() {
            call.reservation = Cost::ZERO;
            if matches!(call.status, CallStatus::Running(_)) {
                call.status = CallStatus::Suspended;
            }
        }
    }

    fn begin_leg(&mut self, launch: &Launch) {
        self.abandon_leg();
        *self = Self {
            launch: Some(launch.clone()),
            legs: self.legs + 1,
            first_at: if self.legs == 0 { self.last_at } else { self.first_at },
            launched_at: self.last_at,
            last_at: self.last_at,
            phases: launch.phases.clone(),
            ledger: std::mem::take(&mut self.ledger),
            grew: self.grew,
            held: launch.held.iter().copied().collect(),
            postings: std::mem::take(&mut self.postings),
            branches: std::mem::take(&mut self.branches),
            calls: std::mem::take(&mut self.calls),
            ..Self::default()
        };
    }

    /// A posting that nothing will collect any more may have spent all of its allowance.
    fn account_for_postings(&mut self, event: &Event) {
        let Self { postings, ledger, .. } = self;
        let forsaken = match event {
            Event::Posted { call, posting, lost } => {
                let before = postings.remove(call).unwrap_or_default();
                postings.extend(posting.clone().map(|posting| (*call, posting)));
                let allowance = posting.as_ref().map_or(Cost::ZERO, |posting| posting.allowance);
                ledger.allowed = ledger.allowed + allowance - before.allowance;
                return ledger.lost += *lost;
            }
            Event::Allowed { call, cost } => {
                postings.entry(*call).or_default().allowance += *cost;
                return ledger.allowed += *cost;
            }
            Event::Ended { call, .. } => postings.remove(call).unwrap_or_default().allowance,
            Event::Launched(launch) if launch.settings.nats.is_some() => return,
            Event::Launched(_) | Event::Finished { ending: Ending::Returned(_), .. } => {
                postings.clear();
                ledger.allowed
            }
            _ => return,
        };
        ledger.allowed = ledger.allowed - forsaken;
        ledger.lost += forsaken;
    }

    fn note_phase(&mut self, title: &str) {
        // The latest phase is the likeliest, and a script may make thousands.
        if !self.phases.iter().rev().any(|known| known == title) {
            self.phases.push(title.to_owned());
        }
    }

    fn ask(&mut self, asked: &Asked) {
        if let Some(phase) = &asked.phase {
            self.note_phase(phase);
        }
        self.asked.push(asked.call);
        let call = self.calls.entry(asked.call).or_insert_with(|| CallState {
            asked: asked.clone(),
            status: CallStatus::Queued,
            model: None,
            attempts: 0,
            usage: Usage::default(),
            cost: Cost::ZERO,
            denials: Vec::new(),
            notices: Vec::new(),
            blocked: false,
            started_at: None,
            active_at: self.last_at,
            reservation: Cost::ZERO,
        });
        call.asked.clone_from(asked);
        call.blocked = false;
        match (&asked.reason, &mut call.status) {
            (Reason::Reused | Reason::Kept { .. }, CallStatus::Failed { recovered_by, .. }) => *recovered_by = None,
            // A call that was found stale and never restarted still has its result.
            (Reason::Reused | Reason::Kept { .. }, status) => *status = CallStatus::Succeeded,
            (Reason::Stale { .. } | Reason::Redo, status) => {
                *status = CallStatus::Queued;
                call.denials.clear();
            }
            (_, status) => *status = CallStatus::Queued,
        }
    }

    fn bill(&mut self, id: CallId, bill: &Bill) {
        let mut reservation = Cost::ZERO;
        self.update(id, |call| {
            reservation = std::mem::take(&mut call.reservation);
            call.usage += bill.usage;
            call.cost += bill.cost;
            if bill.usage.output_tokens > 0 {
                call.model = Some(bill.model.clone());
            }
        });
        let ledger = &mut self.ledger;
        ledger.reserved = ledger.reserved - reservation;
        ledger.usage += bill.usage;
        ledger.billed += bill.cost;
        ledger.estimated |= bill.estimated;
        if bill.notional {
            ledger.notional += bill.cost;
        }
        if bill.usage != Usage::default() || bill.cost > Cost::ZERO {
            let (usage, cost) = ledger.by_model.entry(bill.model.clone()).or_default();
            *usage += bill.usage;
            *cost += bill.cost;
        }
        if bill.lost {
            ledger.lost += reservation - bill.cost;
        }
    }

    fn update(&mut self, id: CallId, change: impl FnOnce(&mut CallState)) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.active_at = self.last_at;
            change(call);
        }
    }
}
