//! Judging a command line by rules, one simple command at a time.
//!
//! Doubt counts against the command both ways: a ban fits what the line *may* run, and an allowance only what it must.

mod parse;
#[cfg(test)]
mod tests;
mod wrappers;

use std::collections::VecDeque;

use fanfold_core::{command_fits, shell_word};
pub(crate) use parse::{Line, Part, Redirect, Shape, UNKNOWN, Word};
use wrappers::{Inner, inner};
pub(crate) use wrappers::{base_name, is_interpreter};

/// Wrappers within wrappers multiply the guesses, and must not hold up the run.
const MAX_EXAMINED: usize = 2_000;
const MAX_SHELLS: usize = 8;

/// Every command that a line may run, with and without each wrapper.
pub(crate) struct Reach {
    pub parts: Vec<Part>,
    /// There may be others.
    pub is_unclear: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    No,
    /// It depends on what a variable or a substitution holds.
    Perhaps,
    Yes,
}

impl Reach {
    pub fn of(command: &str) -> Self {
        let (mut reach, mut lines) = (Self { parts: Vec::new(), is_unclear: false }, vec![command.to_owned()]);
        let mut examined = 0;
        while let Some(text) = lines.pop() {
            let line = Line::parse(&text);
            reach.is_unclear |= line.shape == Shape::Unclear;
            let mut parts = VecDeque::from(line.parts);
            while let Some(part) = parts.pop_front() {
                let mut commands = vec![&part.words[..]];
                while let Some(words) = commands.pop() {
                    examined += 1;
                    if examined > MAX_EXAMINED {
                        return Self { is_unclear: true, ..reach };
                    }
                    let (assignments, redirects) = (part.assignments.clone(), part.redirects.clone());
                    reach.parts.push(Part { joiner: part.joiner, assignments, words: words.to_vec(), redirects });
                    match inner(words) {
                        Inner::Nothing => {}
                        Inner::Command(command) => commands.push(command),
                        Inner::Script(script) => lines.push(script.to_owned()),
                        Inner::Built(built) => parts.extend(built.map(|words| Part { words, ..part.clone() })),
                        Inner::Guesses(more, scripts) => {
                            commands.extend(more);
                            lines.extend(scripts);
                        }
                    }
                }
            }
        }
        reach
    }
}

impl Part {
    /// As the model wrote it.
    pub fn shown(&self) -> String {
        let words = self.assignments.iter().chain(&self.words).map(|word| &word.source);
        join(words.chain(self.redirects.iter().map(|redirect| &redirect.source)))
    }

    /// Whether a ban fits, under whatever folder the program is named.
    pub fn fit(&self, pattern: &str) -> Fit {
        let Some((program, arguments)) = self.words.split_first() else { return Fit::No };
        let name = base_name(program);
        let spell = |program: &str| join([program].into_iter().chain(arguments.iter().map(|word| &*word.text)));
        let spellings = [spell(name), spell(&program.text), self.shown(), join(self.words.iter().map(|it| &it.source))];
        if spellings.iter().any(|text| command_fits(pattern, text)) {
            return Fit::Yes;
        }
        let fixed = pattern.split('*').next().unwrap_or_default();
        let may_fit = |text: &String| {
            text.split_once(UNKNOWN).is_some_and(|(known, _)| known.len() < fixed.len() && fixed.starts_with(known))
        };
        let is_any_program =
            name.contains(UNKNOWN) || program.is_pattern && name != "[" && name.contains(['*', '?', '[', '{']);
        if is_any_program || may_fit(&spellings[0]) { Fit::Perhaps } else { Fit::No }
    }

    /// Whether a rule allows `words`, which are this part's or the end of them. It must show each assignment, and each
    /// redirection that is not harmless, since its `*` stands only for arguments.
    pub fn is_allowed(&self, words: &[Word], pattern: &str) -> bool {
        let prefix: String = self.assignments.iter().map(|word| format!("{} ", word.source)).collect();
        let suffix = |all: bool| -> String {
            let shown = self.redirects.iter().filter(|redirect| all || !redirect.is_harmless());
            shown.map(|redirect| format!(" {}", redirect.source)).collect()
        };
        let Some(pattern) = pattern.strip_prefix(&prefix) else { return false };
        let Some(pattern) = pattern.strip_suffix(&suffix(true)).or_else(|| pattern.strip_suffix(&suffix(false))) else {
            return false;
        };
        let as_written = || {
            let is_comparable = pattern.contains(['\'', '"', '~']) && words.iter().all(|it| !it.text.contains(UNKNOWN));
            is_comparable && command_fits(pattern, &join(words.iter().map(|word| &word.source)))
        };
        words.first().is_some_and(|program| !program.text.contains(UNKNOWN))
            && (command_fits(pattern, &plain(words)) || as_written())
    }

    /// The command, then what is left of it after each transparent wrapper.
    pub fn layers(&self) -> impl Iterator<Item = &[Word]> {
        std::iter::successors(Some(&self.words[..]), |words| match inner(words) {
            Inner::Command(command) if !words[0].text.contains('/') => Some(command),
            _ => None,
        })
    }

    /// Shell text that can only mean this part, with `words` for its own.
    pub fn render(&self, words: &[String]) -> String {
        let assignments = self.assignments.iter().filter_map(|word| word.text.split_once('='));
        let assignments = assignments.map(|(name, value)| format!("{name}={}", shell_word(value)));
        let redirects = self.redirects.iter().map(|it| format!("{}{}", it.operator, shell_word(&it.target.text)));
        join(assignments.chain(words.iter().map(|word| shell_word(word))).chain(redirects))
    }
}

impl Redirect {
    pub fn is_harmless(&self) -> bool {
        self.target.text == "/dev/null" || self.operator.ends_with(">&") && ["1", "2"].contains(&&*self.target.text)
    }
}

/// The first piece of a line that `patterns` do not allow, if there is one.
pub(crate) fn first_outside(command: &str, patterns: &[&str]) -> Option<String> {
    outside_within(command, patterns, MAX_SHELLS)
}

fn outside_within(command: &str, patterns: &[&str], shells: usize) -> Option<String> {
    if patterns.contains(&command.trim()) {
        return None;
    }
    let line = Line::parse(command);
    if line.shape > Shape::Nested || shells == 0 {
        return Some(command.to_owned());
    }
    line.parts.iter().find_map(|part| {
        if part.layers().any(|words| patterns.iter().any(|pattern| part.is_allowed(words, pattern))) {
            return None;
        }
        let words = part.layers().last().unwrap_or_default();
        let is_bare = part.assignments.is_empty() && part.redirects.iter().all(Redirect::is_harmless);
        match inner(words) {
            Inner::Script(script) if is_bare && ["sh", "bash"].contains(&&*words[0].text) => {
                outside_within(script, patterns, shells - 1)
            }
            _ => Some(part.shown()),
        }
    })
}

/// Words as an allowance sees them. A space inside one is no break between two.
pub(crate) fn plain(words: &[Word]) -> String {
    join(words.iter().map(|word| word.text.replace(' ', "\u{a0}")))
}

fn join(words: impl Iterator<Item = impl AsRef<str>>) -> String {
    words.map(|word| word.as_ref().to_owned()).collect::<Vec<_>>().join(" ")
}
