//! A program that talks in lines of JSON.

use std::{
    env::{join_paths, split_paths},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use fanfold_tools::{Lines, Setup, Supervised};
use serde_json::Value;

use super::session::{Brief, Trouble};

/// These would make a program take itself for part of a session that started fanfold.
const OF_AN_OUTER_SESSION: [&str; 5] =
    ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"];

/// Where programs, interpreters and the linker look for code.
const SEARCH_PATHS: [&str; 7] =
    ["PATH", "PYTHONPATH", "NODE_PATH", "PERL5LIB", "RUBYLIB", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

pub struct Wire {
    process: Supervised,
    lines: Lines,
}

impl Wire {
    /// It gets the user's environment, where its login may be. It runs no command, so no model sees that.
    pub fn start<'a>(
        brief: Brief<'_>,
        arguments: impl IntoIterator<Item = &'a str>,
        variables: &[(&str, &str)],
        folder: PathBuf,
    ) -> Result<Self, Trouble> {
        let setup = &brief.programs.setup;
        let command: Vec<_> =
            brief.program.command.iter().cloned().chain(arguments.into_iter().map(OsString::from)).collect();
        let inherited = setup.env.iter().filter(|(name, _)| !OF_AN_OUTER_SESSION.iter().any(|outer| name == outer));
        let inherited = inherited.map(|(name, value)| {
            let is_searched = SEARCH_PATHS.iter().any(|path| name == path);
            (name.clone(), if is_searched { trusted_path(value, setup, command[0].as_ref()) } else { value.clone() })
        });
        let environment = inherited.chain(variables.iter().map(|(name, value)| (name.into(), value.into())));
        let environment = environment.chain([("PWD".into(), folder.clone().into())]);
        let (process, lines) = Supervised::unconfined(&setup.helper, &command, environment.collect(), folder)
            .map_err(Trouble::unstarted)?;
        Ok(Self { process, lines })
    }

    /// If the program has gone, the next read says so.
    pub fn send(&self, message: &Value) {
        let _ = self.lines.to.send(message.to_string());
    }

    /// Passes over what is not JSON, such as a wrapper script's greeting.
    pub async fn receive(&mut self) -> Result<Value, Trouble> {
        loop {
            let line = self.lines.from.recv().await.ok_or_else(Trouble::exited)?;
            if let Ok(message @ Value::Object(_)) = serde_json::from_str(&line) {
                return Ok(message);
            }
        }
    }

    pub async fn end(self) -> String {
        self.process.end().await
    }
}

/// Leaves out folders such as `.venv/bin`, where an agent could put a `node` or `git` to be run outside the sandbox.
fn trusted_path(path: &OsStr, setup: &Setup, program: &Path) -> OsString {
    let writable = || [&setup.workspace].into_iter().chain(&setup.policy.allow_write);
    let is_writable = |folder: &Path| writable().any(|root| folder.starts_with(root));
    let folders = split_paths(path).filter(|folder| {
        let is_exposed = is_writable(folder) || folder.canonicalize().is_ok_and(|real| is_writable(&real));
        // Whoever can write beside the program can replace it anyway, and its interpreter may be there.
        folder.is_absolute() && (!is_exposed || program.parent() == Some(folder))
    });
    join_paths(folders).unwrap_or_default()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn count(value: &Value) -> u64 {
    capped(value.as_u64().unwrap_or(0))
}

/// Keeps sums of a program's counts from overflowing.
pub fn capped(count: u64) -> u64 {
    count.min(u32::MAX.into())
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
