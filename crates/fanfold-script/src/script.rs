//! A workflow script that is fit to run.

mod loops;
mod meta;
mod models;
mod nesting;
mod syntax;
pub(crate) mod unpacking;

use std::{collections::BTreeMap, sync::Arc};

use fanfold_core::{Location, Schema, ScriptError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::location;
use loops::Loops;
pub use meta::{Meta, Phase};
use unpacking::Unpackings;

/// Far beyond any script that is written by hand or by a model, and still quick to parse.
pub const MAX_SCRIPT_BYTES: usize = 4 << 20;

/// The body becomes an async function, so that it can `await` and `return`. A child workflow is given its own globals
/// as parameters. This stays on the first line, so that line numbers hold.
const ROOT_PROLOGUE: &str = "(function () { return async function () { 'use strict'; ";
const CHILD_PROLOGUE: &str = "(function ({ agent, args, fanfold, patterns, phase, workflow }, globalThis) { return async function () { 'use strict'; ";
const EPILOGUE: &str = "\n} })";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// What errors call the script.
    pub file: String,
    pub source: Arc<str>,
    pub meta: Meta,
    /// Where the keyword `export` is in `source`.
    export_at: usize,
    loops: Loops,
    unpackings: Unpackings,
    #[serde(skip)]
    models: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Root,
    Child,
}

impl Role {
    fn prologue(self) -> &'static str {
        match self {
            Self::Root => ROOT_PROLOGUE,
            Self::Child => CHILD_PROLOGUE,
        }
    }
}

/// A refusal, at an offset into the source.
struct Fault {
    error: ScriptError,
    offset: Option<usize>,
}

impl Fault {
    fn new(offset: u32, message: impl Into<String>, hint: &str) -> Self {
        Self { error: ScriptError::new(message).with_hint(hint), offset: Some(offset as usize) }
    }
}

impl Script {
    pub fn parse(file: &str, source: &str) -> Result<Self, ScriptError> {
        if source.len() > MAX_SCRIPT_BYTES {
            let message = format!("{file} is larger than the {} MiB that a script may be", MAX_SCRIPT_BYTES >> 20);
            return Err(ScriptError::new(message).with_hint("pass data in with --args-file, or have agents read it"));
        }
        let source = source.trim_start_matches('\u{feff}');
        match nesting::with_room_for(source, || syntax::check(source)) {
            Ok(syntax::Checked { meta, export_at, loops, unpackings, models }) => {
                Ok(Self { file: file.to_owned(), source: source.into(), meta, export_at, loops, unpackings, models })
            }
            Err(Fault { error, offset }) => {
                Err(ScriptError { location: offset.map(|offset| location::at_offset(file, source, offset)), ..error })
            }
        }
    }

    /// The models that its calls name outright, and where.
    pub fn models(&self) -> impl Iterator<Item = (&str, impl FnOnce() -> Box<Location>)> {
        self.models
            .iter()
            .map(|(name, offset)| (name.as_str(), || location::at_offset(&self.file, &self.source, *offset)))
    }

    /// Checks `args` against `meta.args`. No args at all pass where `{}` or `null` would.
    pub fn check_args(&self, args: Option<&Value>) -> Result<(), ScriptError> {
        let Some(source) = &self.meta.args else { return Ok(()) };
        let schema = Schema::new(source).map_err(|error| ScriptError::new(format!("meta.args: {error}")))?;
        let name = &self.meta.name;
        let message = match args.map(|args| schema.check(args)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(faults)) => format!("the args do not fit the workflow {name}: {}", faults.join("; ")),
            None if [json!({}), Value::Null].iter().any(|none| schema.check(none).is_ok()) => return Ok(()),
            None => format!("the workflow {name} needs args, and was given none"),
        };
        Err(ScriptError::new(message)
            .with_hint(format!("it takes {}", fanfold_core::excerpt(&source.to_string(), 600))))
    }

    /// The bytes of stack that parsing it again, and walking the tree, can take.
    pub fn stack_to_parse(&self) -> usize {
        nesting::stack_for(&self.source)
    }

    /// The line and the column in bytes, both from 1, of a frame of a [`Vm::trace`](crate::Vm::trace) that is in this
    /// script, when it runs as the root.
    pub fn position(&self, frame: &str) -> Option<(usize, usize)> {
        position_of_frame(frame, &self.frame_name(), Role::Root)
    }

    /// An expression whose value, called with the script's own globals, is the script as an async function.
    pub(crate) fn as_function(&self, role: Role) -> String {
        // QuickJS does not count a lone CR as a line everywhere. Template literals read all three endings as LF.
        wrap(&self.source, [self.export_at], role).replace("\r\n", "\n").replace('\r', "\n")
    }

    /// The name that stack frames show, which must be one line of C string.
    pub(crate) fn frame_name(&self) -> String {
        self.file.replace(char::is_control, " ")
    }

    pub(crate) fn locate(&self, frame: &str, role: Role, mishap: Mishap) -> Option<Box<Location>> {
        let offset = offset_of_frame(&self.source, frame, &self.frame_name(), role)?;
        let offset = match mishap {
            Mishap::Hang => self.loops.blame(offset),
            Mishap::Unpacking => self.unpackings.blame(offset),
            Mishap::Other => offset,
        };
        Some(location::at_offset(&self.file, &self.source, offset))
    }
}

/// What went wrong, since QuickJS misplaces the first two.
#[derive(Clone, Copy)]
pub(crate) enum Mishap {
    Hang,
    Unpacking,
    Other,
}

/// Hides a shebang and the `export`s at the given offsets, moving nothing.
fn wrap(source: &str, exports: impl IntoIterator<Item = usize>, role: Role) -> String {
    let prologue = role.prologue();
    let mut text = [prologue, source, EPILOGUE].concat();
    let mut overwrite =
        |at: usize, with: &str| text.replace_range(prologue.len() + at..prologue.len() + at + with.len(), with);
    if source.starts_with("#!") {
        overwrite(0, "//");
    }
    exports.into_iter().for_each(|at| overwrite(at, ";     "));
    text
}

fn offset_of_frame(source: &str, frame: &str, name: &str, role: Role) -> Option<usize> {
    let (line, column) = position_of_frame(frame, name, role)?;
    location::offset_of(source, line, column)
}

fn position_of_frame(frame: &str, name: &str, role: Role) -> Option<(usize, usize)> {
    let (line, column) = location::in_frame(frame, name)?;
    Some((line, if line == 1 { column.saturating_sub(role.prologue().len()) } else { column }))
}
