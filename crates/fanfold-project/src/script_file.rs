//! From a path to a parsed workflow.

use std::path::Path;

use fanfold_core::ScriptError;
use fanfold_script::{MAX_SCRIPT_BYTES, Script};

use crate::file::{self, Unreadable};

/// Reads and parses a script that the user named. Errors call it `shown_as`. A pipe such as `/dev/stdin` will do.
pub fn load_script(path: &Path, shown_as: &str) -> Result<Script, ScriptError> {
    let source = file::read_text_or_pipe(path, MAX_SCRIPT_BYTES).map_err(|why| unreadable(shown_as, &why))?;
    Script::parse(shown_as, &source)
}

/// Loads a file that was found in a folder of workflows.
pub(crate) fn load_saved(path: &Path, shown_as: &str) -> Result<Script, ScriptError> {
    Script::parse(shown_as, &read(path, shown_as)?)
}

/// Loads a file that a script or a link chose, which may be any file on the machine. A syntax error quotes its line, and
/// a script can pass that on to a model, so a file that does not begin as a workflow gets an error that quotes nothing.
pub(crate) fn load_unvouched(path: &Path, shown_as: &str) -> Result<Script, ScriptError> {
    let source = read(path, shown_as)?;
    Script::parse(shown_as, &source).map_err(|error| {
        if begins_with_meta(&source) {
            return error;
        }
        ScriptError::new(format!("{shown_as} is not a workflow"))
            .with_hint("a workflow's first statement is `export const meta = { name, description }`")
    })
}

pub(crate) fn unreadable(shown_as: &str, why: &Unreadable) -> ScriptError {
    let error = ScriptError::new(format!("{shown_as} {why}"));
    match why {
        Unreadable::Folder => error.with_hint("name the workflow's .js file"),
        Unreadable::TooLarge(_) => error.with_hint("pass large data in `args`, or have agents read it"),
        _ => error,
    }
}

fn read(path: &Path, shown_as: &str) -> Result<String, ScriptError> {
    file::read_text(path, MAX_SCRIPT_BYTES).map_err(|why| unreadable(shown_as, &why))
}

/// Asked only of text that did not parse, so there is no tree to consult.
fn begins_with_meta(source: &str) -> bool {
    ["export", "const", "meta"].iter().try_fold(source, |rest, word| skip_comments(rest).strip_prefix(word)).is_some()
}

fn skip_comments(mut source: &str) -> &str {
    loop {
        source = source.trim_start();
        let end = match source.get(..2) {
            Some("//" | "#!") => "\n",
            Some("/*") => "*/",
            _ => return source,
        };
        source = source[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}
