//! `fanfold run --help`, for the command or for one workflow.

use std::process::ExitCode;

use clap::CommandFactory;
use fanfold_script::Meta;

use crate::{
    commands::Cli,
    error::Result,
    flags::text_field,
    ui::{Ui, clean_line, describe_args},
};

const LINE: usize = 400;

pub fn of_run(ui: &Ui) -> Result<ExitCode> {
    let mut cli = Cli::command();
    cli.build();
    let help = cli.find_subcommand_mut("run").map(|run| run.render_help().to_string()).unwrap_or_default();
    ui.print(help.trim_end()).map(|()| ExitCode::SUCCESS)
}

pub fn of_workflow(name: &str, meta: &Meta, ui: &Ui) -> Result<ExitCode> {
    let about = [Some(&meta.description), meta.when_to_use.as_ref()];
    let mut parts: Vec<_> = about.into_iter().flatten().map(|text| clean_line(text, LINE)).collect();
    let text = text_field(meta).map(|key| format!(" [{}]", key.to_uppercase())).unwrap_or_default();
    parts.push(clean_line(&format!("Usage: fanfold run {name}{text} [OPTIONS]"), LINE));
    parts.push(match &meta.args {
        Some(schema) => match describe_args(ui.out, schema) {
            Some(fields) => format!("Args:\n{fields}"),
            None => clean_line(&format!("Args: {schema}"), 5 * LINE),
        },
        None => "It declares no args in `meta.args`.".into(),
    });
    parts.push("`fanfold run --help` lists the options.".into());
    ui.print(&parts.join("\n\n")).map(|()| ExitCode::SUCCESS)
}
