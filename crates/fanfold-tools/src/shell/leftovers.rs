//! Build output that a command may not keep in the workspace. It moves from layer to layer, so that an agent can build
//! in one command and run the result in the next. It never reaches another agent, whose tests it could sway.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use fanfold_workspace::open_exact;

use super::Layer;
use crate::stamp::Stamp;

/// The layer of one agent's last command.
#[derive(Default)]
pub struct Leftovers(Mutex<Option<Arc<Layer>>>);

/// A file or folder of build output in a layer.
pub(super) struct Output {
    path: PathBuf,
    /// Of what the workspace has in that place.
    covers: Option<Stamp>,
}

impl Leftovers {
    pub(super) fn take(&self) -> Option<Arc<Layer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) async fn put(&self, layer: Arc<Layer>) {
        let replaced = self.0.lock().unwrap_or_else(PoisonError::into_inner).replace(layer);
        remove(replaced).await;
    }

    /// For when the agent has finished.
    pub async fn discard(&self) {
        remove(self.take()).await;
    }
}

impl Output {
    pub fn at(path: &Path, workspace: &Path) -> Self {
        Self { path: path.into(), covers: Stamp::at(&workspace.join(path)) }
    }
}

impl Layer {
    /// Blocks. What cannot be moved is only built again.
    pub(super) fn inherit(&mut self, earlier: &Self) {
        for Output { path, covers } in earlier.output.get().into_iter().flatten() {
            let [real, old, new] = [&self.bounds.workspace, &earlier.upper(), &self.upper()].map(|top| top.join(path));
            // What has since been made in the workspace is not to be hidden, nor what has been removed brought back.
            let still_fits = Stamp::at(&real) == *covers && is_in_folder(&real);
            if still_fits
                && is_in_folder(&old)
                && new.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
                && fs::rename(old, new).is_ok()
            {
                self.inherited.push(path.clone());
            }
        }
    }
}

/// A large build takes too long to remove on the runtime's thread.
async fn remove(layer: Option<Arc<Layer>>) {
    if let Some(layer) = layer {
        let _ = tokio::task::spawn_blocking(move || drop(layer)).await;
    }
}

/// A link on the way would lead a move out of the layer.
fn is_in_folder(path: &Path) -> bool {
    path.parent().is_some_and(|folder| open_exact(folder).and_then(|it| it.metadata()).is_ok_and(|it| it.is_dir()))
}
