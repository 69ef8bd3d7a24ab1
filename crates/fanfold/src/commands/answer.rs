//! `fanfold answer`.

use std::process::ExitCode;

use crate::{
    error::Result,
    machine::Machine,
    runs::{Runs, steer},
    ui::Ui,
};

#[derive(clap::Args)]
#[command(override_usage = "fanfold answer <RUN> [CALL] <VALUE>")]
pub struct Args {
    /// A run's id, the start of it, or its folder
    run: String,
    /// The question's id or label, if several are open, and then the answer: a choice, text, or JSON for a schema
    #[arg(value_name = "VALUE", required = true, num_args = 1..=2, allow_negative_numbers = true)]
    words: Vec<String>,
}

pub async fn answer(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let run = Runs::new(machine).find(&args.run)?;
    let (typed, name) = args.words.split_last().expect("clap requires a value");
    let answered = steer::answer(&run, name.first().map(String::as_str), typed).await?;
    let has_ended = answered.heard && !run.is_live();
    let outlook = if has_ended { &format!(" See how it stands with `fanfold show {}`.", run.id) } else { "" };
    ui.say(&format!("Run {}: {answered}.{outlook}", run.id));
    if !answered.heard {
        ui.questions(&run.id, &run.state()?);
        ui.say(&format!("To go on: {}", ui.err.bold(&format!("fanfold resume {}", run.id))));
    }
    Ok(ExitCode::SUCCESS)
}
