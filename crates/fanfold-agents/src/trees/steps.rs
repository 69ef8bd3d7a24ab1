//! `fanfold.worktree()`, and a tree's `diff`, `merge` and `close`. Each can be run again after a crash, to one effect.

use std::{path::Path, sync::Arc};

use fanfold_core::{Branch, CallId, Cause, Failure, Footprint, Halt, Host, Job, TreeAction, TreeStart, Turn};
use fanfold_workspace::{GitError, Merge, Tree};
use serde_json::{Value, json};

use super::{
    Ground, Trees, blocking,
    lease::{Sole, alone},
};
use crate::steps::account;

/// It is held in memory, and in the journal.
const MAX_PATCH_BYTES: usize = 32 << 20;

struct Step<'a> {
    trees: &'a Trees,
    ground: Arc<Ground>,
    id: CallId,
    host: &'a dyn Host,
    footprint: Footprint,
}

impl Trees {
    pub(super) async fn step(&self, action: &TreeAction, job: &Job, host: &dyn Host) -> Result<Value, Halt> {
        host.record(Turn::Task(job.call.prompt.clone()), Footprint::default());
        let mut step =
            Step { trees: self, ground: self.ground(host).await?, id: job.id, host, footprint: Footprint::default() };
        let subject = job.call.workspace.unwrap_or(job.id);
        let result = match action {
            TreeAction::Open { name, from } => step.open(name.as_deref(), from.as_ref()).await,
            TreeAction::Diff => step.diff(subject).await,
            TreeAction::Merge { into, message } => step.merge(subject, *into, message.clone()).await,
            TreeAction::Close => step.settled(subject).await.map(|mut state| state.folder = None).map(|()| Value::Null),
        };
        let result =
            result.map_err(|error| Failure::new(Cause::StepError, format!("{}: {error}", job.call.prompt)).into());
        host.record(Turn::ToolResult(account(&result)), step.footprint);
        result
    }
}

impl Step<'_> {
    async fn settled(&self, tree: CallId) -> Result<Sole, GitError> {
        self.trees.seat(tree)?.settled(&self.ground, self.host).await
    }

    async fn read(&mut self, tree: CallId) -> Result<Sole, GitError> {
        self.footprint.read.insert(Footprint::in_tree(tree, Footprint::ANYWHERE));
        self.settled(tree).await
    }

    async fn open(&mut self, name: Option<&str>, from: Option<&TreeStart>) -> Result<Value, GitError> {
        let base = match from {
            None => self.ground.first_head.clone(),
            Some(TreeStart::Ref(name)) => {
                let missing = GitError(format!("`{name}` names no commit in this repository"));
                let (ground, name) = (self.ground.clone(), name.clone());
                blocking(move || ground.origin.commit(&name)).await?.ok_or(missing)?
            }
            Some(TreeStart::Tree(parent)) => {
                let state = self.read(*parent).await?;
                alone(state, &self.ground, |state, _| state.tree.seal()).await?.0.tree.tip.clone()
            }
        };
        let is_new = self.trees.plant(&self.ground.origin, self.id, name, base.clone()).await?;
        // The tree that it came from has been worked on again, and it must not go on without that work.
        if let (false, Some(TreeStart::Tree(parent))) = (is_new, from) {
            if let Merge::Blocked { message, .. } = self.join(*parent, Some(self.id), None).await? {
                return Err(GitError(message));
            }
            let rebase = |state: &mut super::lease::State, _: &Ground| {
                state.tree.base = base;
                state.tree.keep()
            };
            alone(self.settled(self.id).await?, &self.ground, rebase).await?;
        }
        let branch = Tree::load(&self.trees.record(self.id))?.map(|tree| tree.branch);
        Ok(json!({ "id": self.id, "branch": branch }))
    }

    async fn diff(&mut self, tree: CallId) -> Result<Value, GitError> {
        let (tree, ground) = (self.read(tree).await?.tree.clone(), self.ground.clone());
        blocking(move || {
            let (files, patch) = (ground.origin.changed(&tree.base, &tree.tip)?, ground.origin.patch(&tree)?);
            if patch.len() > MAX_PATCH_BYTES {
                let limit = MAX_PATCH_BYTES >> 20;
                return Err(GitError(format!("the patch is over {limit} MiB; look at the branch {}", tree.branch)));
            }
            Ok(json!({ "files": files, "patch": patch }))
        })
        .await
    }

    async fn merge(
        &mut self,
        source: CallId,
        into: Option<CallId>,
        message: Option<String>,
    ) -> Result<Value, GitError> {
        Ok(match self.join(source, into, message).await? {
            Merge::Done { commit, files } => json!({ "ok": true, "commit": commit, "files": files }),
            Merge::Blocked { paths, message } => json!({ "ok": false, "conflicts": paths, "message": message }),
        })
    }

    async fn join(&mut self, from: CallId, into: Option<CallId>, message: Option<String>) -> Result<Merge, GitError> {
        let (mut source, mut target) = match into {
            None => (self.read(from).await?, None),
            Some(into) if into == from => return Err(GitError("a tree cannot be merged into itself".into())),
            // In one order, so that two trees can be merged into each other at once.
            Some(into) if from < into => (self.read(from).await?, Some(self.settled(into).await?)),
            Some(into) => {
                let target = self.settled(into).await?;
                (self.read(from).await?, Some(target))
            }
        };
        let (id, ground, toolbox) = (self.id, self.ground.clone(), self.trees.toolbox.clone());
        let _turn = if into.is_none() { Some(self.trees.toolbox.git_turn().await) } else { None };
        let (merge, source, target) = blocking(move || {
            let (origin, message) = (&ground.origin, message.as_deref());
            let objection = |path: &Path| toolbox.commit_objection(&origin.repository.root.join(path));
            let merge = match &mut target {
                Some(target) => origin.merge_into_tree(id, &mut source.tree, &mut target.tree, message)?,
                None => origin.merge_into_checkout(id, &mut source.tree, &ground.first_head, message, &objection)?,
            };
            Ok((merge, source, target))
        })
        .await?;

        let (Merge::Done { files: paths, .. } | Merge::Blocked { paths, .. }) = &merge;
        let traced = paths.iter().map(|path| self.trace(into, path)).collect();
        if let Merge::Done { .. } = merge {
            self.footprint.wrote = traced;
            for (id, state, merged) in [(Some(from), Some(source), true), (into, target, false)] {
                let Some((tree, state)) = id.zip(state).filter(|(_, it)| it.tree.tip != it.tree.base) else { continue };
                self.host.saved(Branch {
                    name: state.tree.branch.clone(),
                    tree,
                    commit: state.tree.tip.clone(),
                    merged,
                });
            }
        } else {
            // So that a resume tries again once the user has cleared the way.
            self.footprint.command_failed = true;
            self.footprint.read.extend(traced);
        }
        Ok(merge)
    }

    /// A path from the top of the repository, as a footprint names it.
    fn trace(&self, tree: Option<CallId>, path: &str) -> String {
        let inside = Path::new(path).strip_prefix(&self.ground.inside).ok().and_then(Path::to_str);
        let path = inside.unwrap_or(Footprint::ANYWHERE);
        tree.map_or_else(|| path.to_owned(), |tree| Footprint::in_tree(tree, path))
    }
}
