//! What the rehearsals' record means: findings, and notes on what they could not show.

use std::collections::{HashMap, HashSet};

use fanfold_core::{ScriptError, excerpt};
use oxc_ast::AstKind;
use oxc_span::{GetSpan, Span};

use super::{
    child::MOST_CPU,
    record::{End, Mishap, REHEARSED_THROW, Record, Site, Trial},
};
use crate::{
    Rule, Setting,
    finding::Draft,
    lines::Lines,
    lints,
    tree::{Spending, Tree, method},
};

/// What JavaScript throws by itself. A plain `Error` is the script's own.
const ENGINE_ERRORS: [&str; 4] = ["TypeError", "ReferenceError", "RangeError", "SyntaxError"];
/// Parts of messages that no placeholder can be to blame for.
const CERTAIN: [&str; 7] = [
    "ReferenceError:",
    "is read-only",
    "takes functions",
    "needs an `await`",
    "the schema",
    "no saved workflow",
    "must repeat itself",
];
/// More calls than this at one site are a fan-out.
const NARROW: usize = 4;

/// The places in the tree that are needed once the tree is gone.
#[derive(Default)]
pub struct Landmarks {
    /// Of `agent()`, whole.
    asks: Vec<Span>,
    /// Each call that starts agents, through a helper or not, and its head.
    spenders: Vec<(Span, Span)>,
    /// Each call's head, and each access to a member.
    expressions: Vec<Span>,
    /// Where the script makes an error, which may have the kind or the message of one that it did not make.
    own_errors: Vec<Span>,
    /// Blocks with a `catch`.
    tries: Vec<Span>,
    strings: HashMap<String, Span>,
    /// Where each template literal of several lines starts, in order.
    long_templates: Vec<u32>,
}

impl Landmarks {
    pub fn of(tree: &Tree) -> Self {
        let (mut marks, spending) = (Self::default(), Spending::of(tree));
        for kind in tree.nodes() {
            match kind {
                AstKind::CallExpression(call) => {
                    marks.expressions.push(call.callee.span());
                    // A helper may be handed `agent` as a parameter of that name.
                    if spending.within(Span::sized(call.span.start, 1)) || call.callee.is_specific_id("agent") {
                        marks.spenders.push((call.span, call.callee.span()));
                    }
                    if tree.is_call_of(call, "agent") || tree.is_call_of(call, "fanfold.attempt") {
                        marks.asks.push(call.span);
                    } else if let Some((promise, "catch")) = method(call) {
                        marks.tries.push(promise.span());
                    }
                }
                AstKind::NewExpression(new)
                    if tree.global(&new.callee).is_some_and(|it| it == "Error" || ENGINE_ERRORS.contains(&it)) =>
                {
                    marks.own_errors.push(new.span);
                }
                AstKind::TryStatement(it) if it.handler.is_some() => marks.tries.push(it.block.span),
                AstKind::StringLiteral(text) if text.value.len() < 100 => {
                    marks.strings.entry(text.value.display().to_string()).or_insert(text.span);
                }
                AstKind::TemplateLiteral(text) if tree.text(text.span).contains(['\n', '\r']) => {
                    marks.long_templates.push(text.span.start);
                }
                _ if kind.is_member_expression_kind() => marks.expressions.push(kind.span()),
                _ => {}
            }
        }
        marks
    }

    pub fn judge(&self, record: &Record, lines: &Lines, setting: &dyn Setting, drafts: &mut Vec<Draft>) -> Vec<String> {
        let judge = Judge { marks: self, record, lines };
        let mut notes = Vec::new();
        let mut seen = HashSet::new();
        for mishap in &record.mishaps {
            // Without a failure to blame, a crash may be the placeholders' doing, and it will recur in other trials.
            let (End::Threw(error) | End::RanAway(error)) = &mishap.end else {
                notes.extend(unfinished(mishap).filter(|_| notes.is_empty()));
                continue;
            };
            if seen.insert((error.location.as_ref().map(ToString::to_string), error.message == thrown_message())) {
                match judge.finding(mishap, error) {
                    Some(draft) => drafts.push(draft),
                    None if matches!(mishap.trial, Trial::Plain) => notes.push(stopped(record, mishap, error)),
                    None => {}
                }
            }
        }
        judge.names(setting, drafts);
        drafts.extend(judge.timeout());
        notes.extend(judge.unreached());
        notes.extend(bounds(record));
        notes
    }
}

struct Judge<'j> {
    marks: &'j Landmarks,
    record: &'j Record,
    lines: &'j Lines<'j>,
}

impl Judge<'_> {
    fn finding(&self, Mishap { trial, site, end, answered }: &Mishap, error: &ScriptError) -> Option<Draft> {
        let site = site.map(|site| &self.record.sites[site]);
        let at = error.location.as_ref().and_then(|location| self.lines.offset_of(location));
        let call = site.and_then(|site| self.call(site, at));
        let span = at.map(|at| self.expression_at(at)).or(call).unwrap_or_default();
        // An error in a child workflow keeps its own place in the message.
        let said = excerpt(&if at.is_some() { error.message.clone() } else { error.to_string() }, 300);
        let is_own = at.is_some_and(|at| holds(&self.marks.own_errors, at));
        let is_crash = !is_own && ENGINE_ERRORS.iter().any(|kind| error.message.starts_with(kind));
        let hint = || error.hint.clone().unwrap_or_else(|| "run it with --dry-run to see this happen".into());
        let draft = match trial {
            _ if matches!(end, End::RanAway(_)) => {
                Draft::new(Rule::Runaway, span, format!("in a rehearsal, {said}"), hint())
            }
            Trial::Throw if !is_own && error.message == thrown_message() => {
                // A script that catches an exception and throws it again has chosen to.
                let at = at.map(|at| self.within_call(at));
                let mut positions = self.offsets(site?).chain(at);
                let fix = "use `fanfold.attempt()`, or catch the exception";
                let span = at.and_then(|at| self.spender_at(at)).unwrap_or(span);
                return (!positions.any(|at| holds(&self.marks.tries, at)))
                    .then(|| Draft::new(Rule::UncaughtThrow, span, "the script fails when this call throws", fix));
            }
            Trial::Null | Trial::FirstNull | Trial::Throw if is_crash => {
                let fix = "check for null before this, and go on without the result or return what there is";
                Draft::new(
                    Rule::NullCrash,
                    span,
                    format!("the script crashes when {}: {said}", self.failure(*trial, call)),
                    fix,
                )
            }
            Trial::Lists(0) if is_crash => {
                let message = format!("the script crashes when agents give empty lists: {said}");
                Draft::new(
                    Rule::ListCrash,
                    span,
                    message,
                    "check the list's length first, or give the schema `minItems`",
                )
            }
            Trial::Lists(items) if is_crash => {
                let message = format!("the script crashes when lists have {items} items: {said}");
                Draft::new(Rule::ListCrash, span, message, "handle any length, or give the schema `maxItems`")
            }
            Trial::Plain | Trial::Contrary | Trial::FailedCommands if !is_own => {
                let is_real = !answered && self.record.made_up_args.is_none() && is_crash;
                let is_certain = CERTAIN.iter().any(|part| said.contains(part)) && (is_crash || !said.contains("`x"));
                (is_real || is_certain)
                    .then(|| Draft::new(Rule::Crash, span, format!("the script fails: {said}"), hint()))?
            }
            _ => return None,
        };
        let cause = if *trial == Trial::Throw { "this call threw" } else { "this call gave null" };
        Some(Draft { cause: call.map(|call| (call, cause)), ..draft })
    }

    fn failure(&self, trial: Trial, call: Option<Span>) -> String {
        let call =
            call.map_or_else(|| "a call".into(), |call| format!("the call on line {}", self.lines.number(call.start)));
        format!("{call} {}", if trial == Trial::Throw { "fails" } else { "gives null" })
    }

    /// Of a call and the calls of helpers around it, the last that is written before the crash, or else the innermost.
    fn call(&self, site: &Site, crash: Option<u32>) -> Option<Span> {
        let calls = || self.offsets(site).filter_map(|at| self.spender_at(at));
        let nearest = calls().filter(|call| Some(call.start) <= crash).max_by_key(|call| call.start);
        nearest.or_else(|| calls().next()).or_else(|| Some(self.expression_at(self.offsets(site).next()?)))
    }

    /// Innermost first.
    fn offsets(&self, site: &Site) -> impl Iterator<Item = u32> {
        site.positions.iter().map(|position| self.within_call(self.lines.offset(*position)))
    }

    /// QuickJS places a template literal of several lines, and so a call that is given one, at the start of its line.
    fn within_call(&self, at: u32) -> u32 {
        let templates = &self.marks.long_templates;
        let next = templates.get(templates.partition_point(|start| *start < at)).copied();
        next.filter(|start| self.lines.before(*start).len() as u32 == start - at).unwrap_or(at)
    }

    /// QuickJS places a call at the last thing that it evaluated, which is somewhere among the arguments.
    fn spender_at(&self, at: u32) -> Option<Span> {
        let around = self.marks.spenders.iter().filter(|(call, _)| (call.start..call.end).contains(&at));
        around.min_by_key(|(call, _)| call.size()).map(|(_, callee)| *callee)
    }

    fn expression_at(&self, at: u32) -> Span {
        let around = self.marks.expressions.iter().filter(|span| (span.start..=span.end).contains(&at));
        around.min_by_key(|span| span.size()).copied().unwrap_or(Span::empty(at))
    }

    /// Models and agent types that reach a call by ways that lints cannot follow. Only those written in the script are
    /// judged, since the rest may be placeholders.
    fn names(&self, setting: &dyn Setting, drafts: &mut Vec<Draft>) {
        let mut seen: HashSet<_> = drafts.iter().map(|draft| draft.message.clone()).collect();
        let mut judged = HashSet::new();
        for site in &self.record.sites {
            let written = |name: &String| self.marks.strings.get_key_value(name).map(|(name, span)| (name, *span));
            let models = site.models.iter().filter_map(written).filter(|it| judged.insert(("model", it.0)));
            let mut found: Vec<_> = models.filter_map(|(name, span)| lints::judge_model(name, span, setting)).collect();
            let types = site.agent_types.iter().filter_map(written).filter(|it| judged.insert(("type", it.0)));
            found.extend(types.filter_map(|(name, span)| lints::judge_agent_type(name, span, setting)));
            drafts.extend(found.into_iter().filter(|draft| seen.insert(draft.message.clone())));
            if site.indirect && site.most_calls > NARROW {
                drafts
                    .extend(site.models.iter().filter_map(|model| lints::wide_frontier(model, self.call(site, None)?)));
            }
        }
    }

    fn timeout(&self) -> Option<Draft> {
        let (_, site) = self.record.under_way?;
        let span = site.and_then(|site| self.call(&self.record.sites[site], None)).unwrap_or_default();
        let message = format!("the rehearsals were stopped unfinished, after {} s of computing", MOST_CPU.as_secs());
        Some(Draft::new(
            Rule::Runaway,
            span,
            message,
            "look for a loop that never ends, or a regular expression that backtracks",
        ))
    }

    fn unreached(&self) -> Option<String> {
        let called = self.record.sites.iter().filter(|site| site.most_calls > 0);
        let reached: std::collections::BTreeSet<_> = called.filter_map(|site| self.offsets(site).next()).collect();
        let missed = self.marks.asks.iter().filter(|ask| reached.range(ask.start..ask.end).next().is_none());
        let mut lines: Vec<_> = missed.map(|ask| self.lines.number(ask.start).to_string()).collect();
        let (calls, on) =
            if lines.len() == 1 { ("the call".into(), "line") } else { (format!("{} calls", lines.len()), "lines") };
        lines.dedup();
        (!lines.is_empty()).then(|| format!("no rehearsal reached {calls} on {on} {}", excerpt(&lines.join(", "), 80)))
    }
}

fn holds(spans: &[Span], at: u32) -> bool {
    spans.iter().any(|span| (span.start..span.end).contains(&at))
}

fn thrown_message() -> String {
    format!("Error: {REHEARSED_THROW}")
}

fn stopped(record: &Record, mishap: &Mishap, error: &ScriptError) -> String {
    let line = error.location.as_ref().map(|at| format!(" on line {}", at.line)).unwrap_or_default();
    let inputs = if mishap.answered { "placeholder answers" } else { "these args" };
    let remedy = if record.made_up_args.is_some() { "; real args may take it further" } else { "" };
    format!("with {inputs} the script stops{line} ({}){remedy}", excerpt(&error.message, 160))
}

fn unfinished(Mishap { trial, end, .. }: &Mishap) -> Option<String> {
    let when = match trial {
        Trial::Lists(items) => format!("with lists of {items}"),
        Trial::Plain | Trial::Contrary => "with placeholder answers".into(),
        Trial::FailedCommands => "when commands keep failing".into(),
        _ => "when a call fails".into(),
    };
    match end {
        End::Cut(calls) => Some(format!("{when} the script had not ended after {calls} calls, and was stopped")),
        End::Stuck => Some(format!("{when} the script waits for a promise that nothing settles")),
        _ => None,
    }
}

fn bounds(record: &Record) -> Vec<String> {
    let grouped = (record.grouped > 1).then(|| {
        format!("the run is large, so up to {} call sites were failed together, which can hide a crash", record.grouped)
    });
    let mut skipped: Vec<_> = (record.skipped.iter())
        .map(|(trial, sites)| match trial {
            Trial::Null => format!("null at {sites} call sites"),
            Trial::FirstNull => format!("a single null at {sites} call sites"),
            Trial::Throw => format!("a throw at {sites} call sites"),
            Trial::Lists(0) => "empty lists".into(),
            Trial::Lists(items) => format!("lists of {items} or more"),
            Trial::Plain | Trial::Contrary => "answers of false".into(),
            Trial::FailedCommands => "commands that fail".into(),
        })
        .collect();
    skipped.dedup();
    let skipped = (!skipped.is_empty())
        .then(|| format!("the rehearsals reached their bound before trying {}", skipped.join(", ")));
    grouped.into_iter().chain(skipped).collect()
}
