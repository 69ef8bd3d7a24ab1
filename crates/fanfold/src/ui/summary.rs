//! How a run ended: every failure and denial by name, and the command that goes on from there.

use std::path::Path;

use fanfold_core::{CallId, Cost, Ending, Pause, Permission, Report, RunState, ScriptError, Share, Status, grouped};

use super::{Paint, Table, clean, clean_line, diagnostic, format, questions, text::hanging};

/// A rejected answer can be as long as a model can make it, and `show` has all of it.
const MESSAGE_CHARACTERS: usize = 400;
/// Of models, and of phases. `--json` has them all.
const MOST_SHARES: usize = 12;

/// Beneath a board, the cost of each phase is already on the screen.
pub fn summary(paint: Paint, id: &str, state: &RunState, beneath_board: bool) -> String {
    let mut report = state.report(id);
    report.by_phase.retain(|_| !beneath_board);
    let mut lines = vec![String::new()];
    if report.dry_run && report.agents.total > 0 {
        lines.extend([shape(paint, state), String::new()]);
    }
    lines.extend(shares(paint, &report));
    lines.extend(failures(paint, state, &report));
    lines.extend(denials(paint, state, &report));
    let notices = report.notices.iter().filter_map(|notice| Some((&notice.text, notice.call?)));
    for (text, calls) in grouped(notices) {
        lines.push(entry(&paint.warn("note"), text, &named(state, &calls)));
    }
    lines.extend(branches(paint, &report));
    lines.extend(questions::unanswered(paint, id, state));
    match &state.ending {
        Some(Ending::Failed(error)) => {
            let hint = error.hint.clone().or_else(|| args_hint(state, error));
            lines.push(diagnostic::error(paint, &ScriptError { hint, ..error.clone() }));
        }
        Some(Ending::Paused(pause)) => {
            lines.push(format!("{} {}", paint.warn("paused:"), hanging(&pause.to_string(), 8)))
        }
        _ => {}
    }
    lines.push(totals(paint, state, &report));
    if report.usage.lost_usd > Cost::ZERO {
        lines.push(format!("Requests lost in flight may have cost up to {} more.", report.usage.lost_usd));
    }
    if let (Some(rest), false) = (report.usage.projected_rest_usd, report.dry_run) {
        let unfinished = format::count(report.agents.unfinished, "unfinished call");
        lines.push(format!("The {unfinished} asked for so far should cost about {rest} more."));
    }
    lines.extend(next_command(id, state, &report).map(|command| format!("To go on: {}", paint.bold(&clean(&command)))));
    lines.join("\n")
}

fn totals(paint: Paint, state: &RunState, report: &Report) -> String {
    let mut parts = vec![paint.bold(&paint.status(report.status, report.dry_run)), format::agents(report.agents)];
    parts.extend((report.steps.total > 0).then(|| format::count(report.steps.total, "step")));
    if !report.dry_run {
        parts.extend([format::usage(&state.ledger.usage), format::cost(&state.ledger)]);
    }
    parts.push(format::duration(state.last_at.saturating_sub(state.launched_at)));
    parts.join(" · ")
}

/// Where the money went, if it went to more than one place.
fn shares(paint: Paint, report: &Report) -> Option<String> {
    let mut table = Table::new(paint, &[]);
    for (kind, shares) in [("model", &report.by_model), ("phase", &report.by_phase)] {
        let mut dearest: Vec<_> = shares.iter().filter(|_| shares.len() > 1).collect();
        dearest.sort_by_key(|share| std::cmp::Reverse(share.cost_usd));
        for Share { name, tokens, cost_usd } in dearest.into_iter().take(MOST_SHARES) {
            let name = clean_line(name.as_deref().unwrap_or("-"), 48);
            table.row(vec![paint.dim(kind), name, cost_usd.to_string(), paint.dim(&format::usage(tokens))]);
        }
    }
    Some(table.render() + "\n").filter(|text| text.len() > 1)
}

/// The agents per phase and model.
fn shape(paint: Paint, state: &RunState) -> String {
    let mut table = Table::new(paint, &["phase", "model", "agents"]);
    for ((phase, model), calls) in grouped(state.agents().map(|call| ((&call.asked.phase, &call.model), ()))) {
        let shown = |name: &Option<String>| clean_line(name.as_deref().unwrap_or("-"), 40);
        table.row(vec![shown(phase), shown(model), calls.len().to_string()]);
    }
    table.render()
}

fn failures(paint: Paint, state: &RunState, report: &Report) -> Vec<String> {
    let failures = report.failures.iter().map(|it| ((it.recovered_by.is_some(), it.cause, &it.message), it.call));
    let describe = |((recovered, cause, message), calls): ((bool, _, &String), Vec<Option<CallId>>)| {
        let heading = if recovered { paint.warn("recovered") } else { paint.bad("failed") };
        let who = match calls.iter().copied().collect::<Option<Vec<_>>>() {
            Some(calls) => named(state, &calls),
            None => format!("{} became null", format::count(calls.len(), "item")),
        };
        entry(&heading, &format!("{cause}: {message}"), &who)
    };
    grouped(failures).into_iter().map(describe).collect()
}

fn denials(paint: Paint, state: &RunState, report: &Report) -> Vec<String> {
    let denials = report.denials.iter().map(|it| ((&it.denial.tool, &it.denial.reason, &it.denial.needs), it.call));
    let advice = fanfold_tools::sandbox_advice();
    let describe = |((tool, reason, needs), mut calls): ((_, &String, &Option<Permission>), Vec<_>)| {
        calls.dedup();
        let remedy = match needs.as_ref().map(Permission::flag) {
            Some(Some(flag)) if !reason.contains(&flag) => format!("\n  allow it with {}", clean(&flag)),
            Some(None) if !reason.contains(advice) => format!("\n  {advice}"),
            _ => String::new(),
        };
        entry(&paint.warn("denied"), &format!("{tool}: {reason}"), &named(state, &calls)) + &remedy
    };
    grouped(denials).into_iter().map(describe).collect()
}

/// Each that is not merged is named, since its work is nowhere else.
fn branches(paint: Paint, report: &Report) -> Vec<String> {
    let (merged, unmerged): (Vec<_>, Vec<_>) = report.branches.iter().partition(|branch| branch.merged);
    let counted = |count| if count == 1 { "1 branch".to_owned() } else { format!("{count} branches") };
    let mut lines = Vec::from_iter((!merged.is_empty()).then(|| format!("merged: {}", counted(merged.len()))));
    lines.extend((!unmerged.is_empty()).then(|| format!("{}: {}", paint.warn("not merged"), counted(unmerged.len()))));
    lines.extend(unmerged.iter().map(|branch| format!("  {}", clean(&branch.name))));
    lines
}

fn entry(heading: &str, what: &str, who: &str) -> String {
    format!("{heading}: {who}\n  {}", clean_line(what, MESSAGE_CHARACTERS))
}

fn named(state: &RunState, calls: &[CallId]) -> String {
    let calls = calls.iter().filter_map(|id| state.call(*id));
    calls.map(|call| format!("{} {}", call.id(), format::title(call))).collect::<Vec<_>>().join(", ")
}

fn args_hint(state: &RunState, error: &ScriptError) -> Option<String> {
    let flag = missing_arg(state, error)?;
    Some(format!("the script reads `args`, and the run was given none: pass them with {flag}"))
}

/// The flag to give, if a run with no args tripped over `undefined` on a line of its own script that reads them.
fn missing_arg(state: &RunState, error: &ScriptError) -> Option<String> {
    let launch = state.launch.as_ref().filter(|launch| launch.args.is_none())?;
    let place = error.location.as_ref()?;
    let is_own = launch.script_path.as_ref().is_none_or(|path| path.file_name() == Path::new(&place.file).file_name());
    if !is_own || !error.message.starts_with("TypeError") || !error.message.contains("undefined") {
        return None;
    }
    let words = place.snippet.split(|letter: char| !letter.is_alphanumeric() && !"_$.".contains(letter));
    let mut read = words.map(|word| word.split('.')).find_map(|mut path| (path.next()? == "args").then_some(path))?;
    // `args.trim()` wants text, and a name such as `trim` would be no field.
    let unpacked = place.snippet.split_once('{').filter(|(_, rest)| rest.contains("} = args"));
    let unpacked = unpacked.and_then(|(_, names)| names.trim_start().split([' ', ',', ':', '}']).next());
    match read.next().or(unpacked).filter(|key| !key.is_empty()) {
        Some(key) if *key != *"length" && !place.snippet.contains(&format!("args.{key}(")) => {
            Some(format!("--arg {key}=VALUE"))
        }
        _ => Some("--args JSON".into()),
    }
}

fn next_command(id: &str, state: &RunState, report: &Report) -> Option<String> {
    let flags = match &state.ending {
        Some(Ending::Paused(Pause::MaxCost { ceiling })) => {
            let series = state.launch.as_ref().and_then(|launch| launch.settings.series.as_ref());
            let ceiling = series.map_or(*ceiling, |series| series.daily);
            // With room for the reservations of the last requests, which are far above what they will cost.
            let expected = (state.ledger.spent() + report.usage.projected_rest_usd.unwrap_or_default()).dollars();
            format!(" --max-cost {}", (expected * 1.2).max(ceiling.dollars() * 2.0).ceil().max(1.0))
        }
        Some(Ending::Paused(Pause::MaxAgents { ceiling })) => {
            format!(" --max-agents {}", ceiling.saturating_mul(2).max(report.agents.total as u64))
        }
        Some(Ending::Paused(Pause::Needs(unsettled))) => format!(" {}", unsettled.flags()),
        Some(Ending::Failed(error)) => missing_arg(state, error).map(|flag| format!(" {flag}")).unwrap_or_default(),
        _ => String::new(),
    };
    (!matches!(report.status, Status::Completed | Status::Running)).then(|| format!("fanfold resume {id}{flags}"))
}
