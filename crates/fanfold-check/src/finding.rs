//! What is wrong, where, why it matters and how to mend it.

use fanfold_core::{CheckConfig, Level, Location, ScriptError};
use oxc_span::Span;
use serde::Serialize;

use crate::{Rule, lines::Lines};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Level,
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
    pub reason: &'static str,
    pub fix: String,
    /// The call that leads to it, where that is elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    pub place: Place,
    pub message: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Place {
    #[serde(flatten)]
    pub start: Location,
    /// In characters, as far as the end of the line.
    pub length: usize,
}

impl Finding {
    /// Why a script cannot run at all.
    pub fn invalid(file: &str, error: ScriptError) -> Self {
        let start = error.location.unwrap_or_else(|| fanfold_script::locate(file, "", 0));
        Self {
            rule: Rule::Invalid,
            severity: Level::Error,
            place: Place { start: *start, length: 1 },
            message: error.message,
            reason: Rule::Invalid.reason(),
            fix: error.hint.unwrap_or_else(|| "correct the syntax".into()),
            cause: None,
        }
    }
}

/// A finding that config and comments have not yet had their say on.
pub struct Draft {
    pub rule: Rule,
    pub level: Level,
    pub span: Span,
    pub message: String,
    pub fix: String,
    pub cause: Option<(Span, &'static str)>,
}

impl Draft {
    pub fn new(rule: Rule, span: Span, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { rule, level: rule.default_level(), span, message: message.into(), fix: fix.into(), cause: None }
    }

    pub fn caused_by(self, span: Span, message: &'static str) -> Self {
        Self { cause: Some((span, message)), ..self }
    }

    /// `None` if its rule is off.
    pub fn finish(self, lines: &Lines, config: &CheckConfig) -> Option<Finding> {
        let severity = config.rules.get(self.rule.name()).copied().unwrap_or(self.level);
        (severity != Level::Off).then(|| Finding {
            rule: self.rule,
            severity,
            place: lines.place(self.span),
            message: self.message,
            reason: self.rule.reason(),
            fix: self.fix,
            cause: self.cause.map(|(span, message)| Cause { place: lines.place(span), message }),
        })
    }
}

/// The known name that `name` is likely a slip for.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let reach = (name.len() / 3).min(3);
    let comparable = known.into_iter().filter(|known| known.len().abs_diff(name.len()) <= reach);
    let distances = comparable.map(|known| (strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase()), known));
    distances.filter(|(distance, _)| *distance <= reach).min().map(|(_, known)| known)
}
