//! `fanfold guide`.

use std::{io, process::ExitCode};

use clap::ValueEnum;

use crate::{
    error::{CommandError, FAILED, Result},
    guide::{self, Reader},
    machine::Machine,
    ui::{Ui, clean},
};

#[derive(clap::Args)]
pub struct Args {
    /// Write it as a skill for these coding agents [default: each that has been used here]
    #[arg(long, value_name = "AGENT", num_args = 0..)]
    install: Option<Vec<Reader>>,
}

pub fn guide(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let Some(mut readers) = args.install else { return ui.print(guide::TEXT).map(|()| ExitCode::SUCCESS) };
    let home = machine.home.as_ref().ok_or_else(|| CommandError::refused("there is no home folder", "set HOME"))?;
    if readers.is_empty() {
        readers.extend(Reader::value_variants().iter().filter(|reader| reader.folder(home).is_dir()));
    }
    if readers.is_empty() {
        let cause = "neither Claude Code nor Codex has been used here";
        return Err(CommandError::refused(cause, "name one: --install claude, or --install codex"));
    }
    let mut code = ExitCode::SUCCESS;
    for path in readers.iter().map(|reader| reader.skill_path(home)) {
        let shown = machine.shorten(&path);
        let Err(error) = guide::install(&path) else {
            ui.say(&format!("Wrote {}.", clean(&shown)));
            continue;
        };
        let (cause, remedy) = if error.kind() == io::ErrorKind::AlreadyExists {
            (format!("{shown} is not as fanfold wrote it, so it is left alone"), "move it away, and install again")
        } else {
            (format!("cannot write {shown}: {error}"), "check that its folder can be written")
        };
        ui.error(&CommandError::failed(cause, remedy).detail);
        code = FAILED.into();
    }
    Ok(code)
}
