//! Putting the bounds to the kernel, by whatever means the machine has.

mod bubblewrap;
mod caches;
mod frame;
mod guest;
#[cfg(target_os = "linux")]
mod kernel;
mod landlock;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod stand_ins;

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fanfold_core::{Permission, Sandbox};
use fanfold_workspace::PrivateGit;
pub(crate) use frame::Frame;
pub use guest::Guest;
use serde::{Deserialize, Serialize};
pub(crate) use stand_ins::masked_index;

use crate::{
    Access,
    bounds::{Bounds, real_path},
    environment::{self, DEFAULT_PATH},
    helper::Job,
    rejection::Rejection,
    shell::Layer,
};

/// The best sandbox that the machine appears to have. It starts no process, so bubblewrap may yet turn out not to work.
pub fn available_sandbox() -> Sandbox {
    let path = std::env::var_os("PATH");
    if has_seatbelt() || programs("bwrap", path.as_deref()).next().is_some() {
        Sandbox::Full
    } else {
        Sandbox::ReadOnly
    }
}

/// How to get the full sandbox, as a clause.
pub fn sandbox_advice() -> &'static str {
    if cfg!(target_os = "macos") {
        "run fanfold outside any other sandbox, where /usr/bin/sandbox-exec works, or pass --no-sandbox on a disposable machine"
    } else {
        "install bubblewrap (apt, dnf or pacman) and allow it user namespaces, or pass --no-sandbox in a disposable container"
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Mechanism {
    Bubblewrap(PathBuf),
    Seatbelt,
    Landlock,
    Missing,
}

impl Mechanism {
    pub fn choose(bounds: &Bounds) -> Self {
        if has_seatbelt() {
            return Self::Seatbelt;
        }
        let wanted = bounds.setup.policy.sandbox != Sandbox::ReadOnly;
        match trusted_program("bwrap", bounds).filter(|program| wanted && bubblewrap::works(program)) {
            Some(program) => Self::Bubblewrap(program),
            None if has_landlock() => Self::Landlock,
            None => Self::Missing,
        }
    }
}

fn has_seatbelt() -> bool {
    cfg!(target_os = "macos") && Path::new(seatbelt::PROGRAM).exists()
}

fn has_landlock() -> bool {
    #[cfg(target_os = "linux")]
    return kernel::has_landlock() && seccomp::is_supported();
    #[cfg(not(target_os = "linux"))]
    false
}

fn programs(name: &str, path: Option<&OsStr>) -> impl Iterator<Item = PathBuf> {
    let folders = std::env::split_paths(path.unwrap_or(DEFAULT_PATH.as_ref())).filter(|folder| folder.is_absolute());
    let is_program = |file: &PathBuf| file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    folders.map(move |folder| folder.join(name)).filter(is_program)
}

/// Passes over folders such as `node_modules/.bin`, where an agent could have put a program of that name.
pub(crate) fn trusted_program(name: &str, bounds: &Bounds) -> Option<PathBuf> {
    let is_trusted = |file: &Path| !bounds.is_writable(file) || file.starts_with("/usr/bin");
    let found = programs(name, bounds.setup.variable("PATH"));
    found
        .filter_map(|file| Some(real_path(file.parent()?).join(name)))
        .find(|file| is_trusted(file) && is_trusted(&real_path(file)))
}

/// What the helper does to itself, in the child, before the job's program starts.
#[derive(Serialize, Deserialize)]
pub(crate) enum Restriction {
    None,
    /// Closes the two ways to the host that bubblewrap leaves: the key ring, and abstract sockets on a shared network.
    AroundBubblewrap,
    Landlock {
        grants: Vec<(OsString, landlock::Grant)>,
        net: bool,
    },
}

impl Restriction {
    pub fn apply(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return kernel::restrict(self);
        #[cfg(not(target_os = "linux"))]
        matches!(self, Self::None).then_some(()).ok_or(io::ErrorKind::Unsupported.into())
    }
}

/// How one command is to be confined.
pub(crate) struct Confinement<'a> {
    pub bounds: &'a Bounds,
    pub frame: &'a Frame,
    pub access: Access,
    /// Whether to try throwaway overlays, which need bubblewrap 0.11 and a willing kernel and file system.
    pub overlays: bool,
    /// With overlays, where writes to the workspace go in place of being thrown away.
    pub layer: Option<&'a Layer>,
    /// What the command gets in place of the real git directory.
    pub git: Option<&'a PrivateGit>,
}

/// The means by which an agent's commands are confined. `None` if they are not.
pub(crate) fn mechanism_for(bounds: &Bounds, access: Access) -> Option<&Mechanism> {
    (bounds.setup.policy.sandbox != Sandbox::Off || access.read_only).then(|| bounds.mechanism())
}

/// Whether it is for want of a better sandbox that commands cannot write.
pub(crate) fn is_degraded(bounds: &Bounds) -> bool {
    let sandbox = bounds.setup.policy.sandbox;
    sandbox == Sandbox::ReadOnly
        || sandbox == Sandbox::Full && matches!(bounds.mechanism(), Mechanism::Landlock | Mechanism::Missing)
}

/// The permission, unless the policy claims to grant it already: a resume would then redo the call, to no effect.
pub(crate) fn lacking(bounds: &Bounds, permission: Permission) -> Option<Permission> {
    Some(permission).filter(|permission| !bounds.setup.policy.allows(permission))
}

impl Confinement<'_> {
    fn has_net(&self) -> bool {
        self.bounds.setup.policy.allows(&Permission::Net)
    }

    fn can_write(&self) -> bool {
        !self.access.read_only && !is_degraded(self.bounds)
    }

    pub fn job(&self, command: &str) -> Result<Job, Rejection> {
        // Standard error joins the output only inside the sandbox, so that the sandbox's own complaints stay apart.
        let joining = ["/bin/sh", "-c", r#"exec "$@" 2>&1"#, "sh"].map(OsString::from);
        self.job_of(joining.into_iter().chain(self.in_bash(command)).collect())
    }

    /// The words that have a shell interpret `command`.
    pub fn in_bash(&self, command: &str) -> [OsString; 4] {
        let shell = trusted_program("bash", self.bounds).or_else(|| programs("bash", None).next());
        [shell.map_or("/bin/sh".into(), OsString::from), "-c".into(), command.into(), "bash".into()]
    }

    /// For a program and its arguments.
    pub fn job_of(&self, confined: Vec<OsString>) -> Result<Job, Rejection> {
        let bounds = self.bounds;
        let mut environment = environment::for_commands(&bounds.setup, bounds.temporary_folder());
        let mechanism = mechanism_for(bounds, self.access);
        if let Some(mechanism) = mechanism {
            caches::redirect(self, self.overlays && matches!(mechanism, Mechanism::Bubblewrap(_)), &mut environment);
        }
        let (mut words, restriction) = match mechanism {
            None => (Vec::new(), Restriction::None),
            Some(Mechanism::Bubblewrap(program)) => bubblewrap::prefix(program, self, &mut environment)?,
            Some(Mechanism::Seatbelt) => (seatbelt::prefix(self), Restriction::None),
            Some(Mechanism::Landlock) => {
                (Vec::new(), Restriction::Landlock { grants: landlock::grants(bounds), net: self.has_net() })
            }
            Some(Mechanism::Missing) => {
                let advice = if bounds.setup.policy.sandbox == Sandbox::Off {
                    "an agent with `readOnly` or `files` needs one even with --no-sandbox, so install bubblewrap or use Linux 5.13 or later with Landlock"
                } else {
                    sandbox_advice()
                };
                let reason = format!("no command can run, since this machine has no working sandbox: {advice}");
                return Err(Rejection::Denied { reason, needs: lacking(bounds, Permission::WritingShell) });
            }
        };
        words.extend(confined);
        Ok(Job {
            program: words.remove(0),
            arguments: words,
            environment: environment.into_iter().collect(),
            folder: bounds.workspace.clone().into(),
            restriction,
            converses: false,
            input: None,
        })
    }
}
