//! Bash.

mod audit;
mod capture;
mod commits;
mod exact;
mod handover;
mod hints;
mod layer;
mod leftovers;
mod process;
mod weight;

use std::{
    fmt::Write,
    future::pending,
    pin::{Pin, pin},
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use fanfold_core::{Denial, Footprint};
use fanfold_workspace::{Snapshot, Tracker};
pub(crate) use layer::Layer;
pub use layer::NO_LAYERS;
pub use leftovers::Leftovers;
use tokio::sync::OnceCell;
pub(crate) use weight::cores;

use self::{
    audit::Audit,
    capture::Capture,
    commits::{Commits, GitTurn},
    handover::Handover,
    hints::Hint,
    layer::Carried,
    process::{Ending, Sink},
};
use crate::{
    Access, Tool,
    arguments::Arguments,
    bounds::{Bounds, LANDMARKS},
    helper::Job,
    permissions::lift::{self, Lift},
    rejection::Rejection,
    sandbox::{Confinement, Frame, Mechanism, is_degraded, mechanism_for},
    toolbox::blocking,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);
/// Linux refuses an argument of over 128 KiB.
const MAX_COMMAND_BYTES: usize = 120_000;
/// An overlay cannot rename a folder of the workspace, and only some programs then copy it.
const CANNOT_RENAME: &str = "cross-device link";

pub(crate) struct Shell {
    bounds: Arc<Bounds>,
    tracker: Tracker,
    commits: Commits,
    /// Alive for as long as any command is running.
    frame: Mutex<Weak<Frame>>,
    /// For agents that write, for those that do not, whose workspace gets an overlay too, and for those with a layer.
    overlays_fail: [AtomicBool; 3],
    layer_trial: OnceCell<()>,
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
        let tracker = Tracker::new(bounds.workspace.clone(), bounds.closed(), LANDMARKS);
        Self {
            commits: Commits::new(&bounds.workspace),
            bounds,
            tracker,
            frame: Mutex::default(),
            overlays_fail: Default::default(),
            layer_trial: OnceCell::new(),
        }
    }

    /// `own` are the bounds of the call, which may be narrower than the shell's.
    pub async fn run(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        arguments: Arguments<'_>,
        access: Access,
        leftovers: &Leftovers,
        footprint: &mut Footprint,
        mut cancelled: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<String, Rejection> {
        let command = arguments.text("command")?;
        if command.trim().is_empty() || command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
            let limits = format!("must not be empty, hold a NUL or be over {MAX_COMMAND_BYTES} bytes");
            return Err(Rejection::Failed(format!("`command` {limits}. Put a long script in a file with Write.")));
        }
        let limit = arguments.count("timeout")?.filter(|ms| *ms > 0);
        let limit = limit.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms as u64).min(MAX_TIMEOUT));

        let slot = tokio::select! {
            biased;
            () = &mut cancelled => return Err(Rejection::cancelled()),
            slot = weight::admit(command) => slot,
        };
        let (start, access) = self.prepare(own, command, access, leftovers.take()).await?;
        let layer = start.layer.clone();
        let handover = Handover::before(&self.bounds, command);
        let mut capture = Capture::new(&self.bounds);
        let lift = lift::decide(&self.bounds, command, access);
        let ending = if let Lift::Out(script) = &lift {
            let job = lift::job(&self.bounds, &format!("exec 2>&1; {script}"));
            let ending = process::run(&self.bounds.helper, &job, limit, &mut capture, cancelled).await;
            ending.unwrap_or_else(|error| Ending::NotStarted(error.to_string()))
        } else {
            let text = command.to_owned();
            let job = move |confinement: Confinement| confinement.job(&text);
            self.execute(job, access, &start, limit, &mut capture, cancelled).await?
        };
        drop(slot);

        let mut text = capture.finish();
        // Models habitually pipe a build into `tail`, which hides its failure behind an exit code of 0.
        let hides_status = command.contains('|') || command.contains("$?");
        footprint.command_failed = match ending {
            Ending::Exited(0) => hides_status && !weight::is_cheap(command),
            Ending::Cancelled => false,
            _ => true,
        };
        footprint.read.insert(Footprint::ANYWHERE.into());
        let may_have_failed = footprint.command_failed || (hides_status && command.contains("2>&1"));
        let failure = (may_have_failed && !matches!(lift, Lift::Out(_))).then(|| text.clone());
        let (Carried { wrote, refusal, remark }, mut hints) = self.conclude(own, start, access, failure).await?;
        footprint.wrote = wrote;
        if may_have_failed {
            hints.extend(lift.explain(&self.bounds.setup.policy, command, access, footprint));
        }
        handover.after(footprint);
        let met_overlay = layer.is_some() && may_have_failed && text.contains(CANNOT_RENAME);
        if let Some(layer) = layer {
            leftovers.put(layer).await;
        }

        let mut note = |note: &str| {
            let _ = write!(text, "{}[{note}]", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
        };
        match &ending {
            Ending::Exited(0) if refusal.is_none() => {}
            Ending::Exited(code) => note(&format!("Exit code {code}")),
            Ending::TimedOut => note(&format!(
                "Timed out after {} ms, and was ended. If it needs longer, raise `timeout`.",
                limit.as_millis()
            )),
            Ending::Cancelled => note("Cancelled before it finished."),
            Ending::NotStarted(reason) => note(&format!("The command could not be started: {reason}")),
        }
        remark.iter().for_each(|remark| note(remark));
        if met_overlay {
            note("A folder cannot be renamed here. Move it with `mv`, and then `git add` both names if you need to.");
        }
        let strayed = refusal.is_some();
        for (reason, needs) in hints.into_iter().chain(refusal.map(|reason| (reason, None))) {
            note(&format!("Denied: {reason}."));
            footprint.denials.push(Denial { tool: Tool::Bash.name().into(), reason, needs });
        }
        match ending {
            Ending::Exited(0) if text.is_empty() => Ok("[No output]".into()),
            Ending::Exited(0) if !strayed => Ok(text),
            _ => Err(Rejection::Failed(text)),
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
        let protected = bounds.protected.refresh(bounds, snapshot.as_ref().map_or(&[], Snapshot::landmarks));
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
        let (overlays_fail, layers_fail) = (&self.overlays_fail[usize::from(access.read_only)], &self.overlays_fail[2]);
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
        !matches!(mechanism, Some(Mechanism::Bubblewrap(_))) || self.overlays_fail[2].load(Ordering::Relaxed)
    }

    /// Reviews a command, and keeps its commits unless its files were refused.
    async fn conclude(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        mut start: Start,
        access: Access,
        failure: Option<String>,
    ) -> Result<(Carried, Vec<Hint>), Rejection> {
        let (shell, git) = (self.clone(), start.git.take());
        let (mut carried, hints) = blocking(move || Ok(shell.review(start, access, failure.as_deref()))).await?;
        if carried.refusal.is_none() && git.is_some() {
            carried.refusal = Box::pin(self.import(own, git)).await;
        }
        Ok((carried, hints))
    }

    /// What a command wrote, and which bounds it met. `failure` is its output, if it may have failed.
    fn review(&self, start: Start, access: Access, failure: Option<&str>) -> (Carried, Vec<Hint>) {
        let bounds = &*self.bounds;
        let diagnosed = mechanism_for(bounds, access).zip(failure);
        let diagnose = |bounds, access| {
            diagnosed.map_or_else(Vec::new, |(mechanism, output)| hints::diagnose(bounds, mechanism, access, output))
        };
        if let Some(layer) = &start.layer {
            let mut hints = diagnose(&layer.bounds, layer.access);
            if !layer.access.read_only && self.lacks_layers() {
                hints.iter_mut().filter(|(_, needs)| needs.is_none()).for_each(|it| it.0 += &format!("; {NO_LAYERS}"));
            }
            return (layer.carry_over(bounds), hints);
        }
        let mut hints = diagnose(bounds, access);
        let Some(before) = start.snapshot else { return (Default::default(), hints) };
        let after = self.tracker.snapshot();
        if let Some(audit) = start.audit {
            let protected = bounds.protected.refresh(bounds, after.landmarks());
            hints.extend(Audit::new(bounds, &protected, &start.frame).since(&audit, bounds));
        }
        (Carried { wrote: after.changes_since(&before), ..Carried::default() }, hints)
    }
}
