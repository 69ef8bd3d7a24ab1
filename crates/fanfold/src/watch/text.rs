//! Text from models and scripts, defused and fitted to cells.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use crate::ui::{clean, clean_line};

/// More than any terminal shows on one line.
const LINE_CHARACTERS: usize = 1_000;

/// On one line, with control characters shown and not obeyed.
pub fn plain(text: &str, style: Style) -> Span<'static> {
    Span::styled(clean_line(text, LINE_CHARACTERS), style)
}

/// Each grapheme with its width.
fn glyphs<'a>(span: &'a Span) -> impl Iterator<Item = (&'a str, usize)> {
    span.styled_graphemes(Style::new()).map(|glyph| (glyph.symbol, Span::raw(glyph.symbol).width()))
}

/// Cuts a line to `width` cells, and marks the cut.
pub fn fit(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let (mut room, mut spans) = (width.saturating_sub(1), Vec::new());
    for span in line.spans {
        if span.width() <= room {
            room -= span.width();
            spans.push(span);
            continue;
        }
        let fitting = glyphs(&span).map_while(|(symbol, cells)| {
            room = room.checked_sub(cells)?;
            Some(symbol)
        });
        spans.push(Span::styled(fitting.chain((width > 0).then_some("…")).collect::<String>(), span.style));
        break;
    }
    Line::from(spans)
}

/// Defuses text, and breaks it into lines of at most `width` cells, at spaces where it can.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in clean(text.trim_end()).replace('\t', "    ").split('\n').map(Span::raw) {
        if paragraph.width() <= width {
            lines.push(paragraph.content.into_owned());
            continue;
        }
        let (mut line, mut used) = (String::new(), 0);
        // Where the last word begins, in bytes and in cells.
        let mut word = None;
        for (symbol, cells) in glyphs(&paragraph) {
            if used + cells > width && used > 0 {
                let (bytes, before) = word.take().filter(|_| symbol != " ").unwrap_or((line.len(), used));
                let rest = line.split_off(bytes);
                lines.push(std::mem::replace(&mut line, rest));
                used -= before;
                if symbol == " " {
                    continue;
                }
            }
            line.push_str(symbol);
            used += cells;
            if (symbol == " " || cells > 1) && !line.trim_start().is_empty() {
                word = Some((line.len(), used));
            }
        }
        lines.push(line);
    }
    lines
}

pub fn contains(text: &str, lowercase_query: &str) -> bool {
    text.to_lowercase().contains(lowercase_query)
}
