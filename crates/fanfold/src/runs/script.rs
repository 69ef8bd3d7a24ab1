//! A run's own copy of its script.

use fanfold_script::Script;

use super::RunFolder;
use crate::error::{CommandError, Result};

impl RunFolder {
    /// As its latest leg ran it, whatever has become of the file.
    pub fn script(&self) -> Result<Script> {
        let never_began =
            || CommandError::refused(format!("run {} was cut off before it began", self.id), "name another");
        let launch = self.state()?.launch.ok_or_else(never_began)?;
        Ok(Script::parse(&launch.name, &self.journal()?.text(launch.script)?)?)
    }
}
