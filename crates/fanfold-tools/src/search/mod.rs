//! Grep and Glob.

mod glob;
mod grep;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use fanfold_workspace::{Found, Walk};
pub(crate) use glob::{all_matches, glob};
use globset::{Glob, GlobBuilder};
pub(crate) use grep::grep;

use crate::{
    bounds::{Bounds, Place},
    files::unreadable,
    rejection::Rejection,
    toolbox::blocking,
};

/// Keeps one search from filling a model's context.
const MAX_OUTPUT_BYTES: usize = 40_000;

/// Where a search looks.
struct Scope {
    bounds: Arc<Bounds>,
    root: Place,
    stopped: AtomicBool,
}

impl Scope {
    async fn search<T: Send + 'static>(
        bounds: &Arc<Bounds>,
        root: Place,
        cancelled: impl Future<Output = ()>,
        work: impl FnOnce(&Self) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let scope = Arc::new(Self { bounds: bounds.clone(), root, stopped: AtomicBool::new(false) });
        let shared = scope.clone();
        tokio::select! {
            biased;
            () = cancelled => {
                scope.stopped.store(true, Ordering::Relaxed);
                Err(Rejection::cancelled())
            }
            result = blocking(move || work(&shared)) => result,
        }
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// `wanted` gets each path from the root, and whether it is a folder.
    fn walk(
        &self,
        wanted: impl Fn(&Path, bool) -> bool + Send,
    ) -> Result<impl Iterator<Item = Found> + Send, Rejection> {
        let wanted = move |path: &Path, is_folder| {
            !self.is_stopped() && wanted(self.below_root(path), is_folder) && !self.bounds.is_closed(path)
        };
        Walk::new(&self.root.host, wanted).map_err(|error| unreadable(&error, &self.show(&self.root.host)))
    }

    fn below_root<'a>(&self, host: &'a Path) -> &'a Path {
        use std::os::unix::ffi::OsStrExt;
        // This runs for every name in a tree, and `strip_prefix` would parse both paths each time.
        let rest = host.as_os_str().as_bytes().get(self.root.host.as_os_str().len()..).unwrap_or_default();
        Path::new(std::ffi::OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
    }

    fn show(&self, host: &Path) -> String {
        self.bounds.show(&self.root.seen.iter().chain(self.below_root(host)).collect::<std::path::PathBuf>())
    }
}

fn parse_glob(pattern: &str) -> Result<Glob, Rejection> {
    GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build().map_err(invalid_glob)
}

fn invalid_glob(error: globset::Error) -> Rejection {
    Rejection::Failed(format!("The glob is not valid: {}.", error.kind()))
}

/// As many of `lines` as fit, followed by `advice` if that is not all of them.
fn bounded(lines: impl Iterator<Item = impl AsRef<str>>, limit: usize, advice: &str) -> String {
    let mut text = String::new();
    for (count, line) in lines.enumerate() {
        if count == limit || text.len() + line.as_ref().len() > MAX_OUTPUT_BYTES {
            return format!("{text}[There is more than these {count} lines. {advice}]");
        }
        text.push_str(line.as_ref());
        text.push('\n');
    }
    text
}
