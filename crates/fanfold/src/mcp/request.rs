//! What a caller asks to have launched, and how much of that the server's bounds allow.

use std::path::{Path, PathBuf};

use fanfold_core::{Cost, MCP_PREFIX, Permission, Policy, Rule, Settings};
use fanfold_script::Script;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    error::{CommandError, Result},
    flags::ArgsInput,
    purse::Balance,
    runs::RunFolder,
    site::Site,
};

/// Keeps launches from multiplying `--concurrency` without end.
const MOST_LIVE_RUNS: usize = 8;
/// In a run's folder, for a script that has no file.
pub const SCRIPT_COPY: &str = "script.js";

/// An unknown input is refused, since it may be a bound that the caller counts on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    script: Option<String>,
    script_path: Option<String>,
    name: Option<String>,
    args: Option<Value>,
    pub resume_from_run_id: Option<String>,
    max_cost: Option<f64>,
    pub max_agents: Option<u64>,
    dry_run: Option<bool>,
    without: Vec<String>,
    /// Models add these out of habit. `meta` has both.
    #[serde(rename = "title")]
    _title: IgnoredAny,
    #[serde(rename = "description")]
    _description: IgnoredAny,
}

impl Request {
    pub fn resuming(run: &RunFolder) -> Self {
        Self { resume_from_run_id: Some(run.id.clone()), ..Self::default() }
    }

    /// `None` if it names no script.
    pub fn load(&self, site: &Site) -> Result<Option<(Option<PathBuf>, Script)>> {
        let given = |input: &Option<String>| input.clone().filter(|text| !text.is_empty());
        let (path, script) = match (given(&self.script), given(&self.script_path), given(&self.name)) {
            (None, None, None) => return Ok(None),
            (Some(source), None, None) => return Ok(Some((None, Script::parse(SCRIPT_COPY, &source)?))),
            (None, Some(path), None) if path.starts_with("~/") => site.project.workflow_at(&path)?,
            // Whatever file this is, only a workflow's text is ever quoted.
            (None, Some(path), None) => site.project.workflow_at(&site.workspace.join(path).to_string_lossy())?,
            (None, None, Some(name)) => site.project.find_workflow(&name)?,
            _ => return Err(CommandError::refused("more than one script is named", ONE_SCRIPT)),
        };
        if is_draft(&path) {
            return Err(unapproved());
        }
        Ok(Some((path.is_file().then(|| site.project.in_tree(&path)), script)))
    }

    /// Clients often send JSON as text. Other text is taken as `fanfold run NAME TEXT` takes it.
    pub fn args(&self, script: &Script) -> Result<Option<Value>> {
        let Some(args) = &self.args else { return Ok(None) };
        let is_meant = |parsed: &Value| match script.meta.args.as_ref().and_then(|schema| schema["type"].as_str()) {
            Some("string") => false,
            // Text such as `1.10` stays text, unless the script says that it wants a number.
            Some("object") | None => parsed.is_object() || parsed.is_array(),
            Some(_) => true,
        };
        let parsed = args.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(is_meant);
        ArgsInput::default().resolve(parsed.or_else(|| Some(args.clone())), script)
    }

    /// The server's settings, less what this request does without, and what the run did without `before`.
    pub fn narrow(&self, mut settings: Settings, before: Option<&Settings>) -> Result<Settings> {
        let mut declined = before.map_or_else(Policy::default, |before| before.policy.clone());
        for entry in &self.without {
            match &**entry {
                "web" => declined.no_web = true,
                "net" => declined.no_net = true,
                rule => declined.without.push(declinable(rule, &settings.policy)?),
            }
        }
        let policy = &mut settings.policy;
        (policy.no_web, policy.no_net) = (policy.no_web || declined.no_web, policy.no_net || declined.no_net);
        policy.allow_web &= !policy.no_web;
        policy.allow_net &= !policy.no_net;
        if declined.no_net && policy.allows(&Permission::Net) {
            let cause = "this server runs commands unconfined, so it cannot keep them off the network";
            return Err(CommandError::refused(cause, "ask the user to start it without --no-sandbox"));
        }
        let is_declined = |rule: &Rule| {
            declined.without.iter().any(|declined| withdraws(declined, rule))
                || declined.no_web && matches!(rule, Rule::WebFetch { .. })
        };
        policy.without.extend(policy.rules.extract_if(.., |rule| is_declined(rule)));
        policy.without.extend(declined.without);
        policy.without.sort();
        policy.without.dedup();

        // Placeholders must never pass for a real run's results, nor a real run be taken for a rehearsal.
        settings.dry_run = before.map(|before| before.dry_run).or(self.dry_run).unwrap_or_default();
        if self.dry_run.is_some_and(|asked| asked != settings.dry_run) {
            return Err(CommandError::refused("a run cannot change between dry and real", "leave resumeFromRunId out"));
        }
        settings.provider = settings.provider.or_else(|| before?.provider.clone());
        Ok(settings)
    }

    /// Half by default, so that there is always something for a run beside this one.
    pub fn allowance(&self, daily: Cost, day: &Balance) -> Result<Cost> {
        if day.under_way >= MOST_LIVE_RUNS {
            let cause = format!("{MOST_LIVE_RUNS} runs are under way in this folder, which is the most at once");
            return Err(CommandError::refused(cause, "wait for one, or do more in one script"));
        }
        let left = daily - day.spent;
        match self.max_cost.map(Cost::from_dollars) {
            None => Ok(Cost::from_nanos(left.nanos() / 2)),
            Some(asked) if asked <= left => Ok(asked),
            Some(asked) => Err(CommandError::refused(
                format!("maxCost is {asked}, and {left} is left of the server's {daily} for any 24 hours"),
                "ask for less, or wait for runs under way; only the user can raise --max-cost of `fanfold mcp`",
            )),
        }
    }
}

const ONE_SCRIPT: &str = "give one of script, scriptPath or name";

pub fn no_script() -> CommandError {
    CommandError::refused("no script is named", ONE_SCRIPT)
}

pub fn unapproved() -> CommandError {
    let cause = "that is a draft of `fanfold do`, which the user has not approved";
    CommandError::refused(cause, "ask the user to go on with `fanfold resume`")
}

/// Whether the file lies in the folder of a run that is still drafting.
fn is_draft(path: &Path) -> bool {
    let run = path.canonicalize().ok().and_then(|path| Some(RunFolder::at(path.parent()?.into())));
    let launch = run.filter(RunFolder::exists).and_then(|run| run.state().ok()?.launch);
    launch.is_some_and(|launch| launch.settings.drafting)
}

/// The rule in an entry of `without`. One that would take nothing away is refused, since the caller counts on it.
fn declinable(entry: &str, granted: &Policy) -> Result<Rule> {
    let refuse = |cause| {
        let remedy = "give `web`, `net`, a rule such as Bash(gh *), or mcp__SERVER; a script narrows an agent's tools";
        CommandError::refused(cause, remedy)
    };
    let rule = entry.parse().map_err(refuse)?;
    let is_server = entry.trim().strip_prefix(MCP_PREFIX).is_some_and(|name| !name.contains("__"));
    if is_server || program(&rule).is_some() || granted.rules.contains(&rule) {
        return Ok(rule);
    }
    Err(refuse(format!("`{rule}` is not a permission that a run can do without")))
}

/// The first word of a rule for commands.
fn program(rule: &Rule) -> Option<&str> {
    let Rule::Tool(rule) = rule else { return None };
    rule.command()?.split([' ', ':']).next()
}

/// Patterns can overlap in many ways, so doing without one does without every rule for its program.
fn withdraws(declined: &Rule, granted: &Rule) -> bool {
    declined == granted
        || program(declined).zip(program(granted)).is_some_and(|(one, other)| one == other || one.contains('*'))
}
