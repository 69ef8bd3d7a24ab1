//! `fanfold report`.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::ExitCode,
};

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::Runs,
    ui::{Ui, clean, format},
    web::{self, Contents},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of it, or its folder [default: this folder's latest]
    run: Option<String>,
    /// The HTML file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Include the script, and so the wording of its prompts
    #[arg(long)]
    script: bool,
    /// Include the script, its args, and every prompt and transcript, with all that agents read
    #[arg(long)]
    transcripts: bool,
}

pub fn report(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let run = Runs::new(machine).find_or_latest(args.run.as_deref())?;
    let html = web::report(run.clone(), Contents { script: args.script, transcripts: args.transcripts })?;
    let path = clean(&args.output.display().to_string());
    // Transcripts stay as private as they are in the run's folder.
    let file = if args.transcripts { create_private(&args.output) } else { File::create(&args.output) };
    file.and_then(|mut file| file.write_all(html.as_bytes())).map_err(|error| {
        CommandError::failed(
            format!("cannot write {path}: {error}"),
            "give --output a file in a folder that you can write",
        )
    })?;
    let holds = match (args.transcripts, args.script) {
        (true, _) => "It holds every prompt and transcript, with all that agents read.",
        (false, true) => "It holds the script, and no transcripts; --transcripts adds them.",
        (false, false) => "It holds no prompts or transcripts; --transcripts adds them.",
    };
    ui.say(&format!("Wrote run {} to {path} ({}). {holds}", run.id, format::bytes(html.len() as u64)));
    Ok(ExitCode::SUCCESS)
}

fn create_private(path: &Path) -> io::Result<File> {
    const PRIVATE: u32 = 0o600;
    let file = File::options().write(true).create(true).truncate(true).mode(PRIVATE).open(path)?;
    // A file that was there already has kept its mode. A device's is not ours to change.
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
    }
    Ok(file)
}
