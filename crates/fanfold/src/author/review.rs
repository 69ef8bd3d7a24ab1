//! A draft as it stands in its file, checked with the args that it would run with.

use std::path::PathBuf;

use fanfold_check::Report;
use fanfold_core::{Level, ScriptError};
use fanfold_script::Script;
use serde_json::{Map, Value};

use crate::{checking, error::Result, input::ArgsInput, site::Site};

pub struct Review {
    pub path: PathBuf,
    bytes: Vec<u8>,
    script: Result<Script, ScriptError>,
    pub args: Value,
    pub report: Report,
}

impl Review {
    pub async fn of(path: PathBuf, input: &ArgsInput, site: &Site) -> Result<Self> {
        // A file that cannot be read is reported by the loading.
        let bytes = std::fs::read(&path).unwrap_or_default();
        let script = fanfold_project::load_script(&path, &path.file_name().unwrap_or_default().to_string_lossy());
        let mut args = script.as_ref().map(defaults).unwrap_or_default();
        // Defaults that do not fit are the draft's fault, and so a finding. Flags that do not are the user's.
        if let Some(script) = script.as_ref().ok().filter(|_| input.is_given()) {
            args = input.resolve(Some(args), script)?.unwrap_or_default();
        }
        let report = checking::check(site, script.as_ref(), Some(&args)).await?;
        Ok(Self { path, bytes, script, args, report })
    }

    pub fn source(&self) -> String {
        fanfold_core::decode_text(&self.bytes).unwrap_or_default()
    }

    /// The script, if it has no errors.
    pub fn sound(&self) -> Option<&Script> {
        self.script.as_ref().ok().filter(|_| self.report.count(Level::Error) == 0)
    }

    pub fn is_outdated(&self) -> bool {
        std::fs::read(&self.path).unwrap_or_default() != self.bytes
    }
}

fn defaults(script: &Script) -> Value {
    let fields = script.meta.args.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
    fields.filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone()))).collect::<Map<_, _>>().into()
}
