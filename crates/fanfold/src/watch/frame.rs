//! What every screen has: a title, rules between its parts, and a line of keys.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    look,
    text::{fit, plain},
};

/// `left` and `right` at the two ends of one line, with `fill` between them. `left` gives way.
fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, fill: &str, width: u16) -> Line<'static> {
    let width = usize::from(width);
    let right = fit(Line::from(right), width / 2);
    let mut line = fit(Line::from(left), width.saturating_sub(right.width() + 1));
    line.push_span(Span::styled(fill.repeat(width.saturating_sub(line.width() + right.width())), look::DIM));
    line.extend(right.spans);
    line
}

pub fn title(frame: &mut Frame, area: Rect, left: Vec<Span<'static>>, right: Vec<Span<'static>>) {
    frame.render_widget(spread(left, right, " ", area.width), area);
}

/// Draws a rule with a heading, and returns the room beneath it.
pub fn section(frame: &mut Frame, area: Rect, mut heading: Vec<Span<'static>>, aside: &str) -> Rect {
    heading.push(Span::raw(" "));
    let aside = (!aside.is_empty()).then(|| Span::styled(format!(" {aside}"), look::DIM));
    frame.render_widget(spread(heading, aside.into_iter().collect(), "─", area.width), area);
    Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area }
}

pub fn lines(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
    frame.render_widget(Paragraph::new(lines.into_iter().collect::<Vec<_>>()), area);
}

/// Which rows are on the screen, if not all are.
pub fn position(shown: &std::ops::Range<usize>, len: usize) -> String {
    if shown.len() < len { format!("{}–{} of {len}", shown.start + 1, shown.end) } else { String::new() }
}

/// As many as fit, and always the last.
pub fn keys(keys: &[(&'static str, &'static str)], width: u16) -> Line<'static> {
    let hint = |(key, does): &(&'static str, &str)| {
        Line::from(vec![Span::styled(*key, look::BOLD), Span::styled(format!(" {does}  "), look::DIM)])
    };
    let mut hints: Vec<_> = keys.iter().map(hint).collect();
    while hints.len() > 1 && hints.iter().map(Line::width).sum::<usize>() > usize::from(width) + 2 {
        hints.remove(hints.len() - 2);
    }
    hints.into_iter().flat_map(|hint| hint.spans).collect()
}

/// A list's heading, with what it is narrowed to.
pub fn narrowed<const N: usize>(title: &'static str, filters: [&str; N], query: &str) -> Vec<Span<'static>> {
    let query = if query.is_empty() { String::new() } else { format!("/{query}") };
    let narrowing = filters.into_iter().chain([&*query]).map(|text| plain(text, look::ACTIVE));
    look::dotted([Span::styled(title, look::BOLD)].into_iter().chain(narrowing))
}
