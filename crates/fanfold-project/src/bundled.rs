//! The workflows that come in the binary.

use fanfold_core::ScriptError;
use fanfold_script::Script;

/// Before a name, it finds the bundled workflow whatever else has that name. It also stands for its folder.
pub const BUNDLED: &str = "fanfold:";

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../workflows/", $name, ".js")))),*] };
}

const SOURCES: [(&str, &str); 14] = sources![
    "audit",
    "deep-research",
    "eval",
    "explore",
    "migrate",
    "mine-rules",
    "rank",
    "review",
    "root-cause",
    "rules",
    "ship",
    "sweep",
    "triage",
    "verify-claims"
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().map(|(name, _)| *name)
}

pub(crate) fn find(name: &str) -> Option<Result<Script, ScriptError>> {
    let wanted = name.strip_prefix(BUNDLED).unwrap_or(name);
    let (name, source) = SOURCES.iter().find(|(name, _)| *name == wanted)?;
    Some(Script::parse(&format!("{BUNDLED}{name}"), source))
}
