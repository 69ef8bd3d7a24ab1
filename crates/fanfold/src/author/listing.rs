//! A script on the screen, with nothing in it that the reader cannot see.

use crate::ui::{Paint, clean};

/// JavaScript ends a line at these too, and with it a comment.
const OTHER_LINE_ENDS: [char; 3] = ['\r', '\u{2028}', '\u{2029}'];

pub fn numbered(paint: Paint, source: &str) -> String {
    let numbered = |(line, number)| format!("{} {}", paint.dim(&format!("{number:>4} |")), revealed(line));
    let lines =
        source.lines().flat_map(|line| line.split_inclusive(OTHER_LINE_ENDS).chain(line.is_empty().then_some("")));
    lines.zip(1..).map(numbered).collect::<Vec<_>>().join("\n")
}

pub fn hides_text(source: &str) -> bool {
    source.lines().any(|line| revealed(line) != line)
}

fn revealed(line: &str) -> String {
    let shown = |it: char| if is_invisible(it) { it.escape_unicode().to_string() } else { it.to_string() };
    clean(line).chars().map(shown).collect()
}

/// Models read these, and some can be part of a name. The selector that emoji take is left out.
fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x2028..=0x2029
            | 0x2060..=0x206f
            | 0x3164
            | 0xfe00..=0xfe0e
            | 0xfeff
            | 0xffa0
            | 0xe0000..=0xe0fff
    )
}
