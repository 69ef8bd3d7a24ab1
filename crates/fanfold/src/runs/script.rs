//! A run's own copy of its script.

use fanfold_script::Script;

use super::RunFolder;
use crate::error::{CommandError, Result};

impl RunFolder {
    /// As its latest leg ran it, whatever has become of the file. Before `do` launches one, its draft.
    pub fn script(&self) -> Result<Script> {
        let never_began =
            || CommandError::refused(format!("run {} was cut off before it began", self.id), "name another");
        let state = self.state()?;
        let launch = state.launch.as_ref().ok_or_else(never_began)?;
        if launch.settings.drafting {
            return crate::author::drafted_script(self, &state);
        }
        Ok(Script::parse(&launch.name, &self.journal()?.text(launch.script)?)?)
    }
}
