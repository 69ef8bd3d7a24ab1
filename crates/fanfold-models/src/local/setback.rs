//! What goes wrong in getting a model ready, and how the work reports that it is going well.

use std::{
    io,
    path::{Path, PathBuf},
};

use fanfold_core::Activity;

use super::DEFAULT_MODEL;

/// Each message gives the cause and then the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error("nobody is waiting for it any longer")]
    Abandoned,
    #[error("{0}. Check the network and HF_ENDPOINT, then resume; the download goes on from where it stopped.")]
    Network(String),
    #[error("HF_ENDPOINT is not an http or https URL. Correct it, or unset it to use huggingface.co.")]
    Endpoint,
    #[error("the hub has no {0} for it. Check the name, and that the model has safetensors weights.")]
    Missing(String),
    #[error("the hub answered {0}. Check the name; for a private or gated model, set HF_TOKEN to a token with access.")]
    Denied(reqwest::StatusCode),
    #[error("{0}. Choose a Llama-architecture chat model, such as local/{DEFAULT_MODEL}.")]
    Unsupported(String),
    #[error("the disk that holds {} is full. Free some space and resume; what was downloaded is kept.", .0.display())]
    DiskFull(PathBuf),
    #[error("cannot use {}: {cause}. Make it writable, or set XDG_CACHE_HOME to another folder.", path.display())]
    Disk { path: PathBuf, cause: io::Error },
    #[error("{} cannot be loaded: {cause}. Delete it to download it again.", path.display())]
    Damaged { path: PathBuf, cause: String },
}

impl Setback {
    /// For `map_err`, on an operation on `path`.
    pub fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull(path.to_owned()),
            _ => Self::Disk { path: path.to_owned(), cause },
        }
    }

    /// For `map_err`, when a library cannot make sense of the model's `part`.
    pub fn unusable<E: std::fmt::Display>(part: &str) -> impl Fn(E) -> Self {
        move |cause| Self::Unsupported(format!("its {part} cannot be used: {cause}"))
    }
}

/// Whoever waits for a model. Call it often: it is also how the work learns to stop.
pub trait Progress {
    fn report(&mut self, activity: Activity) -> Result<(), Setback>;

    fn steps(&mut self, what: &str, done: usize, total: usize) -> Result<(), Setback> {
        self.report(Activity::Preparing { what: what.to_owned(), done: done as u64, total: total as u64, bytes: false })
    }
}
