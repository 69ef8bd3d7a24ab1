//! `config.toml` and `fanfold.toml`.

mod read;

use std::path::{Path, PathBuf};

use fanfold_core::{Config, Location, ProviderConfig, ScriptError};

use crate::{
    file::{Unreadable, read_text},
    layout::{Layout, Reach},
};

const PROJECT_FILE: &str = "fanfold.toml";
const MOST_BYTES: usize = 1 << 20;

/// One file, read and checked by itself.
#[derive(Clone, Debug)]
pub struct ConfigLayer {
    pub path: PathBuf,
    pub config: Config,
    /// Each model that it routes calls to, and where it does. Only the router can tell whether they exist.
    pub models: Vec<(String, Box<Location>)>,
    /// The keys of its `[models]`.
    pub described: Vec<(String, Box<Location>)>,
    /// The keys of its `[check.rules]`.
    pub rules: Vec<(String, Box<Location>)>,
    /// The provider that it has tiers resolve on.
    pub provider: Option<(String, Box<Location>)>,
}

impl ConfigLayer {
    /// The user's own file. `None` if there is none.
    pub fn load(path: &Path, shown_as: &str) -> Result<Option<Self>, ScriptError> {
        Self::load_within(path, shown_as, &Reach::Anywhere)
    }

    /// The nearest `fanfold.toml`, from the working folder up to the root.
    pub(crate) fn of_project(layout: &Layout) -> Result<Option<Self>, ScriptError> {
        let load = |place: crate::layout::Place| {
            let path = place.folder.join(PROJECT_FILE);
            Self::load_within(&path, &layout.show(&path), &place.reach).transpose()
        };
        let layer = layout.project().into_iter().find_map(load).transpose()?;
        Ok(layer.map(|layer| Self { path: layout.in_tree(&layer.path), ..layer }))
    }

    fn load_within(path: &Path, shown_as: &str, reach: &Reach) -> Result<Option<Self>, ScriptError> {
        match reach.admit(path).and_then(|real| read_text(&real, MOST_BYTES)) {
            Ok(text) => read::read(path, shown_as, &text).map(Some),
            Err(Unreadable::Missing) => Ok(None),
            Err(problem) => Err(ScriptError::new(format!("{shown_as} {problem}")).with_hint("mend or remove the file")),
        }
    }

    /// What the file says that could run a program, send a key or data elsewhere, or hide spending from the ceiling,
    /// one line for each. A project's file needs the user's trust for these.
    pub fn powers(&self) -> Vec<String> {
        let Config { providers, models, searxng_url, worktree_setup, .. } = &self.config;
        let describe = |table: &str, name: &String, fields: serde_json::Value| {
            let fields = fields.as_object().into_iter().flatten();
            let given = fields.filter(|(_, value)| !value.is_null() && **value != serde_json::json!([]));
            format!(
                "{table}.{name}: {}",
                given.map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
            )
        };
        let providers =
            providers.iter().map(|(name, provider)| describe("providers", name, serde_json::json!(provider)));
        let models = models.iter().map(|(name, model)| describe("models", name, serde_json::json!(model)));
        let search = searxng_url.iter().map(|url| format!("searxng_url = {url:?}"));
        let setup = worktree_setup.iter().map(|command| format!("worktree_setup = {command:?}"));
        providers.chain(models).chain(search).chain(setup).collect()
    }

    /// Lays this file over `base`, field by field.
    pub fn apply_to(&self, base: &mut Config) {
        fn over<T: Clone>(base: &mut Option<T>, layer: &Option<T>) {
            *base = layer.clone().or(base.take());
        }
        let Config { model, provider, effort, tiers, providers, models, searxng_url, worktree_setup, check } =
            &self.config;
        over(&mut base.model, model);
        over(&mut base.provider, provider);
        over(&mut base.effort, effort);
        over(&mut base.searxng_url, searxng_url);
        over(&mut base.worktree_setup, worktree_setup);
        over(&mut base.check.tiers, &check.tiers);
        base.check.rules.extend(check.rules.clone());
        for (name, tier) in tiers {
            let base = base.tiers.entry(name.clone()).or_default();
            over(&mut base.model, &tier.model);
            over(&mut base.effort, &tier.effort);
        }
        // Whole, so that a key which the user meant for one address never follows a project to another.
        base.providers
            .extend(providers.iter().map(|(name, provider): (_, &ProviderConfig)| (name.clone(), provider.clone())));
        base.models.extend(models.clone());
    }
}
