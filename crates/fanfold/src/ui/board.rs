//! The block of live progress at the foot of a terminal.

use std::collections::HashMap;

use fanfold_core::{Activity, AgentCounts, CallState, CallStatus, Cost, RunState, Usage};

use super::{Paint, Table, clean_line, format};

const BAR_WIDTH: u64 = 16;
const MOST_PHASES: usize = 10;
const MOST_AGENTS: usize = 6;

#[derive(Clone, Copy, Default)]
struct Tally {
    agents: AgentCounts,
    running: usize,
    usage: Usage,
    cost: Cost,
}

pub fn board(paint: Paint, state: &RunState, now: u64) -> Vec<String> {
    let mut lines = phases(paint, state);
    let mut running: Vec<_> = state.calls().filter(|call| matches!(call.status, CallStatus::Running(_))).collect();
    // Without a gap, the agents would seem to belong to the last phase.
    lines.push(String::new());
    lines.extend(preparation(paint, &running));
    // Those that have been quiet for longest are the ones that the user wonders about.
    running.sort_by_key(|call| call.active_at);
    let mut table = Table::new(paint, &[]);
    for call in running.iter().take(MOST_AGENTS) {
        let quiet = format::duration(now.saturating_sub(call.active_at));
        table.row(vec![
            paint.dim(&call.id().to_string()),
            clean_line(call.title(), 28),
            paint.dim(&format!("{quiet:>6}")),
            format::call_status(paint, call),
        ]);
    }
    lines.extend(table.lines());
    if running.len() > MOST_AGENTS {
        lines.push(paint.dim(&format!("and {} more", running.len() - MOST_AGENTS)));
    }
    let elapsed = format::duration(now.saturating_sub(state.launched_at));
    lines.push(format!("{elapsed} · {} · {}", format::usage(&state.ledger.usage), format::cost(&state.ledger)));
    lines
}

pub fn phases(paint: Paint, state: &RunState) -> Vec<String> {
    let mut tallies = HashMap::<_, Tally>::new();
    for call in state.agents() {
        let tally = tallies.entry(call.asked.phase.as_deref()).or_default();
        tally.agents.add(call);
        tally.running += usize::from(matches!(call.status, CallStatus::Running(_)));
        tally.usage += call.usage;
        tally.cost += call.cost;
    }
    let unnamed = tallies.contains_key(&None).then_some(None);
    let titles: Vec<_> = unnamed.into_iter().chain(state.phases.iter().map(|title| Some(title.as_str()))).collect();
    let reached = titles.iter().rposition(|title| tallies.contains_key(title)).map_or(0, |index| index + 1);
    let mut table = Table::new(paint, &[]);
    for title in titles.iter().skip(reached.saturating_sub(MOST_PHASES)).take(MOST_PHASES) {
        let name = clean_line(title.unwrap_or("Agents"), 24);
        table.row(tallies.get(title).map_or_else(|| vec![paint.dim(&name)], |tally| phase(paint, &name, tally)));
    }
    let gap = (!titles.is_empty()).then(String::new);
    gap.into_iter().chain(table.lines()).collect()
}

fn phase(paint: Paint, name: &str, Tally { agents, running, usage, cost }: &Tally) -> Vec<String> {
    let done = agents.total - agents.unfinished;
    let some = |count: usize, state: &str| if count > 0 { format!("{count} {state}") } else { String::new() };
    vec![
        paint.bold(name),
        bar(paint, done as u64, agents.total as u64),
        format!("{done}/{}", agents.total),
        paint.dim(&format!("{} tokens", format::all_tokens(usage))),
        paint.dim(&cost.to_string()),
        paint.bad(&some(agents.failed, "failed")),
        paint.active(&some(*running, "running")),
    ]
}

/// A model's download, which every waiting agent shares.
fn preparation(paint: Paint, running: &[&CallState]) -> Option<String> {
    let preparing = running.iter().filter_map(|call| match &call.status {
        CallStatus::Running(activity @ Activity::Preparing { done, total, .. }) => {
            Some((call.active_at, activity, *done, *total))
        }
        _ => None,
    });
    let (_, activity, done, total) = preparing.max_by_key(|(at, ..)| *at)?;
    Some(format!("{} {}", bar(paint, done, total), format::activity(activity)))
}

fn bar(paint: Paint, done: u64, total: u64) -> String {
    let filled = (done.min(total) * BAR_WIDTH).checked_div(total).unwrap_or(0);
    paint.good(&"━".repeat(filled as usize)) + &paint.dim(&"─".repeat((BAR_WIDTH - filled) as usize))
}
