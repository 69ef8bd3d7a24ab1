//! Errors and notes, with the user's own line where there is one.

use console::measure_text_width;
use fanfold_core::{Location, ScriptError};

use super::{Paint, clean, text::hanging};

pub fn note(paint: Paint, text: &str) -> String {
    format!("{} {}", paint.warn("note:"), hanging(text, 6))
}

pub fn error(paint: Paint, error: &ScriptError) -> String {
    // A plain JavaScript error's name would only repeat the heading.
    let message = error.message.strip_prefix("Error: ").unwrap_or(&error.message);
    let mut lines = vec![format!("{} {}", paint.bad("error:"), hanging(message, 7))];
    lines.extend(error.location.iter().flat_map(|location| frame(paint, location)));
    lines.extend(error.hint.iter().map(|hint| format!("{} {}", paint.active("hint:"), hanging(hint, 6))));
    lines.join("\n")
}

/// Part of a script's line, whose width is then known.
pub fn code(text: &str) -> String {
    clean(text).replace('\t', "    ")
}

fn frame(paint: Paint, location: &Location) -> [String; 3] {
    let before: String = location.snippet.chars().take(location.snippet_offset as usize).collect();
    let (number, caret) = (location.line.to_string(), measure_text_width(&code(&before)));
    let gutter = " ".repeat(number.len());
    [
        format!("{gutter}{} {}", paint.dim("-->"), clean(&location.to_string())),
        format!("{} {}", paint.dim(&format!("{number} |")), code(&location.snippet)),
        format!("{} {:caret$}{}", paint.dim(&format!("{gutter} |")), "", paint.bad("^")),
    ]
}
