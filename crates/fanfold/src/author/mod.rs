//! From a task in words to an approved script.
//!
//! Each draft is a leg of the run, whose script is `author.js` and which pauses with the author's answer. The workflow
//! is a later leg of the same run, so they share a journal and a ceiling. Until that leg is launched the journal names
//! only `author.js`, so nothing that takes the run up can start a draft by mistake.

mod brief;
mod dialog;
mod draft;
mod estimate;
mod listing;
mod proposal;
mod review;

use std::{process::ExitCode, sync::Arc};

use brief::MOST_REPAIRS;
pub use brief::{Brief, Size};
use dialog::Choice;
use draft::Draft;
pub use draft::waiting_draft;
use fanfold_core::{Level, RunState, Settings, excerpt};
use fanfold_models::{ProgramKind, Wanted};
use fanfold_script::Script;
use proposal::Proposal;
use review::Review;
use serde_json::{Value, json};

use crate::{
    error::{CommandError, Result, exit_code},
    flags::{ArgsInput, OutputFlags},
    launch::{Helm, Order, Revisit},
    runs::{RunFolder, RunLock},
    site::Site,
    ui::{Paint, Ui, check, clean, clean_line, format::count},
};

const TITLE_CHARACTERS: usize = 32;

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

/// How far a draft got.
enum Verdict {
    Approved(Box<Order>),
    Left(Box<Review>),
    /// The author paused, failed or was interrupted.
    Unwritten,
}

impl Drafting<'_> {
    /// Takes the run from `state` to the end of its workflow, or as far as the user lets it go.
    pub async fn see_through(mut self, mut state: RunState, lock: RunLock) -> Result<ExitCode> {
        lock.mark_launched();
        let mut helm = Helm::take(&self.run);
        let verdict = self.deliberate(&mut state, &mut helm).await?;
        let (mut notifier, ui) = (helm.release(), self.ui);
        let code = match verdict {
            Verdict::Approved(order) => {
                notifier.finish(ui).await;
                let opened = order.open(&self.run)?;
                return order.start(&self.run, lock, opened, self.output, ui).await;
            }
            Verdict::Left(review) => self.leave(&state, &review),
            Verdict::Unwritten => {
                let printed = ui.result(&self.run.id, &state, self.output);
                ui.summary(&self.run.id, &state);
                printed.map(|()| exit_code(&state))
            }
        };
        drop(lock);
        notifier.ended(&state);
        notifier.finish(ui).await;
        code
    }

    /// Goes between the author, `check` and the user until one of them ends it.
    async fn deliberate(&mut self, state: &mut RunState, helm: &mut Helm) -> Result<Verdict> {
        let (ui, args_on_record) = (self.ui, self.brief.args.clone());
        // A yes to a draft that was already there is no yes to another.
        let yes_is_for = Draft::of(state).map(|_| self.brief.round);
        if yes_is_for.is_none() {
            *state = self.write(helm).await?;
        }
        while let Some(draft) = Draft::of(state) {
            let path = draft.keep(&self.brief, &self.run)?;
            let review = Review::of(path, self.brief.args.take(), self.input, &self.settings, &self.site).await?;
            self.brief.args = review.given.clone();
            let choice = if helm.is_told_to_stop().await {
                Choice::Leave
            } else if let Some(fault) = self.fault_to_repair(&draft, &review) {
                ui.note(&format!("draft {} goes back to the author: {}", self.brief.round, clean_line(fault, 200)));
                Choice::Revise(None)
            } else {
                self.present(&draft, &review, state);
                if self.yes && yes_is_for.is_none_or(|round| round == self.brief.round) {
                    Choice::Run
                } else if ui.can_ask() {
                    helm.notifier.ended(state);
                    dialog::choose(&review, helm, ui).await
                } else {
                    Choice::Leave
                }
            };
            match (choice, review.sound()) {
                (Choice::LookAgain, _) => continue,
                (Choice::Revise(wish), _) => {
                    let findings = check::findings(Paint::PLAIN, &review.report.findings);
                    let findings = [&[&*findings], &self.lapses(&review)[..]].concat().join("\n\n");
                    self.brief.revise(&draft, &review.source(), findings.trim(), wish, &self.settings.policy);
                    *state = self.write(helm).await?;
                    continue;
                }
                (Choice::Run, Some(_)) if review.is_outdated() => {
                    ui.note("the file has changed since it was shown");
                    continue;
                }
                // Approving a script settles none of its needs.
                (Choice::Run, Some(script)) => {
                    let mut order = self.order(script, &review);
                    match script.meta.unsettled(&order.settings) {
                        Some(unsettled) if !order.settle(&unsettled, helm, ui).await => {}
                        _ => return Ok(Verdict::Approved(Box::new(order))),
                    }
                }
                (Choice::Run | Choice::Leave, _) => {}
            }
            // A later yes must mean the ceiling, permissions and args that have just been shown.
            let settings_on_record = state.launch.as_ref().map(|launch| &launch.settings);
            if settings_on_record != Some(&self.settings) || args_on_record != self.brief.args {
                *state = self.leg(json!({ "brief": self.brief, "draft": draft }), helm).await?;
            }
            return Ok(Verdict::Left(Box::new(review)));
        }
        Ok(Verdict::Unwritten)
    }

    /// What the user has edited is not the author's to rewrite unasked.
    fn fault_to_repair<'r>(&self, draft: &Draft, review: &'r Review) -> Option<&'r str> {
        let errors = review.report.findings.iter().filter(|finding| finding.severity == Level::Error);
        let fault = errors.map(|finding| &*finding.message).chain(self.lapses(review)).next();
        fault.filter(|_| self.brief.repairs < MOST_REPAIRS && review.source() == draft.source(&self.brief))
    }

    /// A change that the user asked for may have replaced the goal.
    fn lapses<'r>(&self, review: &Review) -> Vec<&'r str> {
        review.lapses(self.brief.goal.as_deref().filter(|_| self.brief.wishes.is_empty()))
    }

    /// Has the author answer the brief, or go on from where it had got to.
    async fn write(&mut self, helm: &mut Helm) -> Result<RunState> {
        let router = self.site.router(&self.settings);
        let wanted = Wanted { model: Some(&self.brief.model), tools: true, ..Wanted::default() };
        let route = router.routes(wanted).ok().and_then(|routes| routes.into_iter().next());
        let model = route.as_ref().map_or(&self.brief.model, |route| &route.name);
        let Self { run, brief, ui, .. } = &*self;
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
        self.leg(json!({ "brief": brief, "options": options }), helm).await
    }

    async fn leg(&mut self, args: Value, helm: &mut Helm) -> Result<RunState> {
        let mut order = Order { args: Some(args), ..author_order(self.site.clone(), self.settings.clone()) };
        // So that `runs` tells one draft from another.
        let name = format!("draft: {}", excerpt(&self.brief.task, TITLE_CHARACTERS));
        order.script = Script::parse(&order.script.file, &order.script.renamed(&name)?)?;
        let opened = order.open(&self.run)?;
        let state = order.legs(&self.run, opened, helm, self.output, self.ui).await?;
        // A launch fixes some of them, such as the provider.
        if let Some(launch) = &state.launch {
            self.settings = launch.settings.clone();
        }
        Ok(state)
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

    /// The script as it was reviewed, with the operator's permissions.
    fn order(&self, script: &Script, review: &Review) -> Order {
        Order {
            site: self.site.clone(),
            script: script.clone(),
            script_path: Some(review.path.clone()),
            args: Some(review.args.clone()),
            settings: Settings { drafting: false, ..self.settings.clone() },
            revisit: Revisit::default(),
        }
    }

    /// The run stays paused.
    fn leave(&self, state: &RunState, review: &Review) -> Result<ExitCode> {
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
        // At a terminal, the resume asks.
        let unsettled =
            review.sound().and_then(|script| script.meta.unsettled(&self.settings)).filter(|_| !ui.can_ask());
        if let Some(unsettled) = &unsettled {
            ui.note(&format!("{unsettled}; {}", unsettled.remedy()));
        }
        let flags = unsettled.map(|unsettled| unsettled.flags());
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
