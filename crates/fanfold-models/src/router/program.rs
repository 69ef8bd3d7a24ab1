//! Providers that are programs, and where they are.

use std::{
    ffi::OsString,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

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

/// Relative entries of `search_path` are ignored, since they would let a project supply the program.
pub fn find(program: &str, search_path: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return path::absolute(program).ok().filter(|path| is_executable(path));
    }
    let folders = std::env::split_paths(search_path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program)).find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
