//! When a tree has a folder: while calls work in it, and for a while after.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use fanfold_core::{Action, Branch, CallId, CommandLine, Digest, Footprint, Guards, Halt, Host, Policy, Sh, excerpt};
use fanfold_tools::{Access, Errand, Setup, Toolbox, Trouble};
use fanfold_workspace::{Folder, GitError, Tree};
use tokio::sync::{Mutex, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::{Ground, Trees, blocking, unavailable};

/// An idle tree keeps its folder, and so its build output, until this many others have become idle.
const MOST_IDLE: usize = 8;
const QUOTED_CHARACTERS: usize = 600;

/// One tree, for the length of a leg.
pub(super) struct Seat {
    id: CallId,
    /// Calls that work in the tree share it. Whatever runs git on its folder has it alone.
    state: Arc<RwLock<State>>,
    /// Lets calls in one by one, so that none waits to prepare a folder that another already works in.
    door: Mutex<()>,
}

pub(super) struct State {
    pub tree: Tree,
    pub folder: Option<Folder>,
}

pub(super) type Sole = OwnedRwLockWriteGuard<State>;

/// Does `work` off the runtime's thread.
pub(super) async fn alone<T: Send + 'static>(
    mut state: Sole,
    ground: &Arc<Ground>,
    work: impl FnOnce(&mut State, &Ground) -> Result<T, GitError> + Send + 'static,
) -> Result<(Sole, T), GitError> {
    let ground = ground.clone();
    blocking(move || work(&mut state, &ground).map(|value| (state, value))).await
}

impl Seat {
    /// Waits until no call works in the tree, and brings its branch up to date.
    pub async fn settled(&self, ground: &Arc<Ground>, host: &dyn Host) -> Result<Sole, GitError> {
        self.settle(self.state.clone().write_owned().await, ground, host).await
    }

    async fn settle(&self, state: Sole, ground: &Arc<Ground>, host: &dyn Host) -> Result<Sole, GitError> {
        let (state, branches) = alone(state, ground, |State { tree, folder }, Ground { origin, pool, .. }| {
            if folder.is_none() {
                *folder = pool.abandoned_by(tree)?;
            }
            match folder.as_mut().filter(|folder| folder.is_unsaved()) {
                Some(folder) => folder.save(origin, tree),
                None => origin.follow(tree).map(|()| Vec::new()),
            }
        })
        .await?;
        for (name, commit) in branches {
            host.saved(Branch { name, tree: self.id, commit, merged: false });
        }
        Ok(state)
    }
}

impl Trees {
    pub(super) fn seat(&self, id: CallId) -> Result<Arc<Seat>, GitError> {
        let mut seats = self.seats.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(seat) = seats.get(&id) {
            return Ok(seat.clone());
        }
        let tree = Tree::load(&self.record(id))?.ok_or_else(|| GitError(format!("{id} made no tree in this run")))?;
        let seat =
            Arc::new(Seat { id, state: RwLock::new(State { tree, folder: None }).into(), door: Mutex::default() });
        seats.insert(id, seat.clone());
        Ok(seat)
    }

    /// Gives the workspace, which holds the tree for as long as the guard lives.
    pub(super) async fn enter(
        &self,
        ground: &Arc<Ground>,
        seat: &Arc<Seat>,
        host: &dyn Host,
    ) -> Result<(OwnedRwLockReadGuard<State>, PathBuf), Halt> {
        let _door = seat.door.lock().await;
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).retain(|idle| idle.id != seat.id);
        let mut state = seat.state.clone().read_owned().await;
        if !state.folder.as_ref().is_some_and(Folder::is_unsaved) {
            drop(state);
            let settled = seat.settled(ground, host).await.map_err(unavailable)?;
            let prepared = self.prepare(settled, ground, seat.id, host).await;
            if prepared.is_err() {
                seat.state.write().await.folder = None;
            }
            state = prepared?.downgrade();
        }
        let workspace = ground.workspace(state.folder.as_ref().expect("it was prepared"));
        Ok((state, workspace.map_err(unavailable)?))
    }

    /// The last call to leave saves the work of all.
    pub(super) async fn leave(
        &self,
        ground: &Arc<Ground>,
        seat: &Arc<Seat>,
        is_over: bool,
        host: &dyn Host,
    ) -> Result<(), GitError> {
        if let Ok(state) = seat.state.clone().try_write_owned() {
            let mut state = seat.settle(state, ground, host).await?;
            if is_over {
                state.folder = None;
                return Ok(());
            }
        }
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain(|idle| idle.id != seat.id);
        idle.push_back(seat.clone());
        let surplus = idle.len().saturating_sub(MOST_IDLE);
        for seat in idle.drain(..surplus) {
            if let Ok(mut state) = seat.state.try_write() {
                state.folder.take_if(|folder| !folder.is_unsaved());
            }
        }
        Ok(())
    }

    async fn prepare(&self, state: Sole, ground: &Arc<Ground>, id: CallId, host: &dyn Host) -> Result<Sole, Halt> {
        let setup =
            self.setup.set_up.as_ref().map(|command| (command, Digest::of(format!("{}{command}", ground.first_head))));
        let (digest, toolbox) = (setup.map(|(_, digest)| digest), self.toolbox.clone());
        let may_copy = move |path: &Path| toolbox.is_readable(path);
        let may_copy_too = may_copy.clone();

        let (state, bare) = alone(state, ground, move |State { tree, folder }, ground| {
            let held = folder.take().map_or_else(|| ground.pool.take(tree), Ok)?;
            let folder = folder.insert(held);
            if digest.is_none_or(|digest| folder.is_set_up(digest)) {
                return Ok(None);
            }
            // It has the network, so it must not run on anything that agents have left.
            folder.empty()?;
            let start = Tree::new(PathBuf::new(), tree.branch.clone(), ground.first_head.clone());
            folder.show(&ground.origin, &start, &may_copy)?;
            folder.forget();
            ground.workspace(folder).map(Some)
        })
        .await
        .map_err(unavailable)?;
        if let Some((workspace, (command, _))) = bare.as_ref().zip(setup) {
            self.set_up(command, workspace, id, host).await?;
        }
        let finish = move |State { tree, folder }: &mut State, ground: &Ground| {
            let folder = folder.as_mut().expect("it was just taken");
            digest.filter(|_| bare.is_some()).map_or(Ok(()), |digest| folder.note_set_up(digest))?;
            folder.show(&ground.origin, tree, &may_copy_too)?;
            folder.mark_unsaved(tree)
        };
        Ok(alone(state, ground, finish).await.map_err(unavailable)?.0)
    }

    /// In the sandbox, with the network. The user wrote it, so no hook or rule about commands judges it.
    async fn set_up(&self, command: &str, workspace: &Path, id: CallId, host: &dyn Host) -> Result<(), Halt> {
        let usual = self.toolbox.at(workspace).setup().clone();
        let policy = Policy { allow_net: !usual.policy.no_net, rules: Vec::new(), ..Policy::clone(&usual.policy) };
        let bans = usual.guards.bans.iter().filter(|ban| !ban.rule.names("Bash")).cloned().collect();
        let toolbox =
            Toolbox::new(Setup { policy: policy.into(), guards: Guards { bans, ..Guards::default() }.into(), ..usual });
        let action =
            Action::Sh(Sh { command: CommandLine::Text(format!("exec 2>&1; {command}")), cwd: None, stdin: None });
        let errand = Errand { id, access: Access::default(), timeout: None, host, announce: &|_| {} };
        let reason = match toolbox.step(&action, &errand, &mut Footprint::default()).await {
            Ok(ended) if ended["code"] == 0 => return Ok(()),
            Ok(ended) => {
                let output = ended["stdout"].as_str().unwrap_or_default();
                let end = &output[output.floor_char_boundary(output.len().saturating_sub(QUOTED_CHARACTERS))..];
                format!("it exited with {}: {}", ended["code"], excerpt(end, QUOTED_CHARACTERS))
            }
            Err(Trouble::Stopped | Trouble::CutOff(None)) => return Err(Halt::Stopped),
            Err(Trouble::Failed(failure) | Trouble::CutOff(Some(failure))) => failure.message,
            Err(Trouble::Denied(denial)) => denial.reason,
        };
        Err(unavailable(GitError(format!("worktree_setup failed, since {reason}"))))
    }
}

impl Ground {
    /// The folder of the tree that stands for the run's.
    fn workspace(&self, folder: &Folder) -> Result<PathBuf, GitError> {
        let mut workspace = folder.root.clone();
        for name in &self.inside {
            workspace.push(name);
            if workspace.is_symlink() {
                return Err(GitError(format!("{} is a link in this tree", self.inside.display())));
            }
        }
        fs::create_dir_all(&workspace)?;
        Ok(workspace)
    }
}
