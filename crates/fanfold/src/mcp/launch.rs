//! Checking a caller's script, and starting or resuming it within the server's bounds.

use std::path::PathBuf;

use fanfold_core::{Cost, Level, Policy, Rule, Settings};
use fanfold_script::Script;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Server, refuse_inside_a_run, tools};
use crate::{
    checking,
    commands::detach,
    error::{CommandError, Result},
    launch::Order,
    purse::{Balance, unwritable},
    revisit::Revisit,
    runs::{RunFolder, Runs},
    site::Site,
    ui::{self, Paint},
};

/// Keeps launches from multiplying `--concurrency` without end.
const MOST_LIVE_RUNS: usize = 8;
/// In a run's folder, for a script that has no file.
const SCRIPT_COPY: &str = "script.js";

/// An unknown input is refused, since it may be a bound that the caller counts on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    script: Option<String>,
    script_path: Option<String>,
    name: Option<String>,
    args: Option<Value>,
    resume_from_run_id: Option<String>,
    max_cost: Option<f64>,
    max_agents: Option<u64>,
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
    fn load(&self, site: &Site) -> Result<Option<(Option<PathBuf>, Script)>> {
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
        Ok(Some((path.is_file().then(|| site.project.in_tree(&path)), script)))
    }

    /// Clients often send JSON as text.
    fn args(&self, script: &Script) -> Option<Value> {
        let (args, declared) = (self.args.as_ref()?, script.meta.args.as_ref().and_then(|schema| schema.get("type")));
        // Text such as `1.10` stays text, unless the script says that it wants something else.
        let is_meant = |parsed: &Value| declared.map_or(parsed.is_object() || parsed.is_array(), |it| it != "string");
        let parsed = args.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(is_meant);
        parsed.or_else(|| Some(args.clone()))
    }

    /// The server's settings, less what this request does without, and what the run did without `before`.
    fn narrow(&self, mut settings: Settings, before: Option<&Settings>) -> Result<Settings> {
        let mut declined = before.map_or_else(Policy::default, |before| before.policy.clone());
        for entry in &self.without {
            match &**entry {
                "web" => declined.no_web = true,
                "net" => declined.no_net = true,
                rule => declined.without.push(rule.parse().map_err(|cause| {
                    CommandError::refused(cause, "give `web`, `net`, a rule such as Bash(gh *), or mcp__SERVER")
                })?),
            }
        }
        let policy = &mut settings.policy;
        (policy.no_web, policy.no_net) = (policy.no_web || declined.no_web, policy.no_net || declined.no_net);
        policy.allow_web &= !policy.no_web;
        policy.allow_net &= !policy.no_net;
        if declined.no_net && policy.allows(&fanfold_core::Permission::Net) {
            let cause = "this server runs commands unconfined, so it cannot keep them off the network";
            return Err(CommandError::refused(cause, "ask the user to start it without --no-sandbox"));
        }
        let is_declined =
            |rule: &Rule| declined.without.contains(rule) || declined.no_web && matches!(rule, Rule::WebFetch { .. });
        policy.rules.retain(|rule| !is_declined(rule));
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
    fn allowance(&self, daily: Cost, day: &Balance) -> Result<Cost> {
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

fn no_script() -> CommandError {
    CommandError::refused("no script is named", ONE_SCRIPT)
}

impl Server {
    pub(super) async fn check(&self, request: Request) -> Result<String> {
        let settings = Settings { dry_run: true, ..self.settings.clone() };
        let site = Site::open(&self.machine, &self.machine.cwd, &settings, &self.ui)?;
        let (_, script) = request.load(&site)?.ok_or_else(no_script)?;
        let report = checking::check(&site, Ok(&script), request.args(&script).as_ref()).await?;
        Ok(ui::check::report(Paint::PLAIN, &report))
    }

    pub(super) async fn launch(&self, request: Request) -> Result<Value> {
        self.launch_revisiting(request, Revisit::default()).await
    }

    pub(super) async fn launch_revisiting(&self, request: Request, revisit: Revisit) -> Result<Value> {
        refuse_inside_a_run()?;
        let resumed = request.resume_from_run_id.as_deref().filter(|id| !id.is_empty()).map(|id| self.find(id));
        let resumed = resumed.transpose()?.map(|run| run.lock().map(|lock| (run, lock))).transpose()?;
        let mut order = Order { revisit, ..self.order(&request, resumed.as_ref().map(|(run, _)| run))? };
        let report = checking::check(&order.site, Ok(&order.script), order.args.as_ref()).await?;
        let findings = ui::check::findings(Paint::PLAIN, &report.findings);
        if report.count(Level::Error) > 0 {
            let cause = format!("the script has errors, so nothing was started\n\n{findings}\n");
            return Err(CommandError::refused(cause, "mend them, and launch it again"));
        }

        let router = order.router()?;
        let agents = order.agent_ceiling(&router);
        order.settings.max_agents = request.max_agents.map(|asked| asked.min(agents)).or(order.settings.max_agents);
        let is_new = resumed.is_none();
        let (run, lock, journal) = match resumed {
            Some((run, lock)) => (run.clone(), lock, run.journal()?),
            None => Runs::new(&self.machine).create()?,
        };
        let past = journal.past()?;
        let allowance = |day| request.allowance(self.settings.max_cost, &day);
        order.settings.max_cost = (self.purse())
            .and_then(|mut purse| purse.draw((&run, &past.state), |other| !other.is_live(), allowance))
            .inspect_err(|_| drop(is_new.then(|| run.remove())))?;
        if order.script_path.is_none() {
            let copy = run.path.join(SCRIPT_COPY);
            std::fs::write(&copy, &*order.script.source).map_err(|error| unwritable(&copy, &error))?;
            order.script_path = Some(copy);
        }
        self.notify.as_ref().map_or(Ok(()), |notify| notify.keep(&run))?;

        let leg = order.leg(past, &router);
        let mut reply = json!({
            "runId": run.id,
            "status": "running",
            "scriptPath": order.script_path.as_deref().map(|path| path.to_string_lossy()),
            "maxCostUsd": order.settings.max_cost,
            "next": format!("Call {} with this runId.", tools::WAIT),
        });
        let warnings: Vec<_> = leg.notices.iter().chain(Some(&findings).filter(|it| !it.is_empty())).collect();
        if !warnings.is_empty() {
            reply["warnings"] = json!(warnings);
        }
        detach::launch(leg, &run, lock, journal, detach::Log::Own, &self.machine)?;
        Ok(reply)
    }

    /// A resumed run brings its script and args. Its permissions and ceilings are the server's, whatever it had before.
    fn order(&self, request: &Request, resumed: Option<&RunFolder>) -> Result<Order> {
        let before = resumed.map(RunFolder::state).transpose()?.and_then(|state| state.launch);
        if let Some(series) = before.as_ref().and_then(|launch| launch.settings.series.as_ref()) {
            let cause = format!("that run belongs to the series {}", series.id);
            return Err(CommandError::refused(cause, "ask the user to go on with `fanfold resume`"));
        }
        if before.as_ref().is_some_and(|launch| launch.settings.drafting) {
            let cause = "that run is a draft that the user has not approved";
            return Err(CommandError::refused(cause, "ask the user to go on with `fanfold resume`"));
        }
        let settings = request.narrow(self.settings.clone(), before.as_ref().map(|launch| &launch.settings))?;
        let site = Site::open(&self.machine, &self.machine.cwd, &settings, &self.ui).map_err(for_the_user)?;
        let earlier = resumed.zip(before).map(|(run, launch)| Order::recall(site.clone(), &launch, &run.journal()?));
        let earlier = earlier.transpose()?;
        let (script_path, script) = match (request.load(&site)?, &earlier) {
            (Some(loaded), _) => loaded,
            (None, Some(Order { script_path: Some(path), .. })) if site.project.source_of(path).is_file() => {
                (Some(path.clone()), site.project.workflow_at(&path.to_string_lossy())?.1)
            }
            (None, Some(earlier)) => (None, earlier.script.clone()),
            (None, None) => return Err(no_script()),
        };
        let args = request.args(&script).or_else(|| earlier?.args);
        script.check_args(args.as_ref())?;
        if let Some(unsettled) = script.meta.unsettled(&settings) {
            let remedy = format!("ask the user to add {} to `fanfold mcp`, or name it in `without`", unsettled.flags());
            return Err(CommandError::refused(unsettled, remedy));
        }
        Ok(Order { site, script, script_path, args, settings, revisit: Revisit::default() })
    }
}

/// Trust and config are the user's to settle, and a caller with a shell might otherwise do it for them.
fn for_the_user(mut error: CommandError) -> CommandError {
    error.detail.hint = error.detail.hint.map(|hint| format!("this is for the user to do, not you: {hint}"));
    error
}
