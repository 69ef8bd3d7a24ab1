//! Where things are on this machine.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::error::{CommandError, Result};

#[derive(Clone)]
pub struct Machine {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// `$FANFOLD_HOME`, which holds the runs.
    pub state: PathBuf,
    pub cache: PathBuf,
    /// The folder of the user's `config.toml`.
    pub config: Option<PathBuf>,
    /// This binary.
    pub program: PathBuf,
}

impl Machine {
    pub fn detect() -> Result<Self> {
        let cwd = env::current_dir().map_err(|error| {
            CommandError::refused(format!("the current folder cannot be used: {error}"), "change to another one")
        })?;
        let program = env::current_exe().map_err(|error| {
            CommandError::failed(format!("fanfold cannot find its own binary: {error}"), "check that /proc is mounted")
        })?;
        let home = env::home_dir().filter(|home| home.is_absolute());
        let own_folder = |xdg, linux, macos| {
            let usual = || Some(home.as_ref()?.join(if cfg!(target_os = "macos") { macos } else { linux }));
            Some(moved_folder(xdg).or_else(usual)?.join("fanfold"))
        };
        let state = variable("FANFOLD_HOME")
            .map(|path| cwd.join(path))
            .or_else(|| own_folder("XDG_STATE_HOME", ".local/state", "Library/Application Support"))
            .ok_or_else(|| CommandError::refused("there is no home folder to keep runs in", "set FANFOLD_HOME"))?;
        let cache = own_folder("XDG_CACHE_HOME", ".cache", "Library/Caches").unwrap_or_else(|| state.join("cache"));
        let config = own_folder("XDG_CONFIG_HOME", ".config", ".config");
        Ok(Self { cwd, home, state, cache, config, program })
    }

    pub fn config_file(&self) -> Option<PathBuf> {
        self.config.as_ref().map(|folder| folder.join("config.toml"))
    }

    /// Where the folders of worktrees are kept.
    pub fn pools(&self) -> PathBuf {
        self.state.join("trees")
    }

    /// A path as the user would type it here.
    pub fn shorten(&self, path: &Path) -> String {
        let in_home = || Some(Path::new("~").join(path.strip_prefix(self.home.as_ref()?).ok()?));
        match path.strip_prefix(&self.cwd) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.display().to_string(),
            Err(_) => in_home().as_deref().unwrap_or(path).display().to_string(),
        }
    }
}

/// Where this variable has moved a folder from its usual place. A relative path would let a project supply it.
pub fn moved_folder(name: &str) -> Option<PathBuf> {
    variable(name).filter(|path| path.is_absolute())
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
