//! The config that applies in a folder: the user's, and over it the project's as far as the user trusts it.

use fanfold_core::{Config, Location, ScriptError};
use fanfold_models::Router;
use fanfold_project::{ConfigLayer, Project};

use super::Powers;
use crate::{error::Result, machine::Machine};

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

    pub fn all(&self) -> impl Iterator<Item = &ConfigLayer> {
        self.user.iter().chain(&self.project)
    }

    pub fn merged(&self) -> Config {
        let mut config = Config::default();
        self.all().for_each(|layer| layer.apply_to(&mut config));
        config
    }

    /// The project's file, if it has powers that the user has not granted.
    pub fn untrusted(&self, machine: &Machine) -> Option<Powers> {
        self.project.as_ref().and_then(Powers::of_config).filter(|powers| !powers.is_trusted(machine))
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
