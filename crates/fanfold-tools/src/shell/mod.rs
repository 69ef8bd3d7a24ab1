//! Running a command in the sandbox, for an agent (`bash`) or for a script (`exact`).

mod audit;
mod bash;
mod capture;
mod commits;
mod exact;
mod handover;
mod hints;
mod layer;
mod leftovers;
mod process;
mod review;
mod weight;

use std::{
    future::pending,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fanfold_workspace::{Snapshot, Tracker};
pub(crate) use layer::Layer;
pub use layer::{NO_LAYERS, remove_layers};
pub use leftovers::Leftovers;
use tokio::sync::OnceCell;
pub(crate) use weight::cores;

use self::{
    audit::Audit,
    capture::Capture,
    commits::{Commits, GitTurn},
    handover::Handover,
    layer::Carried,
    process::{Ending, Sink},
};
use crate::{
    Access,
    bounds::Bounds,
    helper::Job,
    rejection::Rejection,
    sandbox::{Confinement, Frame, Mechanism, is_degraded, mechanism_for},
    toolbox::blocking,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);
/// Linux refuses an argument of over 128 KiB.
const MAX_COMMAND_BYTES: usize = 120_000;

pub(crate) struct Shell {
    bounds: Arc<Bounds>,
    tracker: Tracker,
    commits: Commits,
    /// Alive for as long as any command is running.
    frame: Mutex<Weak<Frame>>,
    overlays_fail: OverlaysFail,
    layer_trial: OnceCell<()>,
}

/// The kinds of command for which overlays have been found not to work.
#[derive(Default)]
struct OverlaysFail {
    writing: AtomicBool,
    /// Their workspace gets an overlay too.
    read_only: AtomicBool,
    layered: AtomicBool,
}

/// What is noted before a command starts.
struct Start {
    frame: Arc<Frame>,
    /// Only for a command that can write.
    snapshot: Option<Snapshot>,
    /// Only for one that can write and is confined.
    audit: Option<Audit>,
    /// Only for one that is read-only or held to its `files`.
    layer: Option<Arc<Layer>>,
    /// Only for one that writes to git.
    git: Option<Arc<GitTurn>>,
}

impl Shell {
    pub fn new(bounds: Arc<Bounds>) -> Self {
        Self {
            commits: Commits::new(&bounds.workspace),
            tracker: bounds.tracker(),
            bounds,
            frame: Mutex::default(),
            overlays_fail: OverlaysFail::default(),
            layer_trial: OnceCell::new(),
        }
    }

    /// To the sandbox, a command with a layer is a read-only one, so that whatever it cannot do fails safe.
    async fn prepare(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        command: &str,
        access: Access,
        earlier: Option<Arc<Layer>>,
    ) -> Result<(Start, Access), Rejection> {
        let git = self.git_turn(own, command, access).await?.map(Arc::new);
        let (shell, own, asked) = (self.clone(), own.clone(), access);
        let access = Access { read_only: asked.read_only || own.setup.guards.claim.is_some() };
        blocking(move || {
            let mut layer = access.read_only.then(|| Layer::new(own, asked)).transpose()?;
            layer.iter_mut().zip(earlier).for_each(|(layer, earlier)| layer.inherit(&earlier));
            Ok((Start { layer: layer.map(Arc::new), git, ..shell.start(access)? }, access))
        })
        .await
    }

    fn start(&self, access: Access) -> Result<Start, Rejection> {
        let bounds = &*self.bounds;
        bounds.create_scratch()?;
        let snapshot = (!access.read_only && !is_degraded(bounds)).then(|| self.tracker.snapshot());
        if !matches!(mechanism_for(bounds, access), Some(Mechanism::Bubblewrap(_) | Mechanism::Seatbelt)) {
            return Ok(Start { frame: Arc::default(), snapshot, audit: None, layer: None, git: None });
        }
        let protected = bounds.protected.refresh(bounds, snapshot.as_ref().map_or_default(Snapshot::landmarks));
        let mut shared = self.frame.lock().unwrap_or_else(PoisonError::into_inner);
        let frame = shared.upgrade().map_or_else(|| Frame::new(bounds, &protected).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&frame);
        drop(shared);
        Ok(Start {
            audit: snapshot.as_ref().map(|_| Audit::new(bounds, &protected, &frame)),
            snapshot,
            frame,
            layer: None,
            git: None,
        })
    }

    /// Only trying tells whether overlays work. If the sandbox does not start with them, it is tried without.
    async fn execute(
        &self,
        job: impl Fn(Confinement) -> Result<Job, Rejection> + Clone + Send + 'static,
        access: Access,
        Start { frame, layer, git, .. }: &Start,
        limit: Duration,
        capture: &mut impl Sink,
        mut cancelled: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Ending, Rejection> {
        let OverlaysFail { writing, read_only, layered: layers_fail } = &self.overlays_fail;
        let overlays_fail = if access.read_only { read_only } else { writing };
        // An overlay in memory may work where one on disk does not, but would lose a claimed command's writes.
        let may_discard = layer.as_ref().is_none_or(|layer| layer.access.read_only);
        let mut layer = layer.clone().filter(|_| !layers_fail.load(Ordering::Relaxed));
        let has_mounts = matches!(mechanism_for(&self.bounds, access), Some(Mechanism::Bubblewrap(_)));
        let mut overlays = has_mounts && !overlays_fail.load(Ordering::Relaxed) && (may_discard || layer.is_some());
        loop {
            let (bounds, frame, lent, job) = (self.bounds.clone(), frame.clone(), layer.clone(), job.clone());
            let git = git.as_ref().and_then(|turn| turn.private.clone());
            let job = blocking(move || {
                job(Confinement {
                    bounds: &bounds,
                    frame: &frame,
                    access,
                    overlays,
                    layer: lent.as_deref(),
                    git: git.as_deref(),
                })
            })
            .await?;
            let helper = &self.bounds.helper;
            let ending = process::run(helper, &job, limit, capture, cancelled.as_mut()).await;
            match ending.unwrap_or_else(|error| Ending::NotStarted(format!("{}: {error}", helper.display()))) {
                Ending::NotStarted(reason) if overlays && layer.is_some() => {
                    (layer, overlays) = (None, may_discard);
                    layers_fail.fetch_or(reason.contains("overlay"), Ordering::Relaxed);
                }
                Ending::NotStarted(reason) if overlays => {
                    overlays = false;
                    overlays_fail.fetch_or(reason.contains("overlay"), Ordering::Relaxed);
                }
                ending => return Ok(ending),
            }
        }
    }

    /// Whether a command can write the `files` that it is held to. The first call runs one to find out.
    pub async fn has_layers(self: &Arc<Self>) -> bool {
        let trial = async {
            let (start, access) = self.prepare(&self.bounds, ":", Access { read_only: true }, None).await?;
            let (job, mut capture) = (|confinement: Confinement| confinement.job(":"), Capture::new(&self.bounds));
            self.execute(job, access, &start, DEFAULT_TIMEOUT, &mut capture, pin!(pending())).await
        };
        self.layer_trial.get_or_init(async || drop(trial.await)).await;
        !self.lacks_layers()
    }

    /// Whether commands are known to run without their layers.
    fn lacks_layers(&self) -> bool {
        let mechanism = mechanism_for(&self.bounds, Access { read_only: true });
        !matches!(mechanism, Some(Mechanism::Bubblewrap(_))) || self.overlays_fail.layered.load(Ordering::Relaxed)
    }
}
