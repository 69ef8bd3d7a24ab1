//! `fanfold do`.

use std::process::ExitCode;

use fanfold_core::{RunState, Settings};

use crate::{
    author::{Brief, Drafting, Size, author_order},
    error::{CommandError, Result},
    flags::{ArgsInput, NotifyFlag, OutputFlags, SettingsFlags},
    machine::Machine,
    runs::Runs,
    site::Site,
    ui::Ui,
};

/// One call plans for all the others, so it is worth a strong model.
const AUTHOR_MODEL: &str = "opus";

#[derive(clap::Args)]
pub struct Args {
    /// What to do, in your own words
    #[arg(required = true)]
    task: Vec<String>,
    /// How many agents the author should aim for [default: what the task needs]
    #[arg(long)]
    size: Option<Size>,
    /// When the work is done: a command that then exits with 0, or a condition in words
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    goal: Option<String>,
    /// Adapt this saved workflow or script to the task
    #[arg(long, value_name = "NAME|SCRIPT")]
    from: Option<String>,
    /// The model that writes the script [default: --model, or else opus]
    #[arg(long, value_name = "MODEL")]
    author: Option<String>,
    /// Run the script without asking. This grants nothing that the script says it needs
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    settings: SettingsFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    notify: NotifyFlag,
}

pub async fn author(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let Args { size, goal, yes, output, .. } = args;
    let task = args.task.join(" ").trim().to_owned();
    if task.is_empty() {
        return Err(CommandError::refused("the task is empty", r#"say what to do: fanfold do "review this branch""#));
    }
    let settings = args.settings.apply(Settings::default());
    let site = Site::open(machine, &machine.cwd, &settings, ui)?;
    let template = args.from.map(|name| site.script(&name)).transpose()?;
    let model = args.author.or_else(|| settings.model.clone()).unwrap_or_else(|| AUTHOR_MODEL.into());
    let router = author_order(site.clone(), settings.clone()).router()?;
    router.check(&model).map_err(|cause| CommandError::refused(cause, "correct --author"))?;

    let mut brief = Brief { task, size, goal, model, ..Brief::default() };
    brief.begin(template.as_ref().map(|(_, script)| &*script.source), &settings.policy);
    let (run, lock, _) = Runs::new(machine).create()?;
    args.notify.keep(&run, machine)?;
    let drafting = Drafting { run, site, settings, brief, input: &ArgsInput::default(), yes, output, ui };
    drafting.see_through(RunState::default(), lock).await
}
