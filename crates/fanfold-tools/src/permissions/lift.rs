//! Letting a command out of the sandbox, because the operator's rules match all of it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use fanfold_core::{Footprint, Permission, Policy, Rule, Sandbox, ToolRule};

use crate::{
    Access, Setup,
    bounds::{Bounds, real_path},
    command::{Line, Part, Shape, Word, is_interpreter, plain},
    environment::{self, DEFAULT_PATH, Environment},
    helper::Job,
    sandbox::{Restriction, trusted_program},
};

/// Keeps long commands, which no rule is written for, from swelling the journal.
const MAX_NOTED_BYTES: usize = 2_000;
/// The endings of variables that say where to load code from.
const SEARCH_PATHS: [&str; 5] = ["PATH", "BASH_ENV", "PERL5LIB", "PYTHONHOME", "RUBYLIB"];

pub(crate) enum Lift {
    /// No rule is about this command.
    Unasked,
    /// What to run. It is put together from the words that were judged, so the shell cannot read it another way.
    Out(String),
    /// A rule is about it, but it stays in the sandbox for this reason.
    Kept(&'static str),
}

/// A rule that leaves the program open lifts nothing.
fn patterns<'a>(rules: impl Iterator<Item = &'a ToolRule>) -> Vec<&'a str> {
    let names_program = |pattern: &&str| pattern.split(' ').next().is_some_and(|program| !program.contains('*'));
    rules.filter_map(ToolRule::command).filter(names_program).collect()
}

pub(crate) fn decide(bounds: &Bounds, command: &str, access: Access) -> Lift {
    let policy = &bounds.setup.policy;
    let patterns = patterns(policy.tool_rules());
    if patterns.is_empty() || policy.sandbox == Sandbox::Off && !access.read_only {
        return Lift::Unasked;
    }
    let line = Line::parse(command);
    if !patterns.iter().any(|pattern| is_about(&line, pattern)) {
        return Lift::Unasked;
    }
    if access.read_only {
        return Lift::Kept("this agent is read-only, or held to its `files`");
    }
    if !is_literal(&line) {
        return Lift::Kept("only plain words are let out, with no variable, substitution or wildcard");
    }
    let mut script = String::new();
    for part in &line.parts {
        let is_allowed = |words: &&[Word]| patterns.iter().any(|pattern| part.is_allowed(words, pattern));
        let Some(matched) = part.layers().find(is_allowed) else {
            return Lift::Kept("rules must match every part of it, and show each redirection and assignment");
        };
        let Some(words) = pinned(bounds, part, matched) else {
            return Lift::Kept("its program is missing, or it runs or writes through a file that agents can change");
        };
        script = if script.is_empty() {
            part.render(&words)
        } else {
            format!("{script} {} {}", part.joiner, part.render(&words))
        };
    }
    Lift::Out(script)
}

impl Lift {
    /// For a command that may have failed: the denial, if a rule was meant to let it out. Otherwise it notes what rule
    /// would, so that the call runs again once there is one.
    pub fn explain(
        &self,
        policy: &Policy,
        command: &str,
        access: Access,
        footprint: &mut Footprint,
    ) -> Option<(String, Option<Permission>)> {
        match self {
            Self::Kept(reason) if footprint.command_failed => {
                return Some((format!("the command ran in the sandbox despite --allow: {reason}"), None));
            }
            Self::Unasked if !access.read_only && policy.sandbox != Sandbox::Off => {}
            _ => return None,
        }
        let line = Line::parse(command);
        let is_declined =
            |rule: &&Rule| matches!(rule, Rule::Tool(rule) if rule.command().is_some_and(|it| is_about(&line, it)));
        if let Some(rule) = policy.without.iter().find(is_declined).filter(|_| footprint.command_failed) {
            let need = Permission::Rule(rule.clone());
            return Some((format!("the command ran in the sandbox because of {}", need.opposite_flag()), Some(need)));
        }
        if is_literal(&line) && command.len() <= MAX_NOTED_BYTES {
            let parts = line.parts.iter().filter_map(|part| part.layers().last().map(plain));
            footprint.wanted.push(Permission::Command(parts.collect()));
        }
        None
    }
}

fn is_about(line: &Line, pattern: &str) -> bool {
    line.parts.iter().any(|part| {
        let bare = Part { words: part.words.clone(), ..Part::default() };
        part.layers().any(|words| part.is_allowed(words, pattern) || bare.is_allowed(words, pattern))
    })
}

fn is_literal(line: &Line) -> bool {
    let is_literal = |part: &Part| {
        let targets = part.redirects.iter().map(|redirect| &redirect.target);
        !part.words.is_empty() && part.assignments.iter().chain(&part.words).chain(targets).all(Word::is_known)
    };
    line.shape == Shape::Flat && !line.parts.is_empty() && line.parts.iter().all(is_literal)
}

/// The part's words, with the full path of each program up to the `matched` one. `None` if an agent could have
/// planted any of it.
fn pinned(bounds: &Bounds, part: &Part, matched: &[Word]) -> Option<Vec<String>> {
    let mut words: Vec<_> = part.words.iter().map(|word| word.text.clone()).collect();
    for layer in part.layers() {
        let program = layer.first()?;
        let path = if program.text.contains('/') {
            Some(bounds.workspace.join(&program.text)).filter(|path| !is_plantable(bounds, path))?
        } else {
            trusted_program(&program.text, bounds)?
        };
        let is_planted = |word: &Word| {
            let path = bounds.workspace.join(&word.text);
            path.exists() && is_plantable(bounds, &path)
        };
        if is_interpreter(program) && layer[1..].iter().any(is_planted) {
            return None;
        }
        if layer.len() >= matched.len() {
            words[part.words.len() - layer.len()] = path.into_os_string().into_string().ok()?;
        }
    }
    // A link in the place of a file that the rule shows would lead the redirection anywhere.
    let files = part.redirects.iter().filter(|it| !it.is_harmless()).map(|it| bounds.workspace.join(&it.target.text));
    files.into_iter().all(|file| real_path(&file) == file || !is_plantable(bounds, &file)).then_some(words)
}

/// Whether agents can write at `path`, or at any step on the way to it.
pub(crate) fn is_plantable(bounds: &Bounds, path: &Path) -> bool {
    let is_theirs = |path: &Path| bounds.is_writable(path) || path.starts_with(&bounds.scratch);
    !path.is_absolute() || path.ancestors().any(|step| is_theirs(&real_path(step)))
}

/// `PATH` for what runs outside the sandbox.
fn trusted_path(bounds: &Bounds) -> OsString {
    let folders = std::env::split_paths(bounds.setup.variable("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    let kept: Vec<PathBuf> = folders.filter(|folder| !is_plantable(bounds, folder)).collect();
    std::env::join_paths(kept).ok().filter(|path| !path.is_empty()).unwrap_or_else(|| DEFAULT_PATH.into())
}

/// Keeps what runs outside the sandbox from finding its code where agents write.
pub(crate) fn avoid_planted_code(bounds: &Bounds, environment: &mut Environment) {
    environment.retain(|name, value| {
        let is_search_path = SEARCH_PATHS.iter().any(|ending| name.as_encoded_bytes().ends_with(ending.as_bytes()));
        !is_search_path || !std::env::split_paths(value).any(|folder| is_plantable(bounds, &folder))
    });
    environment.insert("PATH".into(), trusted_path(bounds));
    // Otherwise `python -c` and `python -m` look in the working folder first.
    environment.insert("PYTHONSAFEPATH".into(), "1".into());
}

pub(crate) fn job(bounds: &Bounds, script: &str) -> Job {
    let policy = Policy { allow_net: true, ..Policy::clone(&bounds.setup.policy) };
    let setup = Setup { policy: policy.into(), ..Setup::clone(&bounds.setup) };
    let mut environment: Environment = environment::for_commands(&setup, &bounds.tmp);
    avoid_planted_code(bounds, &mut environment);
    Job {
        program: trusted_program("bash", bounds).map_or("/bin/sh".into(), OsString::from),
        arguments: vec!["-c".into(), script.into()],
        environment: environment.into_iter().collect(),
        folder: bounds.workspace.clone().into(),
        restriction: Restriction::None,
        converses: false,
        input: None,
    }
}
