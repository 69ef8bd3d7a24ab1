//! A run's own copy of its script.

use fanfold_script::Script;

use super::RunFolder;
use crate::{
    author::waiting_draft,
    error::{CommandError, Result},
};

impl RunFolder {
    /// As its latest leg ran it, whatever has become of the file. Before `do` launches one, its draft.
    pub fn script(&self) -> Result<Script> {
        let never_began =
            || CommandError::refused(format!("run {} was cut off before it began", self.id), "name another");
        let state = self.state()?;
        let launch = state.launch.as_ref().ok_or_else(never_began)?;
        if launch.settings.drafting {
            let path = waiting_draft(self, &state)?.ok_or_else(|| {
                let remedy = format!("let the author finish, with `fanfold resume {}` if it has stopped", self.id);
                CommandError::refused(format!("run {} has no draft yet", self.id), remedy)
            })?;
            return Ok(fanfold_project::load_script(&path, &path.display().to_string())?);
        }
        Ok(Script::parse(&launch.name, &self.journal()?.text(launch.script)?)?)
    }
}
