//! From a task in words to an approved script.
//!
//! Each draft is a leg of the run, whose script is `author.js` and which pauses with the author's answer. The workflow
//! is a later leg of the same run, so they share a journal and a ceiling. Until that leg is launched the journal names
//! only `author.js`, so nothing that takes the run up can start a draft by mistake.

mod brief;
mod dialog;
mod draft;
mod estimate;
mod proposal;
mod review;

use std::{process::ExitCode, sync::Arc};

use brief::MOST_REPAIRS;
pub use brief::{Brief, Size};
use dialog::Choice;
use draft::Draft;
pub use draft::drafted_script;
use fanfold_core::{Level, RunState, Settings};
use fanfold_models::{ProgramKind, Wanted};
use fanfold_script::Script;
use proposal::Proposal;
use review::Review;
use serde_json::json;

use crate::{
    commands::detach,
    error::{CommandError, Result, exit_code},
    helm::Helm,
    input::ArgsInput,
    launch::Order,
    options::OutputFlags,
    revisit::Revisit,
    runs::{RunFolder, RunLock},
    site::Site,
    ui::{Paint, Ui, check, clean, clean_line, format::count},
};

pub struct Drafting<'a> {
    pub run: RunFolder,
    pub site: Arc<Site>,
    pub settings: Settings,
    pub brief: Brief,
    pub input: &'a ArgsInput,
    /// A sound draft runs without the question.
    pub yes: bool,
    pub output: OutputFlags,
    pub ui: &'a Ui,
}

impl Drafting<'_> {
    /// Takes the run from `state` to the end of its workflow, or as far as the user lets it go.
    pub async fn see_through(mut self, mut state: RunState, lock: RunLock) -> Result<ExitCode> {
        lock.mark_launched();
        let (mut helm, ui) = (Helm::take(&self.run), self.ui);
        if Draft::of(&state).is_none() {
            state = self.write(&mut helm).await?;
        }
        while let Some(draft) = Draft::of(&state) {
            let review = Review::of(draft.keep(&self.brief, &self.run)?, self.input, &self.site).await?;
            if helm.is_told_to_stop() {
                return self.leave(&state, &review, None);
            }
            // What the user has edited is not the author's to rewrite unasked.
            let is_authors = review.source() == draft.source(&self.brief);
            let wish = if review.sound().is_none() && is_authors && self.brief.repairs < MOST_REPAIRS {
                let first = review.report.findings.iter().find(|finding| finding.severity == Level::Error);
                let first = first.map(|finding| clean_line(&finding.message, 200)).unwrap_or_default();
                ui.note(&format!("draft {} goes back to the author: {first}", self.brief.round));
                None
            } else {
                self.present(&draft, &review, &state);
                let choice = match (self.yes, ui.can_ask()) {
                    (true, _) => Choice::Run,
                    (false, true) => dialog::choose(&review, &mut helm, ui).await,
                    (false, false) => Choice::Leave,
                };
                match (choice, review.sound()) {
                    (Choice::Run, Some(script)) if !review.is_outdated() => {
                        return self.launch(script, &review, &state, helm, lock).await;
                    }
                    (Choice::Run, Some(_)) => {
                        ui.note("the file has changed since it was shown");
                        continue;
                    }
                    (Choice::LookAgain, _) => continue,
                    (Choice::Change(wish), _) => Some(wish),
                    (Choice::Run | Choice::Leave, _) => return self.leave(&state, &review, None),
                }
            };
            let findings = check::findings(Paint::PLAIN, &review.report.findings);
            self.brief.revise(&draft, &review.source(), &findings, wish, &self.settings.policy);
            state = self.write(&mut helm).await?;
        }
        let printed = ui.result(&self.run.id, &state, self.output);
        ui.summary(&self.run.id, &state);
        printed.map(|()| exit_code(&state))
    }

    /// Has the author answer the brief, or go on from where it had got to.
    async fn write(&self, helm: &mut Helm) -> Result<RunState> {
        let mut order = author_order(self.site.clone(), self.settings.clone());
        let router = order.router()?;
        let wanted = Wanted { model: Some(&self.brief.model), tools: true, ..Wanted::default() };
        let route = router.routes(wanted).ok().and_then(|routes| routes.into_iter().next());
        let model = route.as_ref().map_or(&self.brief.model, |route| &route.name);
        let Self { run, brief, ui, .. } = self;
        ui.say(&format!(
            "Writing draft {} as {} · {} · up to {}",
            brief.round,
            run.id,
            clean(model),
            self.settings.max_cost
        ));

        let mut options = json!({
            "label": format!("draft {}", brief.round),
            "phase": "Drafting",
            "model": brief.model,
            "schema": Draft::schema(brief),
            "readOnly": true,
            "maxTurns": 40,
        });
        // An ACP agent's own shell cannot be taken from it, only kept from writing.
        if route.and_then(|route| route.program).is_some_and(|program| program.kind == ProgramKind::Acp) {
            options["disallowedTools"] = json!(fanfold_core::WEB_TOOLS);
        } else {
            options["tools"] = json!(["Read", "Grep", "Glob"]);
        }
        order.args = Some(json!({ "brief": brief, "options": options }));
        let journal = run.journal()?;
        let past = journal.past()?;
        order.legs(run, (journal, past, router), helm, self.output, ui).await
    }

    fn present(&self, draft: &Draft, review: &Review, state: &RunState) {
        let Self { ui, brief, settings, .. } = self;
        let Some(script) = review.sound() else {
            return ui.say(&format!("\n{}\n", check::findings(ui.err, &review.report.findings)));
        };
        if let Some(single) = draft.single_agent() {
            ui.say(&format!("\nA single agent will do: {}", clean_line(&single.reason, 400)));
        }
        let (router, spent) = (&self.site.router(settings), state.ledger.spent());
        let proposal = Proposal { script, review, brief, settings, router, spent };
        ui.say(&format!("\n{}\n", proposal.render(ui.err)));
        proposal.notes().iter().for_each(|note| ui.note(note));
    }

    /// The script runs as it was reviewed, with the operator's permissions. Approving it settles none of its needs.
    async fn launch(
        &self,
        script: &Script,
        review: &Review,
        state: &RunState,
        mut helm: Helm,
        lock: RunLock,
    ) -> Result<ExitCode> {
        let Self { run, ui, output, .. } = self;
        let mut order = Order {
            script: script.clone(),
            script_path: Some(review.path.clone()),
            args: Some(review.args.clone()),
            settings: Settings { drafting: false, ..self.settings.clone() },
            ..author_order(self.site.clone(), self.settings.clone())
        };
        if let Some(unsettled) = script.meta.unsettled(&order.settings)
            && !order.settle(&unsettled, &mut helm, ui).await
        {
            ui.note(&format!("{unsettled}; {}", unsettled.remedy()));
            return self.leave(state, review, Some(unsettled.flags()));
        }
        let (router, journal) = (order.router()?, run.journal()?);
        let past = journal.past()?;
        drop(helm);
        if output.detach {
            return detach::detach(&order, run, lock, (journal, past, router), *output, ui);
        }
        order.carry_out(run, lock, (journal, past, router), *output, ui).await
    }

    /// The run stays paused. `flags` are those that it needs to go on.
    fn leave(&self, state: &RunState, review: &Review, flags: Option<String>) -> Result<ExitCode> {
        let Self { run: RunFolder { id, .. }, ui, output, .. } = self;
        if output.json {
            let mut report = json!(state.report(id));
            report["scriptPath"] = review.path.to_string_lossy().into();
            report["findings"] = json!(review.report.findings);
            ui.print_data(&if output.events { report.to_string() } else { format!("{report:#}") })?;
        }
        let path = self.site.machine.shorten(&review.path);
        if review.sound().is_none() {
            let errors = count(review.report.count(Level::Error), "error");
            let remedy = format!("mend {path}, and go on with `fanfold resume {id}`");
            return Err(CommandError::failed(format!("the draft has {errors}, so nothing was launched"), remedy));
        }
        let words = [Some(format!("fanfold resume {id}")), (!ui.can_ask()).then(|| "--yes".into()), flags];
        let command = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        ui.say(&format!("Nothing was launched. The script is {}", clean(&path)));
        ui.say(&format!("To go on: {}", ui.err.bold(&clean(&command))));
        Ok(exit_code(state))
    }
}

/// A leg that drafts, but for its args.
pub fn author_order(site: Arc<Site>, settings: Settings) -> Order {
    Order {
        site,
        script: Script::parse("author.js", include_str!("author.js")).expect("the author's script parses"),
        script_path: None,
        args: None,
        settings: Settings { drafting: true, ..settings },
        revisit: Revisit::default(),
    }
}
