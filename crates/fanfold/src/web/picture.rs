//! All that the page shows of a run at one moment, but for transcripts and the script. `web/types.d.ts` mirrors it.

use std::collections::{HashMap, HashSet};

use fanfold_core::{CallId, CallState, CallStatus, Cause, Cost, Ending, Pause, Reason, RunState, Usage, grouped};
use fanfold_engine::wall_clock;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    path::{Link, barriers, critical_path},
    scene::Scene,
    timeline::Doing,
};
use crate::{
    runs::{Pace, Stance, Standing, elapsed},
    ui::shown,
};

const WITHHELD: &str = "--transcripts adds the details";

#[derive(Default, Serialize)]
pub struct Picture {
    run: Map<String, Value>,
    /// In the order of their ids. A call never leaves the list.
    calls: Vec<Row>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: CallId,
    title: String,
    phase: Option<String>,
    #[serde(flatten)]
    standing: Standing,
    model: Option<String>,
    usage: Usage,
    cost: Cost,
    attempts: u32,
    /// Of its latest attempt, as in every view.
    took_ms: Option<u64>,
    /// For a call that is at work, how long since it last did anything.
    quiet_ms: Option<u64>,
    marks: Vec<(u64, Doing)>,
    after: Option<CallId>,
    /// Why a resume ran it, or did not.
    reason: Option<String>,
    /// How many times the usual time a straggler has taken.
    lag: Option<u64>,
    /// When the barrier came that its result waited for.
    waited_until: Option<u64>,
    critical: bool,
    step: bool,
    /// Only an earlier leg asked for it.
    dropped: bool,
}

impl Picture {
    /// Without `prompts`, nothing is taken from a prompt, a command, a reply or a tool call, not even a title.
    pub fn of(scene: &Scene, prompts: bool) -> Self {
        let (state, timeline) = (scene.follower.state(), &scene.timeline);
        let live = scene.follower.is_live();
        let now = if live { wall_clock() } else { state.last_at };
        let clock = timeline.clock.read(live.then_some(now));
        let current: HashSet<_> = state.calls().map(CallState::id).collect();
        let after =
            |call: &CallState| timeline.track(call.id()).after.filter(|id| current.contains(id)).or(call.asked.after);
        let links = state.calls().map(|call| Link {
            call: call.id(),
            phase: call.asked.phase.as_deref(),
            after: after(call),
            ended: timeline.track(call.id()).ended,
        });
        let links: Vec<_> = links.collect();
        let (critical, barriers, pace) = (critical_path(&links), barriers(&links), Pace::of(state));
        let waits: HashMap<_, _> =
            barriers.iter().flat_map(|barrier| barrier.waiting.iter().map(|call| (*call, barrier.at))).collect();

        let row = |call: &CallState| {
            let (id, mut standing) = (call.id(), Standing::of(call, state));
            let at_work = matches!(standing.stance, Stance::Thinking | Stance::Tool | Stance::Throttled);
            if at_work && !prompts {
                standing.text = standing.stance.word().into();
            } else if let CallStatus::Failed { failure, recovered_by: None } = &call.status
                && !prompts
                && may_quote(failure.cause)
            {
                standing.text = failure.cause.to_string();
            }
            let untitled = || format!("{} {id}", if call.asked.step { "step" } else { "agent" });
            Row {
                id,
                title: if prompts || call.asked.label.is_some() { call.title().into() } else { untitled() },
                phase: call.asked.phase.clone(),
                standing,
                model: call.model.clone(),
                usage: call.usage,
                cost: call.cost,
                attempts: call.attempts,
                took_ms: elapsed(call, now),
                quiet_ms: at_work.then(|| now.saturating_sub(call.active_at)),
                marks: timeline.track(id).marks.clone(),
                after: after(call),
                reason: (call.asked.reason != Reason::New).then(|| call.asked.reason.to_string()),
                lag: pace.lag(call, now),
                waited_until: waits.get(&id).copied(),
                critical: critical.contains(&id),
                step: call.asked.step,
                dropped: !current.contains(&id),
            }
        };

        let mut run = summary(&scene.follower.run().id, state, prompts);
        run.extend([
            ("live".into(), json!(live)),
            ("clock".into(), json!(clock)),
            ("resumes".into(), json!(timeline.resumes)),
            ("saved".into(), saved(scene)),
            ("barriers".into(), json!(barriers)),
        ]);
        Self { run, calls: state.all_calls().map(row).collect() }
    }

    /// What a page that has `earlier` lacks.
    pub fn since(&self, earlier: &Self) -> Self {
        let fields = self.run.iter().filter(|(name, value)| earlier.run.get(*name) != Some(value));
        let rows = self.calls.iter().enumerate().filter(|(place, row)| earlier.calls.get(*place) != Some(row));
        Self {
            run: fields.map(|(name, value)| (name.clone(), value.clone())).collect(),
            calls: rows.map(|(_, row)| row.clone()).collect(),
        }
    }
}

/// Whether a call's failure can quote its command or its reply. What a provider says of a request is the provider's.
fn may_quote(cause: Cause) -> bool {
    cause != Cause::ApiError
}

fn summary(id: &str, state: &RunState, prompts: bool) -> Map<String, Value> {
    let mut report = state.report(id);
    if !prompts {
        let quoting = report.failures.iter_mut().filter(|failure| failure.call.is_some() && may_quote(failure.cause));
        let reasons = report.denials.iter_mut().map(|it| &mut it.denial.reason);
        quoting.map(|failure| &mut failure.message).chain(reasons).for_each(|text| *text = WITHHELD.into());
    }
    let launch = state.launch.as_ref();
    let result = if let Some(Ending::Returned(value)) = &state.ending { Some(shown(value)) } else { None };
    let error = match (&state.ending, report.questions.is_empty()) {
        (Some(Ending::Paused(Pause::Question)), true) => Some("it has its answer, and goes on when you resume it"),
        (Some(Ending::Paused(Pause::Question)), false) => None,
        _ => report.error.as_deref(),
    };
    // A failure's label may be the start of a prompt, and the page has each call's title already.
    let failures = report.failures.iter().map(|failure| {
        json!({ "call": failure.call, "cause": failure.cause, "message": failure.message, "recoveredBy": failure.recovered_by })
    });
    let fields = [
        ("id", json!(id)),
        ("name", json!(launch.map_or("", |launch| &launch.name))),
        ("status", json!(report.status)),
        ("dryRun", json!(report.dry_run)),
        ("drafting", json!(launch.is_some_and(|launch| launch.settings.drafting))),
        ("halting", json!(state.halted && state.ending.is_none())),
        ("startedAt", json!(state.first_at)),
        ("ceiling", json!(launch.map(|launch| launch.settings.max_cost))),
        ("result", json!(result)),
        ("error", json!(error)),
        ("logs", json!(report.logs)),
        ("agents", json!(report.agents)),
        ("losses", json!(state.losses())),
        ("questions", json!(report.questions)),
        ("failures", failures.collect()),
        ("denials", json!(report.denials)),
        ("notices", json!(report.notices)),
        ("branches", json!(report.branches)),
        ("usage", json!(report.usage)),
        ("byModel", json!(report.by_model)),
        ("byPhase", json!(report.by_phase)),
        ("phases", phases(state)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// In the script's order, with those that it has yet to reach.
fn phases(state: &RunState) -> Value {
    let declared = state.phases.iter().map(|title| (Some(title.as_str()), None));
    let asked = state.all_calls().map(|call| (call.asked.phase.as_deref(), Some(call)));
    let phase = |(title, calls): (_, Vec<Option<&CallState>>)| {
        let calls = calls.iter().flatten();
        json!({
            "title": title,
            "total": calls.clone().count(),
            "finished": calls.clone().filter(|call| call.finished()).count(),
            "cost": calls.map(|call| call.cost).sum::<Cost>(),
        })
    };
    grouped(declared.chain(asked)).into_iter().map(phase).collect()
}

fn saved(scene: &Scene) -> Value {
    let reused = scene.follower.state().agents().filter(|call| call.replayed());
    json!({
        "cacheUsd": scene.saved_by_cache,
        "resumeUsd": reused.clone().map(|call| call.cost).sum::<Cost>(),
        "resumeMs": reused.filter_map(|call| elapsed(call, 0)).sum::<u64>(),
    })
}
