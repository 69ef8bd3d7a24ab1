//! The run's tools in another checkout of the same project, such as a worktree.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use fanfold_core::{Ban, Guards, Hook, ToolRule};
use fanfold_workspace::repository_root;

use crate::{Setup, Toolbox, hooks};

impl Toolbox {
    /// The tools for a job's workspace. Jobs that work there at the same time share them.
    pub fn at(self: &Arc<Self>, workspace: &Path) -> Arc<Self> {
        if workspace == self.setup().workspace {
            return self.clone();
        }
        let mut known = self.elsewhere.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(workspace).and_then(|toolbox| toolbox.upgrade()).unwrap_or_else(|| {
            let toolbox = Arc::new(Self::new(self.setup().moved_to(workspace)));
            known.insert(workspace.to_owned(), Arc::downgrade(&toolbox));
            toolbox
        })
    }
}

/// The top folders of two checkouts.
struct Move {
    from: PathBuf,
    to: PathBuf,
}

impl Setup {
    /// A ban holds in both checkouts, since the first can still be read.
    fn moved_to(&self, workspace: &Path) -> Self {
        let from = repository_root(&self.workspace).unwrap_or_else(|| self.workspace.clone());
        let depth = self.workspace.strip_prefix(&from).map_or(0, |inside| inside.iter().count());
        let change = Move { from, to: workspace.ancestors().nth(depth).unwrap_or(workspace).to_owned() };
        let mut guards = Guards::clone(&self.guards);
        guards.bans.extend(self.guards.bans.iter().filter_map(|ban| change.ban(ban, self.home.as_deref())));
        guards.hooks = self.guards.hooks.iter().map(|hook| change.hook(hook).unwrap_or_else(|| hook.clone())).collect();
        Self { workspace: workspace.to_owned(), guards: guards.into(), ..self.clone() }
    }
}

impl Move {
    fn path(&self, path: &Path) -> Option<PathBuf> {
        Some(self.to.iter().chain(path.strip_prefix(&self.from).ok()?).collect())
    }

    fn ban(&self, ban: &Ban, home: Option<&Path>) -> Option<Ban> {
        let is_about_files = matches!(&*ban.rule.tool, "Read" | "Grep" | "Glob" | "Edit" | "Write");
        let pattern = ban.rule.pattern.as_deref().filter(|_| is_about_files)?;
        let whole = match (pattern.strip_prefix("//"), pattern.strip_prefix("~/"), pattern.strip_prefix('/')) {
            (Some(rest), ..) => Path::new("/").join(rest),
            (_, Some(rest), _) => home?.join(rest),
            (.., Some(rest)) => ban.root.join(rest),
            _ => return Some(Ban { root: self.path(&ban.root)?, ..ban.clone() }),
        };
        let pattern = Some(format!("/{}", whole.strip_prefix(&self.from).ok()?.display()));
        Some(Ban { rule: ToolRule { pattern, ..ban.rule.clone() }, root: self.to.clone(), ..ban.clone() })
    }

    /// `None` unless its scripts there are the very ones that were trusted.
    fn hook(&self, hook: &Hook) -> Option<Hook> {
        let script = |(path, digest): &(PathBuf, _)| {
            let path = self.path(path).unwrap_or_else(|| path.clone());
            (hooks::content(&path) == *digest).then_some((path, *digest))
        };
        let scripts = hook.scripts.iter().map(script).collect::<Option<_>>()?;
        Some(Hook { folder: self.path(&hook.folder)?, scripts, ..hook.clone() })
    }
}
