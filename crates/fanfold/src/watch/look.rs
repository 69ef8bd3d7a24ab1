//! Styles and marks. Colours are the terminal's own, so they suit light and dark themes, and none carries meaning alone.

use fanfold_core::Status;
use ratatui::{style::Style, text::Span};

use crate::{runs::Stance, ui::format};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const GOOD: Style = Style::new().green();
pub const WARN: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
pub const ACTIVE: Style = Style::new().cyan();
pub const TOOL: Style = Style::new().blue();
pub const ASKING: Style = Style::new().magenta().bold();
pub const SLOW: Style = Style::new().yellow().bold();

pub fn stance(stance: Stance) -> Span<'static> {
    let (mark, style) = match stance {
        Stance::Queued => ("○", DIM),
        Stance::Thinking => ("●", ACTIVE),
        Stance::Tool => ("◆", TOOL),
        Stance::Throttled => ("◐", WARN),
        Stance::Asking => ("?", ASKING),
        Stance::Paused => ("‖", WARN),
        Stance::Unfinished => ("○", WARN),
        Stance::Done => ("✓", GOOD),
        Stance::Replayed => ("↺", GOOD),
        Stance::Failed => ("✗", BAD),
        Stance::Recovered => ("↷", WARN),
    };
    Span::styled(mark, style)
}

pub fn status(status: Status, dry_run: bool) -> Span<'static> {
    let (mark, style) = match status {
        Status::Running => ("●", ACTIVE),
        Status::Completed => ("✓", GOOD),
        Status::Degraded => ("!", WARN),
        Status::Paused => ("‖", WARN),
        Status::Interrupted => ("○", WARN),
        Status::Failed => ("✗", BAD),
    };
    Span::styled(format!("{mark} {status}{}", if dry_run { " (dry run)" } else { "" }), style)
}

/// In whole seconds, which is how often a clock is redrawn.
pub fn clock(ms: u64) -> String {
    if ms < 60_000 { format!("{}s", ms / 1_000) } else { format::duration(ms) }
}

/// Without the provider and the family, which most rows would repeat.
pub fn model(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name).trim_start_matches("claude-")
}

/// Joins the parts that are not empty.
pub fn dotted(parts: impl IntoIterator<Item = Span<'static>>) -> Vec<Span<'static>> {
    let parts = parts.into_iter().filter(|part| !part.content.is_empty());
    parts.flat_map(|part| [Span::styled(" · ", DIM), part]).skip(1).collect()
}
