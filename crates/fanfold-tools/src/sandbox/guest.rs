//! Confining a whole coding agent. It must reach its model, so it has the network, and in return changes nothing but
//! its own files: whatever else it wants changed, it asks of the tools.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use fanfold_core::{Policy, Sandbox};

use super::{Confinement, Frame, Mechanism, Restriction, bubblewrap, sandbox_advice, seatbelt};
use crate::{
    Access, Setup,
    bounds::{Bounds, real_path},
    environment,
    helper::Job,
    rejection::Rejection,
};

/// Another maker's agent, whose own tools cannot be turned off.
pub struct Guest {
    /// The program's absolute path, then its arguments.
    pub command: Vec<OsString>,
    /// Names of variables that it gets besides those that commands get.
    pub pass_env: Vec<String>,
    /// Set besides those.
    pub variables: &'static [(&'static str, &'static str)],
    /// Where it keeps its login and sessions. It may read and write these.
    pub own: Vec<PathBuf>,
    /// What it must not see, besides what no agent may.
    pub hidden: Vec<PathBuf>,
    /// Holds even where the operator turned the sandbox off.
    pub read_only: bool,
}

impl Guest {
    pub(crate) fn job(self, setup: &Setup) -> Result<Job, Rejection> {
        let is_confined = self.read_only || setup.policy.sandbox != Sandbox::Off;
        let pass_env = [&setup.policy.pass_env[..], &self.pass_env].concat();
        let sandbox = if is_confined { Sandbox::Full } else { Sandbox::Off };
        let policy = Arc::new(Policy { allow_net: true, pass_env, sandbox, ..Policy::clone(&setup.policy) });
        let mut bounds = Bounds::new(Arc::new(Setup { policy, ..setup.clone() }));
        // It is chosen while the workspace still counts as a place where an agent could have put a `bwrap`.
        bounds.mechanism();
        let program = self.command.first().map(Path::new).into_iter();
        let installed = program.flat_map(|program| [installation(program), installation(&real_path(program))]);
        bounds.admit_guest(&self.own, &self.hidden, installed.collect());
        bounds.create_scratch()?;

        let mut environment = environment::for_commands(&bounds.setup, bounds.temporary_folder());
        environment.extend(self.variables.iter().map(|(name, value)| (name.into(), value.into())));
        let frame = Frame::new(&bounds, &BTreeSet::new())?;
        let confinement = Confinement {
            bounds: &bounds,
            frame: &frame,
            access: Access::default(),
            overlays: false,
            layer: None,
            git: None,
        };
        let (mut words, restriction) = match bounds.mechanism() {
            _ if !is_confined => (Vec::new(), Restriction::None),
            Mechanism::Bubblewrap(program) => bubblewrap::prefix(program, &confinement, &mut environment)?,
            Mechanism::Seatbelt => (seatbelt::prefix(&confinement), Restriction::None),
            Mechanism::Landlock | Mechanism::Missing => {
                return Err(Rejection::Failed(format!("it needs the full sandbox: {}", sandbox_advice())));
            }
        };
        words.extend(self.command);
        let (program, arguments) = words.split_first().ok_or_else(|| Rejection::failed("its command is empty"))?;
        Ok(Job {
            program: program.clone(),
            arguments: arguments.to_vec(),
            environment: environment.into_iter().collect(),
            folder: bounds.workspace.clone().into(),
            restriction,
            converses: true,
            input: None,
        })
    }
}

/// The folder that holds a program and what it loads.
fn installation(program: &Path) -> PathBuf {
    let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    real_path(packages.or(program.parent()).unwrap_or(program))
}
