//! Settles what a run needs with its operator: by a question where someone can answer, or else by naming the flags.

use fanfold_core::{Ending, Pause, Permission, Policy, Rule, RunState, Unsettled};

use super::{Helm, Order};
use crate::{
    error::{CommandError, Result},
    flags::OutputFlags,
    ui::{Ui, clean, read_line},
};

const QUESTION: &str = "Allow it? [y]es, [n]o and run without, or [Q]uit:";

impl Order {
    /// Decides on `meta.needs` before anything is stored or spent.
    pub fn settle_needs(&mut self, output: OutputFlags, ui: &Ui) -> Result<()> {
        let Some(unsettled) = self.script.meta.unsettled(&self.settings) else { return Ok(()) };
        if !output.detach && ui.can_ask() {
            explain(&unsettled, ui);
            ui.prompt(QUESTION);
            if decide(read_line(), &unsettled, &mut self.settings.policy) {
                return Ok(());
            }
        }
        Err(CommandError::refused(&unsettled, unsettled.remedy()))
    }

    /// Asks about the need that has paused a leg, if one has. Returns whether the run can go on.
    pub async fn settle_pause(&mut self, state: &RunState, helm: &mut Helm, ui: &Ui) -> bool {
        let Some(Ending::Paused(Pause::Needs(unsettled))) = &state.ending else { return false };
        self.settle(unsettled, helm, ui).await
    }

    /// Returns whether someone was there, and decided.
    pub async fn settle(&mut self, unsettled: &Unsettled, helm: &mut Helm, ui: &Ui) -> bool {
        if !ui.can_ask() {
            return false;
        }
        explain(unsettled, ui);
        decide(helm.ask(QUESTION, ui).await, unsettled, &mut self.settings.policy)
    }
}

fn explain(unsettled: &Unsettled, ui: &Ui) {
    ui.note(&clean(&format!("{unsettled} ({})", unsettled.flags())));
}

/// Does what the flags would have. Returns whether the answer was a decision.
fn decide(answer: Option<String>, unsettled: &Unsettled, policy: &mut Policy) -> bool {
    let allowed = match answer.unwrap_or_default().to_lowercase().as_str() {
        "y" | "yes" => true,
        "n" | "no" => false,
        _ => return false,
    };
    for need in &unsettled.needs {
        match (need, allowed) {
            (Permission::Net, _) => (policy.allow_net, policy.no_net) = (allowed, !allowed),
            (Permission::Rule(rule), true) => policy.rules.push(rule.clone()),
            (Permission::Rule(rule @ Rule::Tool(_)), false) => policy.without.push(rule.clone()),
            (_, true) => policy.allow_web = true,
            (_, false) => policy.no_web = true,
        }
    }
    true
}
