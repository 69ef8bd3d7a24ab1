//! What the operator lets agents do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The bounds of every agent in a run. A script can only narrow them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub allow_net: bool,
    /// Folders outside the workspace that agents may write. Absolute, with symbolic links resolved.
    pub allow_write: Vec<PathBuf>,
    /// Names of environment variables that commands get although they would be withheld. Never their values.
    pub pass_env: Vec<String>,
    pub sandbox: Sandbox,
}

/// How commands are confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Commands may write where the file tools may.
    #[default]
    Full,
    /// The machine lacks the full sandbox, so commands can only read.
    ReadOnly,
    /// The operator passed `--no-sandbox`.
    Off,
}

impl Policy {
    pub fn allows(&self, permission: &Permission) -> bool {
        match permission {
            Permission::Net => self.allow_net || self.sandbox == Sandbox::Off,
            Permission::Write(path) => self.allow_write.iter().any(|folder| path.starts_with(folder)),
            Permission::WritingShell => self.sandbox != Sandbox::ReadOnly,
        }
    }
}

/// Something that the operator can grant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Net,
    /// Writing in this folder.
    Write(PathBuf),
    WritingShell,
}

/// A tool call that was stopped at a bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub tool: String,
    pub reason: String,
    /// What would have let it through. `None` for a bound that no flag lifts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Permission>,
}
