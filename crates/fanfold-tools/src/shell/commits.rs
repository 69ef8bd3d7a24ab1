//! Commands that write to git. They take turns, and in the sandbox they get a private git directory.

use std::{future::pending, path::Path, pin::pin, sync::Arc, time::Duration};

use fanfold_workspace::{PrivateGit, Repository};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Ending, Shell, Sink, Start};
use crate::{
    Access, Toolbox,
    bounds::Bounds,
    command::{Part, Reach, base_name},
    helper::Job,
    rejection::Rejection,
    sandbox::{Confinement, Mechanism, is_degraded, masked_index, mechanism_for},
    toolbox::blocking,
};

/// These work on the real git directory, and need not wait.
#[rustfmt::skip]
const ONLY_READ: &[&str] = &[
    "blame", "cat-file", "check-ignore", "describe", "diff", "diff-tree", "for-each-ref", "grep", "log", "ls-files",
    "ls-tree", "merge-base", "rev-list", "rev-parse", "shortlog", "show", "show-ref", "status",
];
const EXPORT_TIMEOUT: Duration = Duration::from_mins(10);
/// It is held in memory.
const MAX_EXPORT_BYTES: usize = 1 << 30;

pub(super) struct Commits {
    /// Found before any command runs, since one could make another that is nearer.
    repository: Option<Repository>,
    turns: Arc<Mutex<()>>,
}

/// One command's turn.
pub(super) struct GitTurn {
    pub private: Option<Arc<PrivateGit>>,
    _turn: OwnedMutexGuard<()>,
}

impl Commits {
    pub fn new(workspace: &Path) -> Self {
        let tree = Repository::tree_containing(workspace);
        Self { repository: tree.or_else(|| Repository::containing(workspace)), turns: Arc::default() }
    }
}

impl Toolbox {
    /// No command writes to git in this workspace while the guard lives.
    pub async fn git_turn(&self) -> OwnedMutexGuard<()> {
        self.drawn().await;
        self.shell().commits.turns.clone().lock_owned().await
    }
}

impl Shell {
    /// `None` for a command that does not write to git, or may not.
    pub(super) async fn git_turn(
        &self,
        own: &Bounds,
        command: &str,
        access: Access,
    ) -> Result<Option<GitTurn>, Rejection> {
        let writes = |repository: &&Repository| {
            !access.read_only
                && command.contains("git")
                && Reach::of(command).parts.iter().any(|it| may_write(it, repository))
        };
        let Some(repository) = self.commits.repository.as_ref().filter(writes).cloned() else { return Ok(None) };
        let (_turn, bounds) = (self.commits.turns.clone().lock_owned().await, self.bounds.clone());
        // A command that is held to its `files` is confined even without the sandbox.
        let access = Access { read_only: own.setup.guards.claim.is_some() };
        let private = blocking(move || {
            let has_mounts = matches!(mechanism_for(&bounds, access), Some(Mechanism::Bubblewrap(_)));
            if !has_mounts || is_degraded(&bounds) || !bounds.zone(&repository.git_dir).is_open() {
                return Ok(None);
            }
            // Beside the temporary folder and not in it, where other commands could reach it.
            let (home, index) = (bounds.scratch.with_extension("git"), masked_index(&bounds));
            PrivateGit::prepare(repository, &home, index.as_deref(), |path| !bounds.zone(path).is_open())
                .map_err(|error| Rejection::Failed(format!("Could not prepare git for the sandbox: {error}")))
        });
        Ok(Some(GitTurn { private: private.await?.map(Arc::new), _turn }))
    }

    /// Carries what a command did in its private git directory over to the real one. Gives the reason if it does not.
    pub(super) async fn import(self: &Arc<Self>, own: &Arc<Bounds>, turn: Option<Arc<GitTurn>>) -> Option<String> {
        let private = turn.as_ref()?.private.clone()?;
        let imported = async {
            let (shell, access) = (self.clone(), Access { read_only: true });
            let start = Start { git: turn.clone(), ..blocking(move || shell.start(access)).await? };
            let (root, known) = (private.repository.root.clone(), private.known());
            let job = move |confinement: Confinement| {
                let words = ["/bin/sh", "-c", PrivateGit::EXPORT, "sh"].map(Into::into).into_iter();
                let job = confinement.job_of(words.chain([root.clone().into()]).collect())?;
                Ok(Job { input: Some(known.clone()), ..job })
            };
            let mut export = Export::default();
            // A commit that was made must be kept even if the call is being cancelled.
            match self.execute(job, access, &start, EXPORT_TIMEOUT, &mut export, pin!(pending())).await? {
                Ending::Exited(0) => {}
                Ending::Cancelled => return Err(Rejection::failed("it is over 1 GiB")),
                Ending::NotStarted(reason) => return Err(Rejection::Failed(reason)),
                _ => return Err(Rejection::failed("git's state could not be read back")),
            }
            let own = own.clone();
            blocking(move || {
                let objection = |path: &Path| own.commit_objection(&private.repository.root.join(path));
                private.import(&export.0, &objection).map_err(|error| Rejection::Failed(error.0))
            })
            .await
        };
        let reason = imported.await.err()?.into_reason();
        Some(format!("what the command staged or committed was not kept, though its changes to files were: {reason}"))
    }
}

fn may_write(part: &Part, repository: &Repository) -> bool {
    let [program, rest @ ..] = &part.words[..] else { return false };
    let subcommand = rest.iter().find(|word| !word.text.starts_with('-'));
    // Git-lfs stores a file even to compare it.
    let compares = |name: &str| matches!(name, "status" | "diff") && repository.common_dir.join("lfs/objects").exists();
    base_name(program) == "git" && subcommand.is_some_and(|it| !ONLY_READ.contains(&&*it.text) || compares(&it.text))
}

#[derive(Default)]
struct Export(Vec<u8>);

impl Sink for Export {
    fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn is_full(&self) -> bool {
        self.0.len() > MAX_EXPORT_BYTES
    }
}
