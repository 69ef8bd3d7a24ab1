//! `fanfold run --help`, for the command or for one workflow.

use std::process::ExitCode;

use clap::CommandFactory;
use fanfold_script::Meta;
use serde_json::Value;

use crate::{
    commands::Cli,
    error::Result,
    flags::text_field,
    ui::{Table, Ui, clean_line},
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
        Some(schema) => fields(schema, ui).unwrap_or_else(|| clean_line(&format!("Args: {schema}"), 5 * LINE)),
        None => "It declares no args in `meta.args`.".into(),
    });
    parts.push("`fanfold run --help` lists the options.".into());
    ui.print(&parts.join("\n\n")).map(|()| ExitCode::SUCCESS)
}

fn fields(schema: &Value, ui: &Ui) -> Option<String> {
    let mut table = Table::new(ui.out, &[]);
    for (key, field) in schema["properties"].as_object()? {
        let required = schema["required"].as_array().is_some_and(|keys| keys.iter().any(|name| name == key));
        let notes = [
            field["description"].as_str().map(str::to_owned),
            required.then(|| "[required]".into()),
            field.get("default").map(|default| format!("[default: {}]", plain(default))),
        ];
        let flag = clean_line(&format!("--arg {key}={}", placeholder(field)), LINE);
        let notes = clean_line(&notes.into_iter().flatten().collect::<Vec<_>>().join(" "), LINE);
        table.row(vec![format!("  {}", ui.out.bold(&flag)), notes]);
    }
    Some(format!("Args:\n{}", table.render()))
}

fn placeholder(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices.iter().map(plain).collect::<Vec<_>>().join("|");
    }
    match field["type"].as_str() {
        Some("string") => "TEXT",
        Some("integer" | "number") => "N",
        Some("boolean") => "true",
        _ => "JSON",
    }
    .into()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
