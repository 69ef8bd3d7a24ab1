//! Keeping a script as a saved workflow.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use fanfold_core::{ScriptError, excerpt};
use fanfold_script::Script;

use crate::{Project, layout::Place, workflows::FOLDERS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeper {
    Project,
    User,
}

impl Project {
    /// Writes the script with `name` as its `meta.name`, so that it answers to that name and hides no other workflow.
    pub fn save_workflow(&self, script: &Script, name: &str, keeper: Keeper) -> Result<PathBuf, ScriptError> {
        check_name(name)?;
        let (project, user) = (self.layout.project(), self.layout.user());
        // A project's workflow may stand in for the user's. The other way round, it would never be found.
        let rivals = project.iter().chain(user.iter().filter(|_| keeper == Keeper::User));
        let shelves: Vec<_> = rivals.flat_map(|place| FOLDERS.map(|folder| place.path(folder))).collect();
        let is_shelved = |path: &Path| shelves.iter().any(|shelf| path.starts_with(shelf));
        let taken = |cause| ScriptError::new(cause).with_hint("choose another name, or remove that file first");
        if let Some(rival) = self.workflows().iter().find(|saved| saved.name == name && is_shelved(&saved.path)) {
            return Err(taken(format!("{} is already saved as `{name}`", rival.shown_as)));
        }
        let place = if keeper == Keeper::Project { project.last() } else { user.as_ref() };
        let place = place.ok_or_else(|| ScriptError::new("there is no home folder").with_hint("set HOME"))?;
        let source = script.renamed(name)?;
        let path = self.shelf(place)?.join(format!("{name}.js"));
        // This follows no symbolic link, even one that leads nowhere.
        let mut file = File::create_new(&path).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => taken(format!("{} already exists", self.layout.show(&path))),
            _ => self.unwritable(&path, &error),
        })?;
        file.write_all(source.as_bytes()).map_err(|error| {
            drop(fs::remove_file(&path));
            self.unwritable(&path, &error)
        })?;
        Ok(path)
    }

    /// Makes the folder a level at a time, so that nothing is made beyond a link that leads out.
    fn shelf(&self, place: &Place) -> Result<PathBuf, ScriptError> {
        let mut folder = place.folder.clone();
        for name in Path::new(FOLDERS[0]) {
            folder.push(name);
            if let Err(error) = fs::create_dir(&folder)
                && error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(self.unwritable(&folder, &error));
            } else if place.reach.admit(&folder).is_err() {
                let cause = format!("{} leads out of the project, or nowhere", self.layout.show(&folder));
                return Err(ScriptError::new(cause).with_hint("replace the symbolic link with a folder"));
            }
        }
        Ok(folder)
    }

    fn unwritable(&self, path: &Path, error: &io::Error) -> ScriptError {
        ScriptError::new(format!("cannot write {}: {error}", self.layout.show(path)))
            .with_hint("check that its folder can be written")
    }
}

/// It must do as a file's name, and `run` must take it for neither a path nor a flag.
fn check_name(name: &str) -> Result<(), ScriptError> {
    let is_sound =
        name.starts_with(char::is_alphanumeric) && name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    is_sound.then_some(()).ok_or_else(|| {
        ScriptError::new(format!("`{}` cannot be a workflow's name", excerpt(name, 80)))
            .with_hint("start with a letter or digit, and use only those, - and _")
    })
}
