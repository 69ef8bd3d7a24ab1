//! The account of a run that `--json` prints.

use std::{collections::HashMap, fmt, hash::Hash};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Branch, CallId, CallState, CallStatus, Cause, Cost, Denial, Ending, Question, RunState, Usage, is_default,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Completed,
    Degraded,
    Failed,
    Paused,
    Interrupted,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentCounts {
    pub total: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub unfinished: usize,
    /// Answered from the journal. These are counted among the succeeded or failed too.
    pub replayed: usize,
}

impl AgentCounts {
    pub fn add(&mut self, call: &CallState) {
        self.total += 1;
        self.replayed += usize::from(call.replayed());
        match call.status {
            CallStatus::Succeeded => self.succeeded += 1,
            CallStatus::Failed { .. } => self.failed += 1,
            CallStatus::Queued | CallStatus::Running(_) | CallStatus::Suspended => self.unfinished += 1,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub run_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    pub result: Value,
    pub error: Option<String>,
    pub logs: Vec<String>,
    pub agents: AgentCounts,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: AgentCounts,
    /// Those that have no answer yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<ReportedQuestion>,
    /// Those that hold the work done in worktrees.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Branch>,
    pub failures: Vec<ReportedFailure>,
    pub denials: Vec<ReportedDenial>,
    pub notices: Vec<ReportedNotice>,
    pub usage: ReportedUsage,
    pub by_model: Vec<Share>,
    pub by_phase: Vec<Share>,
}

/// What one model or phase took of the run's usage.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    /// `None` for the calls that are in no phase.
    pub name: Option<String>,
    #[serde(flatten)]
    pub tokens: Usage,
    pub cost_usd: Cost,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedFailure {
    /// `None` for an exception that a combinator turned into `null`.
    pub call: Option<CallId>,
    pub label: Option<String>,
    pub cause: Cause,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub recovered_by: Option<CallId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReportedDenial {
    pub call: CallId,
    #[serde(flatten)]
    pub denial: Denial,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReportedQuestion {
    pub call: CallId,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReportedNotice {
    pub call: Option<CallId>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedUsage {
    #[serde(flatten)]
    pub tokens: Usage,
    pub cost_usd: Cost,
    /// The most that requests lost in flight can have added.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_usd: Cost,
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: bool,
    /// The part of `cost_usd` that a subscription covers.
    #[serde(skip_serializing_if = "is_default")]
    pub notional_usd: Cost,
    /// What the unfinished calls are expected to add.
    #[serde(skip_serializing_if = "is_default")]
    pub projected_rest_usd: Option<Cost>,
}

impl RunState {
    pub fn counts(&self) -> AgentCounts {
        let mut counts = AgentCounts::default();
        self.agents().for_each(|call| counts.add(call));
        counts
    }

    /// Failures that the script did not make good, and exceptions that became `null`.
    pub fn losses(&self) -> usize {
        let lost = |call: &&CallState| matches!(call.status, CallStatus::Failed { recovered_by: None, .. });
        self.calls().filter(lost).count() + self.swallowed.len()
    }

    pub fn status_after(&self, ending: &Ending) -> Status {
        match ending {
            Ending::Returned(_) if self.losses() == 0 => Status::Completed,
            Ending::Returned(_) => Status::Degraded,
            Ending::Failed(_) => Status::Failed,
            Ending::Paused(_) => Status::Paused,
            Ending::Interrupted => Status::Interrupted,
        }
    }

    pub fn status(&self) -> Status {
        self.ending.as_ref().map_or(Status::Running, |ending| self.status_after(ending))
    }

    pub fn failures(&self) -> impl Iterator<Item = ReportedFailure> {
        let calls = self.calls().filter_map(|call| match &call.status {
            CallStatus::Failed { failure, recovered_by } => Some(ReportedFailure {
                call: Some(call.id()),
                label: Some(call.title().to_owned()),
                cause: failure.cause,
                message: failure.message.clone(),
                recovered_by: *recovered_by,
            }),
            _ => None,
        });
        calls.chain(self.swallowed.iter().map(|error| ReportedFailure {
            call: None,
            label: None,
            cause: Cause::Exception,
            message: error.to_string(),
            recovered_by: None,
        }))
    }

    pub fn report(&self, run_id: &str) -> Report {
        let (result, error) = match &self.ending {
            Some(Ending::Returned(value)) => (value.clone(), None),
            Some(Ending::Failed(error)) => (Value::Null, Some(error.to_string())),
            Some(Ending::Paused(pause)) => (Value::Null, Some(pause.to_string())),
            Some(Ending::Interrupted) | None => (Value::Null, None),
        };
        let denials = self.calls().flat_map(|call| {
            call.denials.iter().map(|denial| ReportedDenial { call: call.id(), denial: denial.clone() })
        });
        let of_calls = self.calls().flat_map(|call| call.notices.iter().map(|text| (Some(call.id()), text)));
        let notices = self.notices.iter().map(|text| (None, text)).chain(of_calls);
        let of_model =
            |(model, &(tokens, cost_usd)): (&String, _)| Share { name: Some(model.clone()), tokens, cost_usd };
        let (agents, mut steps) = (self.counts(), AgentCounts::default());
        self.calls().filter(|call| call.asked.step).for_each(|call| steps.add(call));
        let questions = self.open_questions().map(|(call, question)| (call.id(), question.clone()));
        let goes_on = agents.unfinished > 0 && !matches!(self.ending, Some(Ending::Returned(_)));
        let mut branches: Vec<_> = self.branches.values().cloned().collect();
        branches.sort_by_key(|branch| branch.tree);
        Report {
            run_id: run_id.to_owned(),
            status: self.status(),
            dry_run: self.launch.as_ref().is_some_and(|launch| launch.settings.dry_run),
            result,
            error,
            logs: self.logs.clone(),
            agents,
            steps,
            questions: questions.map(|(call, question)| ReportedQuestion { call, question }).collect(),
            branches,
            failures: self.failures().collect(),
            denials: denials.collect(),
            notices: notices.map(|(call, text)| ReportedNotice { call, text: text.clone() }).collect(),
            usage: ReportedUsage {
                tokens: self.ledger.usage,
                cost_usd: self.ledger.billed,
                lost_usd: self.ledger.lost,
                estimated: self.ledger.estimated,
                notional_usd: self.ledger.notional,
                projected_rest_usd: goes_on.then(|| self.projected_rest()).flatten(),
            },
            by_model: self.ledger.by_model.iter().map(of_model).collect(),
            by_phase: self.shares_of_phases(),
        }
    }

    /// Of every leg's calls, so that the shares add up to the whole.
    fn shares_of_phases(&self) -> Vec<Share> {
        let spenders = self.all_calls().filter(|call| call.usage != Usage::default() || call.cost > Cost::ZERO);
        let share = |(phase, calls): (&Option<String>, Vec<&CallState>)| {
            let mut share = Share { name: phase.clone(), ..Share::default() };
            for call in calls {
                share.tokens += call.usage;
                share.cost_usd += call.cost;
            }
            share
        };
        grouped(spenders.map(|call| (&call.asked.phase, call))).into_iter().map(share).collect()
    }
}

/// Gathers the values of equal keys, in the order that the keys first appear.
pub fn grouped<K: Copy + Hash + Eq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<V>)>::new(), HashMap::new());
    for (key, value) in pairs {
        let place = *places.entry(key).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(value);
    }
    groups
}
