//! From what the user typed, a path or a workflow's name, to a script.

use std::path::{Path, PathBuf};

use fanfold_project::BUNDLED;
use fanfold_script::Script;

use super::Site;
use crate::error::{CommandError, Result};

impl Site {
    /// With the path that it can be read from again, which one from a pipe or from the binary lacks.
    pub fn script(&self, workflow: &str) -> Result<(Option<PathBuf>, Script)> {
        let path = Path::new(workflow);
        if !workflow.contains('/') && !workflow.ends_with(".js") && !workflow.ends_with(".mjs") {
            match self.project.find_workflow(workflow) {
                Ok((_, script)) if script.file.starts_with(BUNDLED) => {
                    // Money is not spent on a guess at which of the two was meant.
                    let Some(file) = [format!("./{workflow}.js"), format!("./{workflow}")]
                        .into_iter()
                        .find(|file| Path::new(file).is_file())
                    else {
                        return Ok((None, script));
                    };
                    let cause = format!("`{workflow}` is both a bundled workflow and a file here");
                    return Err(CommandError::refused(cause, format!("name {file} or {}", script.file)));
                }
                Ok((path, script)) => return Ok((Some(self.project.in_tree(&path)), script)),
                Err(error) if Path::new(&format!("{workflow}.js")).is_file() => {
                    return Err(error
                        .with_hint(format!("to run the file here, name it in full: {workflow}.js"))
                        .into());
                }
                Err(error) if !path.is_file() => return Err(error.into()),
                Err(_) => {}
            }
        }
        let source = self.project.source_of(&self.machine.cwd.join(path));
        if let (Some(commit), true) = (&self.commit, self.project.in_tree(&source) != source) {
            let script = fanfold_project::load_script(&source, &format!("{commit:.12}:{workflow}"))?;
            return Ok((Some(self.project.in_tree(&source)), script));
        }
        let script = fanfold_project::load_script(path, workflow)?;
        Ok((path.canonicalize().ok().filter(|path| path.is_file()), script))
    }
}
