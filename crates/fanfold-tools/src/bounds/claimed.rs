//! What a call's `files` leave of the bounds.

use std::path::Path;

use super::{Bounds, Zone};

impl Bounds {
    /// Whether the call's `files`, if it has any, take in this path from the workspace.
    pub fn claims(&self, path: &Path, is_folder: bool) -> bool {
        self.setup.guards.claim.as_ref().is_none_or(|claim| {
            let name = path.to_string_lossy();
            path.is_relative() && (claim.covers(&name) || is_folder && claim.reaches_into(&name))
        })
    }

    /// The reason for refusing a write to `shown`.
    pub fn outside_claim(&self, shown: &str) -> String {
        let claim = self.setup.guards.claim.as_ref().map(ToString::to_string).filter(|claim| !claim.is_empty());
        format!("this call may change only {}, and not {shown}", claim.as_deref().unwrap_or("$TMPDIR"))
    }

    /// Whether the other bounds let this very entry of the workspace change, be it a link or not.
    pub fn may_replace(&self, path: &Path) -> bool {
        let place = self.entry(self.workspace.join(path));
        place.zone == Zone::Writable && self.check_fences(&place, true).is_ok() && !self.protected.covers(self, &place)
    }
}
