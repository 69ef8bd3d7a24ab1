//! Checking a script in a project, for every front end.

use std::{process::Command, sync::Arc};

use fanfold_check::{Report, Rule, Setting};
use fanfold_core::{AgentDefinition, CheckConfig, ScriptError, Settings};
use fanfold_engine::Surroundings;
use fanfold_models::{DEFAULT_MODEL, Router};
use fanfold_script::{Script, WorkflowRef};
use serde_json::Value;

use crate::{
    REHEARSAL_COMMAND,
    error::{CommandError, Result},
    site::Site,
};

/// Lints and rehearses a script, given as `Script::parse` gives it. One that did not parse, or that `args` do not fit,
/// has that as its finding. With no `args`, some are made up. [`ui::check`](crate::ui::check) puts the report in words.
pub async fn check(
    settings: &Settings,
    site: &Site,
    script: Result<&Script, &ScriptError>,
    args: Option<&Value>,
) -> Result<Report> {
    for (name, location) in site.layers.all().flat_map(|layer| &layer.rules) {
        if Rule::named(name).is_none() {
            let error = ScriptError::new(format!("there is no rule `{name}`")).with_hint(Rule::correction(name));
            return Err(ScriptError { location: Some(location.clone()), ..error }.into());
        }
    }
    let script = match script {
        Ok(script) => script,
        Err(error) => return Ok(Report::invalid("", error.clone())),
    };
    if let Some(Err(misfit)) = args.map(|args| script.check_args(Some(args))) {
        return Ok(Report::invalid(&script.file, misfit));
    }
    let report = fanfold_check::check(script, args, &Project { site, settings, router: site.router(settings) }).await;
    report.map_err(|error| CommandError::failed(format!("cannot check the script: {error}"), "free some memory"))
}

struct Project<'s> {
    site: &'s Site,
    settings: &'s Settings,
    router: Router,
}

impl Setting for Project<'_> {
    fn config(&self) -> &CheckConfig {
        &self.site.config.check
    }

    fn default_model(&self) -> &str {
        self.settings.model.as_deref().or(self.site.config.model.as_deref()).unwrap_or(DEFAULT_MODEL)
    }

    fn model(&self, name: &str) -> Result<(), String> {
        self.router.check(name)
    }

    fn agent_type(&self, name: &str) -> Result<Arc<AgentDefinition>, String> {
        self.site.agent_type(name)
    }

    fn workflow(&self, reference: &WorkflowRef) -> Result<Script, ScriptError> {
        self.site.workflow(reference).map(|(_, script)| script)
    }

    fn rehearser(&self) -> Command {
        let mut command = Command::new(&self.site.machine.program);
        command.arg(REHEARSAL_COMMAND);
        command
    }
}
