//! A draft as it stands in its file, checked with the args that it would run with.

use std::path::PathBuf;

use fanfold_check::Report;
use fanfold_core::{Level, ScriptError, Settings};
use fanfold_script::Script;
use serde_json::{Map, Value};

use crate::{checking, error::Result, flags::ArgsInput, site::Site};

pub struct Review {
    pub path: PathBuf,
    bytes: Vec<u8>,
    script: Result<Script, ScriptError>,
    pub args: Value,
    /// The part of `args` that is the user's.
    pub given: Option<Value>,
    pub report: Report,
}

impl Review {
    /// `input` goes over the args that were `given` earlier.
    pub async fn of(
        path: PathBuf,
        mut given: Option<Value>,
        input: &ArgsInput,
        settings: &Settings,
        site: &Site,
    ) -> Result<Self> {
        // A file that cannot be read is reported by the loading.
        let bytes = std::fs::read(&path).unwrap_or_default();
        let script = fanfold_project::load_script(&path, &path.file_name().unwrap_or_default().to_string_lossy());
        let defaults = script.as_ref().map(defaults).unwrap_or_default();
        // Defaults that do not fit are the draft's fault, and so a finding. Flags that do not are the user's.
        if let Some(script) = script.as_ref().ok().filter(|_| input.is_given()) {
            given = input.resolve(Some(over(&defaults, given)), script)?;
            if let Some(Value::Object(fields)) = &mut given {
                fields.retain(|name, value| defaults.get(name) != Some(value));
            }
        }
        let args = over(&defaults, given.clone());
        let mut report = checking::check(settings, site, script.as_ref(), Some(&args)).await?;
        if let Some(forced) = &settings.force_model {
            report.shape.rows.iter_mut().for_each(|row| row.model.clone_from(forced));
        }
        Ok(Self { path, bytes, script, args, given, report })
    }

    pub fn source(&self) -> String {
        fanfold_core::decode_text(&self.bytes).unwrap_or_default()
    }

    /// The script, if it has no errors.
    pub fn sound(&self) -> Option<&Script> {
        self.script.as_ref().ok().filter(|_| self.report.count(Level::Error) == 0)
    }

    /// What the author was asked for and did not do. The user may run it all the same.
    pub fn lapses(&self, goal: Option<&str>) -> Vec<&'static str> {
        let Ok(script) = &self.script else { return Vec::new() };
        let holds = |goal: &str| script.source.contains(goal) || self.args.get("goal").is_some_and(|held| held == goal);
        [
            (!goal.is_none_or(holds), "the script does not hold --goal word for word, so it may end on something else"),
            (
                !defaults(script).is_empty() && !script.source.contains("withDefaults"),
                "the script does not call `patterns.withDefaults`, so once saved it would lack the defaults of its args",
            ),
        ]
        .into_iter()
        .filter_map(|(holds, lapse)| holds.then_some(lapse))
        .collect()
    }

    pub fn is_outdated(&self) -> bool {
        std::fs::read(&self.path).unwrap_or_default() != self.bytes
    }
}

fn defaults(script: &Script) -> Map<String, Value> {
    let fields = script.meta.args.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
    fields.filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone()))).collect()
}

fn over(defaults: &Map<String, Value>, given: Option<Value>) -> Value {
    match given.unwrap_or_else(|| Map::new().into()) {
        Value::Object(fields) => Value::Object(defaults.clone().into_iter().chain(fields).collect()),
        other => other,
    }
}
