//! Checking a caller's script, and starting or resuming it within the server's bounds.

use fanfold_core::{Level, Settings};
use serde_json::{Value, json};

use super::{
    Server, refuse_inside_a_run,
    request::{Request, SCRIPT_COPY, no_script, unapproved},
    tools,
};
use crate::{
    checking,
    error::{CommandError, Result},
    launch::{Order, Revisit, detach},
    runs::{RunFolder, Runs},
    site::Site,
    store::unwritable,
    ui::{self, Paint},
};

impl Server {
    pub(super) async fn check(&self, request: Request) -> Result<String> {
        let settings = Settings { dry_run: true, ..self.settings.clone() };
        let site = Site::open(&self.machine, &self.machine.cwd, &settings, &self.ui)?;
        let (_, script) = request.load(&site)?.ok_or_else(no_script)?;
        let report = checking::check(&settings, &site, Ok(&script), request.args(&script)?.as_ref()).await?;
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
        let report = checking::check(&order.settings, &order.site, Ok(&order.script), order.args.as_ref()).await?;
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
            return Err(unapproved());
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
        let args = request.args(&script)?.or_else(|| earlier?.args);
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
