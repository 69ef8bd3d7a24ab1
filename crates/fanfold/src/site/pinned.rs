//! `--config-from`: a project read from a copy of one commit, which is kept where agents can neither read nor write.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use fanfold_project::Project;
use fanfold_workspace::Repository;

use super::files::project_within;
use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::Runs,
    store,
};

/// Holds a copy of each commit, under its id.
fn copies(machine: &Machine) -> PathBuf {
    machine.state.join("commits")
}

/// The project as it is in the commit that `name` stands for, and that commit's id.
pub fn project_in(name: &str, workspace: &Path, machine: &Machine) -> Result<(Project, String)> {
    let refuse = |cause: &dyn std::fmt::Display, remedy: &str| {
        CommandError::refused(format!("--config-from {name} cannot be used: {cause}"), remedy)
    };
    let repository = Repository::containing(workspace)
        .ok_or_else(|| refuse(&"this is not a git repository", "run it in a checkout, or leave the flag out"))?;
    let commit = repository.git().only_commit(name).map_err(|error| {
        refuse(&error, "fetch the commit, and give its id or a full name such as refs/remotes/origin/main")
    })?;
    let unwritten = |error: io::Error| refuse(&error, "check that git has all of it, and that FANFOLD_HOME has room");
    let copies = copies(machine);
    store::private_folder(&copies).map_err(unwritten)?;
    let copies = copies.canonicalize().map_err(unwritten)?;
    if [&copies, &machine.state].iter().any(|path| path.starts_with(&repository.root)) {
        let cause = "FANFOLD_HOME is inside the checkout, which could then forge the commit's files";
        return Err(refuse(&cause, "set FANFOLD_HOME to a folder outside it"));
    }
    let copy = copies.join(&commit);
    if !copy.is_dir() {
        export(&repository, &commit, &copies, &copy).map_err(unwritten)?;
    }
    Ok((project_within(repository.root, workspace, machine).read_from(copy), commit))
}

/// The copy appears whole or not at all. Another run may be making the same one.
fn export(repository: &Repository, commit: &str, copies: &Path, copy: &Path) -> io::Result<()> {
    let partial = tempfile::tempdir_in(copies)?;
    repository.git().export(commit, partial.path()).map_err(io::Error::other)?;
    fs::rename(partial.path(), copy).or_else(|error| if copy.is_dir() { Ok(()) } else { Err(error) })
}

/// Deletes the copies that are at least this old, and that no run's latest leg names.
pub fn sweep(machine: &Machine, age: Duration) {
    let Ok(entries) = copies(machine).read_dir() else { return };
    let runs = Runs::new(machine).all();
    let named: Vec<_> = runs.iter().filter_map(|run| run.state().ok()?.launch?.settings.config_from).collect();
    for entry in entries.flatten().filter(|entry| named.iter().all(|commit| entry.file_name() != **commit)) {
        let made = entry.metadata().and_then(|metadata| metadata.modified());
        // Moved first, so that half a copy is never taken for a whole one.
        if made.is_ok_and(|made| made.elapsed().is_ok_and(|elapsed| elapsed >= age))
            && let Ok(bin) = tempfile::tempdir_in(copies(machine))
        {
            let _ = fs::rename(entry.path(), bin.path().join("copy"));
        }
    }
}
