//! Build output that a command may not keep in the workspace. It moves from layer to layer, so that an agent can build
//! in one command and run the result in the next, and so that the next agent's build is not cold.

use std::{
    fs,
    future::pending,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering},
};

use fanfold_workspace::{Interest, is_tagged_cache};

use super::{Capture, DEFAULT_TIMEOUT, Layer, Shell};
use crate::{
    Access, Toolbox,
    rejection::Rejection,
    sandbox::{Confinement, Mechanism, mechanism_for},
};

/// Why a command that is held to its `files` could not write even those.
pub const NO_LAYERS: &str = "commands with `files` cannot write the workspace here, though Edit and Write can; that \
                             takes Linux, bubblewrap 0.11 or later, and a FANFOLD_HOME on a disk that can hold an overlay";

/// The layers of commands that have ended.
#[derive(Default)]
pub struct Leftovers(Mutex<Vec<Arc<Layer>>>);

/// A file or folder of build output in a layer.
pub(super) struct Output {
    path: PathBuf,
    /// Whether the workspace had one of its own.
    existed: bool,
    is_cache: bool,
}

/// What a new layer starts with.
#[derive(Default)]
pub(super) struct Legacy {
    /// From the agent's last command.
    own: Option<Arc<Layer>>,
    /// From an agent that has finished. Only its caches are taken.
    spare: Option<Arc<Layer>>,
}

impl Leftovers {
    pub(super) fn put(&self, layer: Arc<Layer>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(layer);
    }

    fn take(&self) -> Option<Arc<Layer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }
}

impl Output {
    pub fn at(path: &Path, layer: &Layer) -> Self {
        let (real, own) = (layer.bounds.workspace.join(path), layer.upper().join(path));
        Self { path: path.into(), existed: exists(&real), is_cache: is_tagged_cache(&own) || is_tagged_cache(&real) }
    }
}

impl Layer {
    fn outputs(&self) -> &[Output] {
        self.output.get().map_or(&[], Vec::as_slice)
    }

    fn has_cache(&self) -> bool {
        self.outputs().iter().any(|output| output.is_cache)
    }

    /// Blocks. What cannot be moved is only built again.
    pub(super) fn inherit(mut self, Legacy { own, spare }: Legacy) -> Self {
        let caches = spare.iter().flat_map(|layer| layer.outputs().iter().map(move |output| (layer, output)));
        let all = own.iter().flat_map(|layer| layer.outputs().iter().map(move |output| (layer, output)));
        for (layer, Output { path, existed, .. }) in all.chain(caches.filter(|(_, output)| output.is_cache)) {
            let (real, new) = (self.bounds.workspace.join(path), self.upper().join(path));
            // What has since been made in the workspace is not to be hidden, nor what has been removed brought back.
            let still_fits = exists(&real) == *existed && real.parent().is_some_and(Path::is_dir);
            // An inherited link must not lead a later move out of the layer.
            let is_free = !self.has_inherited(path);
            if still_fits
                && is_free
                && !self.singles_out(path)
                && new.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
                && fs::rename(layer.upper().join(path), new).is_ok()
            {
                self.inherited.push(path.clone());
            }
        }
        self
    }
}

impl Shell {
    /// A read-only agent neither gets another's caches nor passes its own on, since it must change nothing for anyone.
    pub(super) fn legacy(&self, leftovers: &Leftovers, access: Access, builds: bool) -> Legacy {
        let own = leftovers.take();
        let wants_cache = builds && !access.read_only && !own.as_deref().is_some_and(Layer::has_cache);
        Legacy { own, spare: wants_cache.then(|| self.spares.take()).flatten() }
    }

    /// Whether commands are known to run without their layers.
    pub(super) fn lacks_layers(&self) -> bool {
        let mechanism = mechanism_for(&self.bounds, Access { read_only: true });
        !matches!(mechanism, Some(Mechanism::Bubblewrap(_))) || self.overlays_fail[2].load(Ordering::Relaxed)
    }

    async fn try_layer(self: &Arc<Self>) -> Result<(), Rejection> {
        let (start, access) = self.prepare(&self.bounds, ":", Access { read_only: true }, Legacy::default()).await?;
        let (job, mut capture) = (|confinement: Confinement| confinement.job(":"), Capture::new(&self.bounds));
        self.execute(job, access, &start, DEFAULT_TIMEOUT, &mut capture, pin!(pending())).await.map(drop)
    }
}

impl Toolbox {
    /// Whether a command can write the `files` that it is held to. The first call runs one to find out.
    pub async fn has_layers(&self) -> bool {
        self.drawn().await;
        let shell = self.shell();
        shell.layer_trial.get_or_init(async || drop(Box::pin(shell.try_layer()).await)).await;
        !shell.lacks_layers()
    }

    /// For when an agent has finished.
    pub async fn pass_on(&self, leftovers: &Leftovers) {
        match leftovers.take() {
            Some(layer) if layer.has_cache() && !layer.access.read_only => self.shell().spares.put(layer),
            Some(layer) => drop(tokio::task::spawn_blocking(move || drop(layer)).await),
            None => {}
        }
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
