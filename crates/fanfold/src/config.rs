//! The config that applies in a folder: the user's, and over it the project's as far as the user trusts it.

use std::{fs, os::unix::fs::DirBuilderExt, path::PathBuf};

use fanfold_core::{Config, Location, ScriptError};
use fanfold_models::Router;
use fanfold_project::{ConfigLayer, Project};

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    ui::{Ui, clean},
};

#[derive(Default)]
pub struct Layers {
    pub user: Option<ConfigLayer>,
    pub project: Option<ConfigLayer>,
}

impl Layers {
    pub fn load(machine: &Machine, project: Option<&Project>) -> Result<Self> {
        let user = machine.config_file().map(|path| ConfigLayer::load(&path, &machine.shorten(&path)));
        Ok(Self { user: user.transpose()?.flatten(), project: project.map(Project::config).transpose()?.flatten() })
    }

    fn all(&self) -> impl Iterator<Item = &ConfigLayer> {
        self.user.iter().chain(&self.project)
    }

    pub fn merged(&self) -> Config {
        let mut config = Config::default();
        self.all().for_each(|layer| layer.apply_to(&mut config));
        config
    }

    /// The project's file, if it has powers that the user has not granted.
    pub fn untrusted(&self, machine: &Machine) -> Option<&ConfigLayer> {
        self.project.as_ref().filter(|layer| !layer.powers().is_empty() && !seal_path(machine, layer).exists())
    }

    /// A run neither obeys an untrusted file nor quietly goes on without it.
    pub fn settle_trust(&self, machine: &Machine, ui: &Ui) -> Result<()> {
        let Some(layer) = self.untrusted(machine) else { return Ok(()) };
        if ui.can_ask() && ask_for_trust(layer, machine, ui) {
            return grant_trust(layer, machine);
        }
        Err(CommandError::refused(
            format!(
                "{} sets up providers, prices or a search server, and is not trusted",
                machine.shorten(&layer.path)
            ),
            "review and allow it with `fanfold trust`, or run without it with --no-project-config",
        ))
    }

    /// Checks the names that only the router can judge.
    pub fn check(&self, router: &Router) -> Result<(), ScriptError> {
        let at = |location: &Location, cause| ScriptError {
            location: Some(location.clone().into()),
            ..ScriptError::new(cause)
        };
        for layer in self.all() {
            let models = layer.models.iter().map(|(name, location)| (router.check(name), location));
            let described = layer.described.iter().map(|(name, location)| (router.check_described(name), location));
            let provider = layer.provider.iter().map(|(name, location)| (router.check_provider(name), location));
            for (checked, location) in models.chain(described).chain(provider) {
                checked.map_err(|cause| at(location, cause))?;
            }
        }
        Ok(())
    }
}

pub fn show_powers(layer: &ConfigLayer, machine: &Machine, ui: &Ui) {
    let file = machine.shorten(&layer.path);
    ui.say(&clean(&format!("{file} can run programs, and send your keys and code elsewhere, through:")));
    layer.powers().iter().for_each(|power| ui.say(&format!("  {}", clean(power).replace('\n', " "))));
}

pub fn ask_for_trust(layer: &ConfigLayer, machine: &Machine, ui: &Ui) -> bool {
    show_powers(layer, machine, ui);
    ui.confirm("Trust it?")
}

pub fn grant_trust(layer: &ConfigLayer, machine: &Machine) -> Result<()> {
    let seal = seal_path(machine, layer);
    let folder = seal.parent().expect("a seal is in a folder");
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| fs::write(&seal, layer.path.as_os_str().as_encoded_bytes())).map_err(|error| {
        CommandError::failed(
            format!("cannot write {}: {error}", seal.display()),
            "set FANFOLD_HOME to a folder that you can write",
        )
    })
}

/// Kept where agents can neither read nor write.
pub fn seal_path(machine: &Machine, layer: &ConfigLayer) -> PathBuf {
    machine.state.join("trusted").join(layer.seal().to_string())
}
