//! Worktrees. Each is named by the call that made it, so it is the same tree in every leg.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CallId, is_default};

/// A step that makes a tree, or acts on the one in its call's `workspace`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeAction {
    Open {
        #[serde(default, skip_serializing_if = "is_default")]
        name: Option<String>,
        /// `None` for the commit at which the run began.
        #[serde(default, skip_serializing_if = "is_default")]
        from: Option<TreeStart>,
    },
    Diff,
    Merge {
        /// `None` for the user's checkout.
        #[serde(default, skip_serializing_if = "is_default")]
        into: Option<CallId>,
        #[serde(default, skip_serializing_if = "is_default")]
        message: Option<String>,
    },
    Close,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeStart {
    Tree(CallId),
    Ref(String),
}

/// Where a tree's work is kept, in the user's repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub tree: CallId,
    pub commit: String,
    /// That commit has been merged, into the user's checkout or another tree.
    pub merged: bool,
}

impl TreeAction {
    pub(crate) fn headline(&self) -> String {
        match self {
            Self::Open { name: Some(name), .. } => format!("worktree {name}"),
            Self::Open { .. } => "worktree".into(),
            Self::Diff => "diff".into(),
            Self::Merge { .. } => "merge".into(),
            Self::Close => "close".into(),
        }
    }

    pub(crate) fn placeholder(&self) -> Value {
        let files = ["file-1", "file-2"];
        match self {
            Self::Open { name, .. } => {
                json!({ "id": CallId(0), "branch": format!("fanfold/dry-run/{}", name.as_deref().unwrap_or("tree")) })
            }
            Self::Diff => json!({ "files": files, "patch": "ok" }),
            Self::Merge { .. } => json!({ "ok": true, "commit": "0".repeat(40), "files": files }),
            Self::Close => Value::Null,
        }
    }
}
