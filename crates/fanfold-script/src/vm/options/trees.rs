//! The arguments of `fanfold.worktree()` and of a tree's own functions.

use fanfold_core::{CallId, TreeAction, TreeStart};
use rquickjs::Value;

use super::{Reading, Rejection, Text, mistyped, steps::Options};

/// A tree is known by its `id` alone, so a copy that went through a child workflow's args is as good.
pub(super) fn tree(what: &str, value: &Value) -> Result<CallId, Rejection> {
    let id: Option<Value> = value.as_object().map(|tree| tree.get("id")).transpose()?;
    let id = id.filter(Value::is_string).map(|id| id.get::<Text>()).transpose()?;
    id.and_then(|Text(id)| id.parse().ok()).ok_or_else(|| mistyped(what, "a tree from fanfold.worktree()", value))
}

impl Reading {
    pub(super) fn opening(&mut self, options: &Options) -> Result<TreeAction, Rejection> {
        let name = options.get("name").map(|name| self.caption("name", name)).transpose()?.flatten();
        let from = match options.get("from") {
            Some(name) if name.is_string() => Some(TreeStart::Ref(self.filled("from", name)?)),
            Some(other) => Some(TreeStart::Tree(tree("from", other)?)),
            None => None,
        };
        Ok(TreeAction::Open { name, from })
    }

    pub(super) fn merging(&mut self, options: &Options) -> Result<TreeAction, Rejection> {
        let into = options.get("into").map(|into| tree("into", into)).transpose()?;
        let message = options.get("message").map(|message| self.filled("the message", message)).transpose()?;
        Ok(TreeAction::Merge { into, message })
    }
}
