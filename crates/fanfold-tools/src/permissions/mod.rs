//! Permission rules: what settings files and a call's options forbid, and what `--allow` lets out of the sandbox.

mod fences;
pub(crate) mod lift;
mod paths;

use std::path::Path;

use fanfold_core::{
    Ban, Clamp, HookEvent, Permission, Rule, Sandbox, Skill, ToolRule, command_fits, excerpt, wildcard,
};
pub(crate) use fences::Fences;
use reqwest::Url;
use serde_json::Value;

use self::paths::{Anchors, PathPattern};
use crate::{
    Setup, Tool,
    bounds::Bounds,
    command::{Fit, Part, Reach, UNKNOWN, base_name, first_outside},
    rejection::Rejection,
};

const SHOWN_CHARACTERS: usize = 120;

/// The bans that the operator has not answered with `--allow`. Deny rules come first.
fn in_force(setup: &Setup) -> impl Iterator<Item = &Ban> {
    let is_answered = |ban: &Ban| setup.policy.tool_rules().any(|rule| *rule == ban.rule);
    let bans = setup.guards.bans.iter();
    bans.clone().filter(|ban| !ban.asks).chain(bans.filter(move |ban| ban.asks && !is_answered(ban)))
}

fn refusal(ban: &Ban, what: &str) -> Rejection {
    let Ban { rule, source, .. } = ban;
    if !ban.asks {
        return Rejection::forbidden(format!("the rule {rule} in {source} forbids {what}"));
    }
    let need = Permission::Rule(Rule::Tool(rule.clone()));
    let more = if rule.command().is_some() { ", which also runs such commands outside the sandbox" } else { "" };
    asking(ban, what, need, more)
}

fn asking(Ban { rule, source, .. }: &Ban, what: &str, need: Permission, more: &str) -> Rejection {
    let flag = need.flag().unwrap_or_default();
    let reason = format!(
        "the rule {rule} in {source} asks before {what}, and nobody can be asked; the operator can pass {flag}{more}"
    );
    Rejection::Denied { reason, needs: Some(need) }
}

fn outside(clamp: &Clamp, what: &str) -> Rejection {
    let rules: Vec<_> = clamp.patterns.iter().map(|pattern| format!("{}({pattern})", clamp.tool)).collect();
    let rules = if rules.is_empty() { "nothing".into() } else { rules.join(", ") };
    Rejection::forbidden(format!(
        "`{}` is outside {}, which allows {rules}",
        excerpt(what, SHOWN_CHARACTERS),
        clamp.source
    ))
}

/// A rule for Read also holds for the tools that search, and one for Edit also for Write.
fn concerns(rule: &ToolRule, tool: Tool) -> bool {
    rule.names(tool.name()) || matches!((&*rule.tool, tool), ("Read", Tool::Grep | Tool::Glob) | ("Edit", Tool::Write))
}

impl Setup {
    /// The reason why no agent has this tool, if a deny rule names it whole.
    pub fn withholds(&self, tool: Tool) -> Option<String> {
        let ban =
            self.guards.bans.iter().find(|ban| !ban.asks && ban.rule.pattern.is_none() && concerns(&ban.rule, tool))?;
        Some(format!("the rule {} in {} forbids this tool", ban.rule, ban.source))
    }

    /// A rule or a hook that would not hold for a program with tools of its own. Bans on paths do, through mounts.
    pub fn beyond_guests(&self) -> Option<String> {
        let is_mounted = |ban: &Ban| fences::hides(ban).is_some() && self.policy.sandbox == Sandbox::Full;
        let applies = |ban: &&Ban| !is_mounted(ban) && Tool::ALL.iter().any(|tool| concerns(&ban.rule, *tool));
        let ban = in_force(self).find(applies).map(|ban| format!("the rule {} in {}", ban.rule, ban.source));
        let hook = self.guards.hooks.iter().find(|hook| hook.event == HookEvent::PreToolUse && !hook.tools.is_empty());
        ban.or_else(|| Some(format!("the PreToolUse hook `{}`", excerpt(&hook?.command, SHOWN_CHARACTERS))))
    }

    fn clamps(&self, tool: Tool) -> impl Iterator<Item = &Clamp> {
        self.guards.clamps.iter().filter(move |clamp| clamp.tool == tool.name())
    }
}

/// Judges a call before it runs. The file tools meet the bans on paths later, in the bounds, and WebFetch those on hosts.
pub(crate) fn judge(bounds: &Bounds, tool: Tool, input: &Value) -> Result<(), Rejection> {
    let setup = &*bounds.setup;
    let whole = |asks: bool| {
        let is_whole = |ban: &&Ban| ban.asks == asks && ban.rule.pattern.is_none() && concerns(&ban.rule, tool);
        in_force(setup).find(is_whole).map_or(Ok(()), |ban| Err(refusal(ban, &format!("using {}", tool.name()))))
    };
    whole(false)?;
    let subject = subject(tool, input);
    match tool {
        Tool::WebFetch => {
            return Url::parse(subject).map_or(Ok(()), |url| judge_host(setup, url.host_str().unwrap_or_default()));
        }
        Tool::Bash => judge_command(bounds, subject)?,
        // Judged once its name is resolved.
        Tool::Skill => {}
        _ => {
            if tool == Tool::WebSearch {
                let ban =
                    in_force(setup).find(|ban| ban.rule.pattern.is_some() && fits(bounds, &ban.rule, tool, input));
                ban.map_or(Ok(()), |ban| Err(refusal(ban, "this search")))?;
            }
            for clamp in setup.clamps(tool) {
                if !clamp.patterns.iter().any(|pattern| covers(bounds, pattern, tool, input, false)) {
                    return Err(outside(clamp, subject));
                }
            }
        }
    }
    whole(true)
}

/// A pattern cannot be told to fit an MCP tool's arguments, so a ban that has one holds for every call.
pub(crate) fn judge_mcp(setup: &Setup, tool: &str) -> Result<(), Rejection> {
    in_force(setup).find(|ban| ban.rule.names(tool)).map_or(Ok(()), |ban| Err(refusal(ban, &format!("using {tool}"))))
}

/// A rule may use either of a skill's names.
pub(crate) fn judge_skill(setup: &Setup, skill: &Skill) -> Result<(), Rejection> {
    let fits = |pattern: &String| [&skill.name].into_iter().chain(&skill.alias).any(|name| skill_fits(pattern, name));
    let is_about_it = |ban: &&Ban| concerns(&ban.rule, Tool::Skill) && ban.rule.pattern.as_ref().is_some_and(fits);
    in_force(setup).find(is_about_it).map_or(Ok(()), |ban| Err(refusal(ban, "this skill")))?;
    let mut clamps = setup.clamps(Tool::Skill);
    clamps.find(|clamp| !clamp.patterns.iter().any(fits)).map_or(Ok(()), |clamp| Err(outside(clamp, &skill.name)))
}

/// `name *` and `name:*` also stand for the skill with any arguments.
fn skill_fits(pattern: &str, name: &str) -> bool {
    command_fits(pattern, name) || pattern.strip_suffix(":*") == Some(name)
}

/// Whether a rule fits a call, or may.
pub(crate) fn fits(bounds: &Bounds, rule: &ToolRule, tool: Tool, input: &Value) -> bool {
    concerns(rule, tool) && rule.pattern.as_ref().is_none_or(|pattern| covers(bounds, pattern, tool, input, true))
}

fn covers(bounds: &Bounds, pattern: &str, tool: Tool, input: &Value, is_ban: bool) -> bool {
    let subject = subject(tool, input);
    match tool {
        Tool::Bash => {
            let reach = Reach::of(subject);
            reach.is_unclear || reach.parts.iter().any(|part| part.fit(pattern) != Fit::No)
        }
        Tool::WebFetch => Url::parse(subject).is_ok_and(|url| host_fits(pattern, url.host_str().unwrap_or_default())),
        Tool::WebSearch => wildcard(pattern, subject),
        Tool::Skill => skill_fits(pattern, subject.trim().trim_start_matches('/')),
        _ => {
            // The start of Glob's pattern is part of its path.
            let glob = input["pattern"].as_str().filter(|_| tool == Tool::Glob).unwrap_or_default();
            let path = Path::new(subject).join(glob.split(['*', '?', '[', '{']).next().unwrap_or_default());
            let anchors =
                Anchors { workspace: &bounds.workspace, root: &bounds.workspace, home: bounds.home.as_deref() };
            let place = bounds.locate(&path.to_string_lossy());
            place.is_ok_and(|place| PathPattern::new(pattern, anchors, is_ban).covers(&place.seen))
        }
    }
}

fn subject(tool: Tool, input: &Value) -> &str {
    let field = match tool {
        Tool::Read | Tool::Edit | Tool::Write => "file_path",
        Tool::Grep | Tool::Glob => "path",
        Tool::Bash => "command",
        Tool::WebFetch => "url",
        Tool::WebSearch => "query",
        Tool::Skill => "skill",
    };
    input[field].as_str().filter(|text| !text.is_empty()).unwrap_or(".")
}

/// For each step of a redirect too.
pub(crate) fn judge_host(setup: &Setup, host: &str) -> Result<(), Rejection> {
    let is_fitting = |ban: &&Ban| {
        ban.rule.names(Tool::WebFetch.name())
            && ban.rule.pattern.as_ref().is_none_or(|pattern| host_fits(pattern, host))
            && !(ban.asks && setup.policy.names_host(host))
    };
    if let Some(ban) = in_force(setup).find(is_fitting) {
        let (what, need) = (format!("fetching from {host}"), Permission::Rule(Rule::WebFetch { host: host.into() }));
        return Err(if ban.asks { asking(ban, &what, need, "") } else { refusal(ban, &what) });
    }
    let mut clamps = setup.clamps(Tool::WebFetch);
    let clamp = clamps.find(|clamp| !clamp.patterns.iter().any(|pattern| host_fits(pattern, host)));
    clamp.map_or(Ok(()), |clamp| Err(outside(clamp, host)))
}

fn host_fits(pattern: &str, host: &str) -> bool {
    let written = pattern.trim_start_matches("domain:").trim().to_lowercase();
    let parsed = Url::parse(&format!("http://{written}")).ok();
    let pattern = parsed.as_ref().and_then(Url::host_str).unwrap_or(&written);
    wildcard(pattern.trim_end_matches('.'), host.trim_end_matches('.'))
}

fn judge_command(bounds: &Bounds, command: &str) -> Result<(), Rejection> {
    let setup = &*bounds.setup;
    for clamp in setup.clamps(Tool::Bash) {
        let patterns: Vec<_> = clamp.patterns.iter().map(String::as_str).collect();
        first_outside(command, &patterns).map_or(Ok(()), |piece| Err(outside(clamp, &piece)))?;
    }
    let bans: Vec<_> = in_force(setup).filter_map(|ban| Some((ban, ban.rule.command()?))).collect();
    if bans.is_empty() && bounds.fences.is_empty() {
        return Ok(());
    }
    let reach = Reach::of(command);
    bounds.fences.check(&bounds.workspace, &bounds.workspace, false, bounds)?;
    reach.parts.iter().try_for_each(|part| check_named_files(bounds, part))?;

    let is_answered = |part: &Part| {
        setup.policy.tool_rules().filter_map(ToolRule::command).any(|rule| part.is_allowed(&part.words, rule))
    };
    let quote = |text: &str| format!("`{}`", excerpt(text, SHOWN_CHARACTERS));
    let fitting = |(ban, pattern): &(&Ban, &str), fit: Fit| {
        let mut parts = reach.parts.iter().filter(|part| !(ban.asks && is_answered(part)));
        let part = parts.find(|part| part.fit(pattern) == fit).map(Part::shown);
        // A rule such as `curl * | sh` is about the line as a whole.
        let is_whole = match fit {
            Fit::Yes => pattern.contains(['|', ';', '&']) && command_fits(pattern, command.trim()),
            _ => reach.is_unclear,
        };
        let piece = quote(&part.or(is_whole.then(|| command.to_owned()))?);
        let doubt = " (what it runs cannot be told beforehand, so write it out plainly)";
        Some(refusal(ban, &format!("{piece}{}", if fit == Fit::Yes { "" } else { doubt })))
    };
    let order = [(false, Fit::Yes), (false, Fit::Perhaps), (true, Fit::Yes), (true, Fit::Perhaps)];
    let first = |(asks, fit)| bans.iter().filter(|ban| ban.0.asks == asks).find_map(|ban| fitting(ban, fit));
    order.into_iter().find_map(first).map_or(Ok(()), Err)
}

/// The mounts are what holds. This says why at once, where a command would otherwise just find a file empty, and it
/// is all there is for a command outside the sandbox.
fn check_named_files(bounds: &Bounds, part: &Part) -> Result<(), Rejection> {
    let only_prints = part.words.first().is_some_and(|program| ["echo", "printf"].contains(&base_name(program)));
    let arguments = part.words.iter().skip(1).filter(|_| !only_prints).map(|word| (&word.text, false));
    let targets = part.redirects.iter().filter(|it| !it.is_harmless());
    for (text, writing) in arguments.chain(targets.map(|it| (&it.target.text, it.operator.contains('>')))) {
        let value = text.split_once('=').map_or(&**text, |(_, value)| value).trim_start_matches('@');
        for place in [&**text, value].into_iter().filter(|it| !it.contains(UNKNOWN)).flat_map(|it| bounds.locate(it)) {
            if writing || bounds.setup.guards.left_behind || place.host.exists() {
                bounds.check_fences(&place, writing)?;
            }
        }
    }
    Ok(())
}
