//! Colour, and text from models and scripts made safe for a terminal.

use std::io::IsTerminal;

use console::Style;
use fanfold_core::{Status, excerpt};

/// Shows control characters instead of obeying them, so that text cannot move the cursor, reorder a line or set the
/// clipboard. Line breaks and tabs stay.
pub fn clean(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.push_str(&escape(character)),
            _ if character.is_control() => shown.push_str(&escape(character)),
            _ => shown.push(character),
        }
    }
    shown
}

/// As JSON writes it, so that cleaned JSON is still the same JSON.
fn escape(character: char) -> String {
    format!("\\u{:04x}", u32::from(character))
}

pub fn clean_line(text: &str, limit: usize) -> String {
    clean(&excerpt(text, limit))
}

/// Cleans text, and indents every line after the first.
pub fn hanging(text: &str, indent: usize) -> String {
    clean(text.trim_end()).replace('\n', &format!("\n{:indent$}", ""))
}

/// Colours text for one stream, if that stream takes colour.
#[derive(Clone, Copy)]
pub struct Paint {
    pub colour: bool,
    /// The cursor can be moved.
    pub interactive: bool,
}

impl Paint {
    /// For text that no terminal shows.
    pub const PLAIN: Self = Self { colour: false, interactive: false };

    pub fn detect(stream: &impl IsTerminal) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let interactive = stream.is_terminal() && variable("TERM").is_none_or(|term| term != "dumb");
        let forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
        if !interactive && !forced {
            return Self::PLAIN;
        }
        Self { colour: variable("NO_COLOR").is_none(), interactive }
    }

    fn apply(self, style: Style, text: &str) -> String {
        style.force_styling(self.colour && !text.is_empty()).apply_to(text).to_string()
    }

    pub fn bold(self, text: &str) -> String {
        self.apply(Style::new().bold(), text)
    }

    pub fn dim(self, text: &str) -> String {
        self.apply(Style::new().dim(), text)
    }

    pub fn good(self, text: &str) -> String {
        self.apply(Style::new().green(), text)
    }

    pub fn warn(self, text: &str) -> String {
        self.apply(Style::new().yellow(), text)
    }

    pub fn bad(self, text: &str) -> String {
        self.apply(Style::new().red(), text)
    }

    pub fn active(self, text: &str) -> String {
        self.apply(Style::new().cyan(), text)
    }

    pub fn status(self, status: Status, dry_run: bool) -> String {
        let text = format!("{status}{}", if dry_run { " (dry run)" } else { "" });
        match status {
            Status::Running => self.active(&text),
            Status::Completed => self.good(&text),
            Status::Degraded | Status::Paused | Status::Interrupted => self.warn(&text),
            Status::Failed => self.bad(&text),
        }
    }
}
