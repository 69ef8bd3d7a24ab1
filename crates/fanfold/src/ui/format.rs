//! Numbers and states in a few characters.

use fanfold_core::{Activity, AgentCounts, CallState, CallStatus, Cost, Ledger, Usage};

use super::{Paint, clean_line};

pub const TITLE_WIDTH: usize = 60;

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn tokens(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// In and out together.
pub fn all_tokens(usage: &Usage) -> String {
    tokens(usage.prompt_tokens() + usage.output_tokens)
}

pub fn bytes(count: u64) -> String {
    match count {
        ..1_000_000 => format!("{} kB", count.div_ceil(1_000)),
        1_000_000..1_000_000_000 => format!("{} MB", count / 1_000_000),
        _ => format!("{:.2} GB", count as f64 / 1e9),
    }
}

pub fn duration(ms: u64) -> String {
    match ms / 1_000 {
        ..60 => format!("{}.{}s", ms / 1_000, ms % 1_000 / 100),
        seconds @ 60..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3_600, seconds % 3_600 / 60),
    }
}

/// To the second, with no empty unit: `1d`, or `1h30m`.
pub fn period(ms: u64) -> String {
    let mut rest = ms / 1_000;
    let part = |(unit, seconds): (&str, u64)| {
        let count = rest / seconds;
        rest %= seconds;
        (count > 0).then(|| format!("{count}{unit}"))
    };
    [("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1)].into_iter().filter_map(part).collect()
}

pub fn age(ms: u64) -> String {
    match ms / 60_000 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2_880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1_440),
    }
}

pub fn usage(usage: &Usage) -> String {
    let cached = if usage.cache_read_tokens > 0 {
        format!(" ({} cached)", tokens(usage.cache_read_tokens))
    } else {
        String::new()
    };
    format!("{} tokens in{cached}, {} out", tokens(usage.prompt_tokens()), tokens(usage.output_tokens))
}

pub fn cost(ledger: &Ledger) -> String {
    let notional = match ledger.notional {
        Cost::ZERO => String::new(),
        all if all == ledger.billed => " (notional)".into(),
        part => format!(" ({part} notional)"),
    };
    format!("{}{}{notional}", if ledger.estimated { "about " } else { "" }, ledger.billed)
}

pub fn agents(counts: AgentCounts) -> String {
    let parts = [(counts.succeeded, "succeeded"), (counts.failed, "failed"), (counts.unfinished, "unfinished")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).collect();
    let reused = if counts.replayed > 0 { format!(" ({} reused)", counts.replayed) } else { String::new() };
    if counts.total == 0 {
        "no agents".into()
    } else {
        format!("{}: {}{reused}", count(counts.total, "agent"), parts.join(", "))
    }
}

pub fn title(call: &CallState) -> String {
    clean_line(call.title(), TITLE_WIDTH)
}

pub fn activity(activity: &Activity) -> String {
    let text = match activity {
        Activity::Thinking | Activity::Streaming => "thinking".into(),
        Activity::Throttled { reason } => format!("throttled: {reason}"),
        Activity::Queued => "waiting for room".into(),
        Activity::Unserved { reason } => format!("waiting: {reason}"),
        Activity::Tool { headline } => headline.clone(),
        Activity::Compacting => "compacting its context".into(),
        Activity::Retrying { reason, wait_ms } => format!("retrying in {}: {reason}", duration(*wait_ms)),
        Activity::AwaitingQuota { reason, wait_ms } => format!("waiting {} for quota: {reason}", duration(*wait_ms)),
        Activity::Preparing { what, done, total, bytes: true } => {
            format!("{what}: {} of {}", bytes(*done), bytes(*total))
        }
        Activity::Preparing { what, done, total, bytes: false } => format!("{what}: {done} of {total}"),
    };
    clean_line(&text, 200)
}

pub fn call_status(paint: Paint, call: &CallState) -> String {
    match &call.status {
        _ if call.open_question().is_some() => paint.warn("not answered"),
        CallStatus::Queued => paint.dim("not started"),
        CallStatus::Running(doing) => paint.active(&clean_line(&activity(doing), 40)),
        CallStatus::Suspended => paint.warn("unfinished"),
        CallStatus::Succeeded if call.replayed() => paint.good("reused"),
        CallStatus::Succeeded => paint.good("ok"),
        CallStatus::Failed { recovered_by: Some(by), .. } => paint.warn(&format!("recovered by {by}")),
        CallStatus::Failed { failure, .. } => paint.bad(&failure.cause.to_string()),
    }
}

/// How long its latest attempt ran.
pub fn call_time(call: &CallState) -> String {
    call.started_at.map(|start| duration(call.active_at.saturating_sub(start))).unwrap_or_default()
}
