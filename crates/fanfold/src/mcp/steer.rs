//! Steering and answering. A caller may halt any run of the folder, but can make only the server's own do more.

use fanfold_core::{Permission, Policy, RunState, Sandbox, Settings};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Server, refuse_inside_a_run, request::Request, tools};
use crate::{
    error::{CommandError, Result},
    launch::Revisit,
    purse::committed,
    runs::{RunFolder, find_call, steer},
    ui,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Steering {
    run_id: String,
    action: Action,
    call: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Pause,
    Stop,
    Retry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Answer {
    run_id: String,
    answer: Value,
    call: Option<String>,
}

impl Server {
    pub(super) async fn steer(&self, Steering { run_id, action, call }: Steering) -> Result<Value> {
        refuse_inside_a_run()?;
        let run = self.find(&run_id)?;
        let state = run.state()?;
        let call = call.map(|name| find_call(&state, &name)).transpose()?;
        let done = match action {
            Action::Pause => steer::pause(&run, call).await?,
            Action::Stop => steer::stop(&run, call).await?,
            Action::Retry => {
                let heard = if run.is_live() {
                    self.require_own(&run)?;
                    steer::retry_live(&run, call).await?
                } else {
                    None
                };
                // It must not go on with the permissions and ceiling that its journal remembers.
                let Some(done) = heard else {
                    let revisit = call.map(|call| Revisit::only(&[call], &state)).unwrap_or_default();
                    return self.launch_revisiting(Request::resuming(&run), revisit).await;
                };
                done
            }
        };
        Ok(json!({ "runId": run.id, "done": done }))
    }

    pub(super) async fn answer(&self, Answer { run_id, answer, call }: Answer) -> Result<Value> {
        refuse_inside_a_run()?;
        let run = self.find(&run_id)?;
        self.require_own(&run)?;
        let answered = steer::answer(&run, call.as_deref(), &ui::shown(&answer)).await?;
        let next = if answered.heard {
            format!("The run goes on. Call {}.", tools::WAIT)
        } else {
            format!("To go on, call {} with resumeFromRunId.", tools::WORKFLOW)
        };
        Ok(json!({ "runId": run.id, "done": answered.to_string(), "next": next }))
    }

    /// An answer or a retry sets work going under the run's own bounds, which may be wider than the caller's.
    fn require_own(&self, run: &RunFolder) -> Result<()> {
        if is_within(&run.state()?, &self.settings) && self.purse()?.has_paid_for(run)? {
            return Ok(());
        }
        Err(CommandError::refused(
            format!(
                "run {} was not started through this server, or has permissions or ceilings that the server lacks",
                run.id
            ),
            "ask the user to do it with `fanfold answer` or `fanfold retry`",
        ))
    }
}

fn is_within(state: &RunState, server: &Settings) -> bool {
    let Some(run) = state.launch.as_ref().map(|launch| &launch.settings) else { return false };
    covers(&server.policy, &run.policy)
        && run.max_cost - committed(state) <= server.max_cost
        && run.agent_ceiling(true) <= server.agent_ceiling(true)
        && run.slots() <= server.slots()
        && server.budget.is_none_or(|most| run.budget.is_some_and(|budget| budget <= most))
        && (server.force_model.is_none() || run.force_model == server.force_model)
        && (!server.no_project_config || run.no_project_config)
        && (server.config_from.is_none() || run.config_from.is_some())
        && (run.nats.is_none() || run.nats == server.nats)
}

fn covers(server: &Policy, run: &Policy) -> bool {
    let Policy { allow_web, allow_net, no_web: _, no_net: _, rules, without, allow_write, pass_env, sandbox } = run;
    (!allow_web || server.allow_web)
        && (!allow_net || server.allows(&Permission::Net))
        && (*sandbox != Sandbox::Off || server.sandbox == Sandbox::Off)
        && rules.iter().all(|rule| server.rules.contains(rule))
        && server.without.iter().all(|rule| without.contains(rule))
        && allow_write.iter().all(|folder| server.allows(&Permission::Write(folder.clone())))
        && pass_env.iter().all(|name| server.pass_env.contains(name))
}
