//! What the user is shown of a draft before deciding on it.

use fanfold_check::Shape;
use fanfold_core::{Cost, Permission, Policy, Sandbox, Settings};
use fanfold_models::Router;
use fanfold_script::Script;

use super::{Brief, estimate, listing, review::Review};
use crate::ui::{Paint, Table, check, clean_line};

const DETAIL_CHARACTERS: usize = 200;
/// How a script gets text for which a rehearsal has only one word.
const READINGS: [&str; 3] = ["stdout", "fanfold.read", "patterns.read"];

pub struct Proposal<'a> {
    pub script: &'a Script,
    pub review: &'a Review,
    pub brief: &'a Brief,
    pub settings: &'a Settings,
    pub router: &'a Router,
    pub spent: Cost,
}

impl Proposal<'_> {
    pub fn render(&self, paint: Paint) -> String {
        let (meta, report, policy) = (&self.script.meta, &self.review.report, &self.settings.policy);
        let phases = meta.phases.iter().map(|phase| match &phase.detail {
            Some(detail) => format!("{}: {detail}", phase.title),
            None => phase.title.clone(),
        });
        let args = self.review.args.as_object().into_iter().flatten().map(|(name, value)| format!("{name} = {value}"));
        let line = |text: String| clean_line(&text, DETAIL_CHARACTERS);
        // These are never cut short, since the end of a rule can change what it allows.
        let whole = |text: String| clean_line(&text, usize::MAX);
        let needs = meta.needs.iter().filter(|need| !policy.allows(need));
        let entries: [(_, Vec<_>); 6] = [
            ("Phases", phases.map(line).collect()),
            ("Args", args.map(line).collect()),
            ("Goal", self.brief.goal.iter().cloned().map(line).collect()),
            ("Cost", self.cost()),
            ("Agents may", grants(policy).into_iter().map(whole).collect()),
            ("Not granted", needs.map(|need| paint.warn(&whole(wanted(need)))).collect()),
        ];
        let mut table = Table::new(paint, &[]);
        for (heading, lines) in entries {
            for (index, line) in lines.into_iter().enumerate() {
                table.row(vec![paint.dim(if index == 0 { heading } else { "" }), line]);
            }
        }
        let title = format!("{} · {}", paint.bold(&clean_line(&meta.name, 80)), line(meta.description.clone()));
        let parts =
            [check::findings(paint, &report.findings), title, check::shape(paint, &report.shape), table.render()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// What the rehearsals could not show, and where the draft strays from what was asked.
    pub fn notes(&self) -> Vec<String> {
        let report = &self.review.report;
        let most = report.shape.sizes.iter().map(|size| size.agents).max().unwrap_or_default();
        let limit = self.brief.size.map(|size| size.limit()).filter(|limit| most >= *limit);
        let hides = listing::hides_text(&self.script.source);
        (report.notes.iter().cloned())
            .chain(
                hides.then(|| "the script has characters that an editor may hide; viewing it here shows them".into()),
            )
            .chain(limit.map(|limit| format!("a rehearsal took {most} agents, and --size asks for under {limit}")))
            .chain(self.review.lapses(self.brief.goal.as_deref()).into_iter().map(str::to_owned))
            .collect()
    }

    fn cost(&self) -> Vec<String> {
        let shape = &self.review.report.shape;
        let estimate = match estimate::range(shape, self.router) {
            _ if shape.rows.is_empty() => "no estimate, since no rehearsal started an agent".to_owned(),
            Some([least, most]) => format!("{least} to {most}, a rough estimate{}", caveat(shape)),
            None => "no estimate, since one of its models is not set up here".to_owned(),
        };
        let is_blind = READINGS.iter().any(|reading| self.script.source.contains(reading));
        let blind = is_blind.then(|| "a list from a command or a file is counted as one item".to_owned());
        let ceiling =
            format!("drafting took {}, and the run pauses before {} in all", self.spent, self.settings.max_cost);
        [estimate].into_iter().chain(blind).chain([ceiling]).collect()
    }
}

fn caveat(Shape { sizes, rows }: &Shape) -> String {
    let grows = rows.iter().any(|row| row.agents.first() != row.agents.last());
    match &sizes[..] {
        _ if sizes.iter().any(|size| !size.complete) => " of the part that was rehearsed".to_owned(),
        [first, .., last] if grows => format!(" for lists of {} to {} items", first.list_length, last.list_length),
        _ => String::new(),
    }
}

fn wanted(need: &Permission) -> String {
    format!("it needs {need} ({})", need.flag().unwrap_or_default())
}

/// All that the operator lets agents do. Each can follow "agents may".
pub fn grants(policy: &Policy) -> Vec<String> {
    let commands = match (policy.sandbox, policy.allow_net) {
        (Sandbox::Off, _) => "run commands unconfined",
        (Sandbox::Full, true) => "run commands in a sandbox, with the network",
        (Sandbox::Full, false) => "run commands in a sandbox, with no network",
        (Sandbox::ReadOnly, true) => "run commands that only read, with the network",
        (Sandbox::ReadOnly, false) => "run commands that only read, with no network",
    };
    ["change files in the workspace".to_owned(), commands.to_owned()]
        .into_iter()
        .chain(policy.allow_web.then(|| "search and fetch the web".to_owned()))
        .chain(policy.allow_write.iter().map(|folder| format!("write in {}", folder.display())))
        .chain(policy.rules.iter().map(|rule| format!("use {rule}")))
        .chain(policy.pass_env.iter().map(|name| format!("see ${name}")))
        .collect()
}
