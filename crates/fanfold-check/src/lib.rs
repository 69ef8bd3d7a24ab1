//! Lints and rehearsals of a workflow script, which spend nothing.
//!
//! [`check`] reads the syntax tree, then has a child process that calls [`serve`] run the script over and over with
//! placeholder answers, failing each call site in turn.

mod args;
mod finding;
mod lines;
mod lints;
mod rehearsal;
mod rule;
mod shape;
mod silence;
mod tree;

use std::{collections::HashSet, io, process::Command, sync::Arc};

use fanfold_core::{AgentDefinition, CheckConfig, Level, ScriptError};
use fanfold_script::{Script, WorkflowRef};
use finding::Draft;
pub use finding::{Cause, Finding, Place};
use lines::Lines;
pub use rehearsal::serve;
use rehearsal::{Args, Brief, Landmarks};
pub use rule::Rule;
use serde::Serialize;
use serde_json::Value;
pub use shape::{Growth, Row, Shape, Size};
use tree::Tree;

/// The project that a script is checked in.
pub trait Setting: Sync {
    fn config(&self) -> &CheckConfig;
    /// For calls that name none.
    fn default_model(&self) -> &str;
    /// Says why, if the name means no model.
    fn model(&self, name: &str) -> Result<(), String>;
    fn agent_type(&self, name: &str) -> Result<Arc<AgentDefinition>, String>;
    fn workflow(&self, reference: &WorkflowRef) -> Result<Script, ScriptError>;
    /// A command that calls [`serve`].
    fn rehearser(&self) -> Command;
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// In the order of the script.
    pub findings: Vec<Finding>,
    /// What the rehearsals could not show.
    pub notes: Vec<String>,
    pub shape: Shape,
    pub rehearsals: usize,
    /// What the rehearsals ran with, if no args were given and the script takes some.
    pub made_up_args: Option<Value>,
}

impl Report {
    /// For a script that does not parse, or args that do not fit it.
    pub fn invalid(file: &str, error: ScriptError) -> Self {
        Self { findings: vec![Finding::invalid(file, error)], ..Self::default() }
    }

    pub fn count(&self, severity: Level) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// What is kept of the syntax tree.
struct Reading {
    drafts: Vec<Draft>,
    silenced: HashSet<(Rule, usize)>,
    landmarks: Landmarks,
    brief: Brief,
}

/// With no `args`, some are made up. Fails only if there is no room for a thread.
pub async fn check(script: &Script, args: Option<&Value>, setting: &dyn Setting) -> io::Result<Report> {
    let lines = Lines::of(script);
    let Reading { mut drafts, silenced, landmarks, brief } = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(script.stack_to_parse());
        let reading = thread.spawn_scoped(scope, || read(script, args, &lines, setting))?.join();
        io::Result::Ok(reading.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;

    let mut report = Report::default();
    match rehearsal::rehearse(&brief, setting).await {
        Ok(record) => {
            report.notes = landmarks.judge(&record, &lines, setting, &mut drafts);
            (report.shape, report.rehearsals) = (record.shape(setting), record.runs);
            report.made_up_args = record.made_up_args;
        }
        Err(error) => {
            let (message, fix) =
                (format!("there were no rehearsals: {error}"), "look for data that is nested very deeply");
            drafts.push(Draft::new(Rule::Runaway, oxc_span::Span::default(), message, fix));
        }
    }
    drop_echoes(&mut drafts, &lines, setting.config());
    drafts.retain(|draft| !silenced.contains(&(draft.rule, lines.number(draft.span.start))));
    report.findings = drafts.into_iter().filter_map(|draft| draft.finish(&lines, setting.config())).collect();
    Ok(report)
}

fn read(script: &Script, args: Option<&Value>, lines: &Lines, setting: &dyn Setting) -> Reading {
    let allocator = oxc_allocator::Allocator::default();
    let tree = Tree::parse(&allocator, &script.source);
    let mut drafts = lints::run(&tree, &script.meta, setting);
    let args = match args {
        Some(args) => vec![Args::Given(args.clone())],
        None => {
            args::candidates(&tree, &script.meta).into_iter().map(|it| it.map_or(Args::Absent, Args::MadeUp)).collect()
        }
    };
    Reading {
        silenced: silence::silenced(&tree, lines, &mut drafts),
        drafts,
        landmarks: Landmarks::of(&tree),
        brief: Brief { script: script.clone(), args, nodes: tree.nodes().len() },
    }
}

/// Sorts the drafts, and keeps one where a lint and a rehearsal found the same fault.
fn drop_echoes(drafts: &mut Vec<Draft>, lines: &Lines, config: &CheckConfig) {
    drafts.sort_by_key(|draft| (draft.span.start, draft.rule));
    drafts.dedup_by_key(|draft| (draft.span.start, draft.rule));
    let found: HashSet<_> = drafts.iter().map(|draft| (draft.rule, lines.number(draft.span.start))).collect();
    let has_promises = drafts.iter().any(|draft| draft.rule == Rule::PromiseInParallel);
    drafts.retain(|draft| {
        let beside = |rule: Rule| found.contains(&(rule, lines.number(draft.span.start)));
        match draft.rule {
            Rule::UnguardedResult => {
                !beside(Rule::NullCrash) || config.rules.get(Rule::NullCrash.name()) == Some(&Level::Off)
            }
            Rule::UncaughtThrow => !beside(Rule::BareAwait),
            _ if has_promises && draft.message.contains("parallel() takes functions") => false,
            _ if draft.message.contains("must repeat itself") && beside(Rule::ClockOrChance) => false,
            Rule::Crash => !beside(Rule::UnknownGlobal),
            Rule::NullCrash | Rule::ListCrash => {
                !(draft.message.contains("is not defined") && beside(Rule::UnknownGlobal))
            }
            _ => true,
        }
    });
}
