//! What a call touched, which decides whether its result is still good on resume.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{CallId, Denial, Permission, is_default};

/// Paths are relative to the workspace with `/` between names, or absolute when outside it. A folder stands for all
/// that is under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Footprint {
    #[serde(skip_serializing_if = "is_default")]
    pub read: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub wrote: BTreeSet<String>,
    /// A command exited with an error or timed out, or may have failed behind a pipe.
    #[serde(skip_serializing_if = "is_default")]
    pub command_failed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub denials: Vec<Denial>,
    /// What might have let a failed command work. Unlike a denial, it is only a guess, and is not reported.
    #[serde(skip_serializing_if = "is_default")]
    pub wanted: Vec<Permission>,
}

impl Footprint {
    /// The path that overlaps every other: what a command reads, and what an interrupted one may have written.
    pub const ANYWHERE: &str = "";

    /// The run's temporary folder. Reading [`Self::ANYWHERE`] does not take it in.
    pub const TEMPORARY: &str = "$TMPDIR";

    /// What the paths in every worktree begin with. [`Self::ANYWHERE`] does not take them in, nor stand for them.
    pub const TREES: &str = "$TREE/";

    /// A path of the workspace, as it is named in a worktree. What lies outside the workspace keeps its name.
    pub fn in_tree(tree: CallId, path: &str) -> String {
        match path {
            Self::ANYWHERE => format!("{}{tree}", Self::TREES),
            _ if path.starts_with('/') || path.starts_with(Self::TEMPORARY) => path.to_owned(),
            _ => format!("{}{tree}/{path}", Self::TREES),
        }
    }

    /// A path as an agent knows it, wherever it works.
    pub fn local(path: &str) -> &str {
        path.strip_prefix(Self::TREES)
            .map_or(path, |rest| rest.split_once('/').map_or(Self::ANYWHERE, |(_, path)| path))
    }

    pub fn absorb(&mut self, other: &Self) {
        self.read.extend(other.read.iter().cloned());
        self.wrote.extend(other.wrote.iter().cloned());
        self.command_failed |= other.command_failed;
        self.denials.extend(other.denials.iter().cloned());
        self.wanted.extend(other.wanted.iter().cloned());
    }
}
