//! Providers that are programs, and where they are.

use std::{
    ffi::OsString,
    iter::successors,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

/// The kernel's own limit, which ends a loop of links.
const MOST_LINKS: usize = 40;

/// A coding agent that has its own loop and tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub kind: ProgramKind,
    /// The program's absolute path, then its arguments.
    pub command: Vec<OsString>,
    /// Names of variables that it gets although they would be withheld.
    pub pass_env: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProgramKind {
    Claude,
    Codex,
    Acp,
}

/// A project must not supply the program, so a search ignores relative entries and what is in a `writable` folder.
/// A path is taken as it is given. Fails with the first candidate that agents could change, if there was one.
pub fn find(program: &str, search_path: &str, writable: &[PathBuf]) -> Result<PathBuf, Option<PathBuf>> {
    if program.contains('/') {
        return path::absolute(program).ok().filter(|path| is_executable(path)).ok_or(None);
    }
    let folders = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    let mut passed_over = None;
    for path in folders.map(|folder| folder.join(program)).filter(|path| is_executable(path)) {
        if !is_exposed(&path, writable) {
            return Ok(path);
        }
        passed_over.get_or_insert(path);
    }
    Err(passed_over)
}

/// Whether the way to an executable, through any of its links, enters a `writable` folder.
fn is_exposed(path: &Path, writable: &[PathBuf]) -> bool {
    let roots: Vec<_> = writable.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let hops = successors(Some(path.to_owned()), |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let is_writable = |real: PathBuf| roots.iter().any(|root| real.starts_with(root));
    hops.take(MOST_LINKS).any(|hop| hop.ancestors().filter_map(|part| part.canonicalize().ok()).any(is_writable))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
