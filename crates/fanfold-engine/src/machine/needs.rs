//! Nothing is spent on a workflow or a call that lacks what it asks for, unless the operator has chosen so.

use fanfold_core::{Call, CallId, Denial, Event, Pause, Permission, Refusal, Unsettled, WEB_TOOLS, excerpt};
use fanfold_script::Meta;

use super::Engine;

const NAME_CHARACTERS: usize = 60;

impl Engine {
    /// A workflow is about to run: the script, or a child.
    pub(super) fn meet_workflow(&mut self, meta: &Meta) {
        self.declares_web |= meta.needs.contains(&Permission::Web);
        if let Some(unsettled) = meta.unsettled(&self.settings) {
            return self.pause(Pause::Needs(unsettled));
        }
        for need in &meta.needs {
            if !self.settings.dry_run && !self.settings.policy.allows(need) {
                let (name, flag) = (excerpt(&meta.name, NAME_CHARACTERS), need.opposite_flag());
                let text = format!("the workflow {name} needs {need}, and runs without because of {flag}");
                self.emit(Event::Notice { call: None, text });
            }
        }
    }

    pub(super) fn check_needs(&self, id: CallId) -> Result<(), Refusal> {
        let call = &self.calls[&id].call;
        let Some(tool) = self.lacking(call).next().filter(|_| !self.settings.policy.no_web) else { return Ok(()) };
        let title = excerpt(call.label.as_deref().unwrap_or(&call.prompt), NAME_CHARACTERS);
        let who = format!("{id} ({title}), which asks for {tool},");
        Err(Refusal::Blocked(Pause::Needs(Unsettled { who, needs: vec![Permission::Web] })))
    }

    /// Puts in the report what a call goes without, which also makes it stale once that is allowed.
    pub(super) fn record_lack(&mut self, id: CallId, call: &Call) {
        let tools: Vec<_> = self.lacking(call).collect();
        for tool in tools {
            let reason = "it ran without this tool, because of --no-web".to_owned();
            self.emit(Event::Denied {
                call: id,
                denial: Denial { tool: tool.into(), reason, needs: Some(Permission::Web) },
            });
        }
    }

    fn lacking(&self, call: &Call) -> impl Iterator<Item = &'static str> {
        let is_off = |tool| !self.settings.dry_run && !self.settings.policy.offers(tool);
        let is_wanted = |tool| if self.declares_web { call.admits(tool) } else { call.asks_for(tool) };
        WEB_TOOLS.map(|tool| (is_off(tool) && is_wanted(tool)).then_some(tool)).into_iter().flatten()
    }
}
