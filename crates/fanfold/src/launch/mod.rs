//! Starting a leg of a run. Every front end makes an [`Order`], which is carried out here or by a [`detach`]ed process.

mod backend;
pub mod detach;
mod drive;
mod helm;
mod leg;
mod needs;
mod revisit;
mod signals;

use std::{path::PathBuf, sync::Arc};

pub use backend::make_room_for;
use fanfold_core::{Launch, ScriptError, Settings};
use fanfold_engine::{Journal, Past};
use fanfold_models::Router;
use fanfold_script::Script;
pub use helm::{Helm, Replies};
pub use revisit::Revisit;
use serde_json::Value;

use crate::{
    error::{CommandError, Result},
    runs::RunFolder,
    site::Site,
};

/// What a leg is to run, and how.
#[derive(Clone)]
pub struct Order {
    pub site: Arc<Site>,
    pub script: Script,
    pub script_path: Option<PathBuf>,
    pub args: Option<Value>,
    pub settings: Settings,
    pub revisit: Revisit,
}

/// What a leg uses up, so that each needs its own.
pub struct Opened {
    pub journal: Journal,
    pub past: Past,
    pub router: Router,
}

impl Order {
    /// The run's latest leg over again, from the journal's own copies.
    pub fn recall(site: Arc<Site>, launch: &Launch, journal: &Journal) -> Result<Self> {
        let file = launch.script_path.as_ref().map_or_else(|| launch.name.clone(), |path| site.machine.shorten(path));
        Ok(Self {
            script: Script::parse(&file, &journal.text(launch.script)?)?,
            script_path: launch.script_path.clone(),
            args: launch.args.map(|args| journal.json(args)).transpose()?,
            settings: launch.settings.clone(),
            revisit: Revisit::default(),
            site,
        })
    }

    pub fn open(&self, run: &RunFolder) -> Result<Opened> {
        let (router, journal) = (self.router()?, run.journal()?);
        Ok(Opened { past: journal.past()?, journal, router })
    }

    /// Also checks every model that is named outright, before anything is stored or spent.
    pub fn router(&self) -> Result<Router> {
        let Settings { model, force_model, provider, dry_run, .. } = &self.settings;
        let router = self.site.router(&self.settings);
        // Workers have providers of their own.
        if *dry_run || self.settings.nats.is_some() {
            return Ok(router);
        }
        self.site.layers.check(&router)?;
        let flags = [
            ("--model", model.as_ref().map(|name| router.check(name))),
            ("--force-model", force_model.as_ref().map(|name| router.check(name))),
            ("--provider", provider.as_ref().map(|name| router.check_provider(name))),
        ];
        for (flag, checked) in flags {
            checked.transpose().map_err(|cause| CommandError::refused(cause, format!("correct {flag}")))?;
        }
        self.misnamed_models(&router).next().map_or(Ok(()), |error| Err(CommandError::from(error)))?;
        Ok(router)
    }

    fn misnamed_models(&self, router: &Router) -> impl Iterator<Item = ScriptError> {
        let heeded =
            self.script.models().filter(|_| self.settings.force_model.is_none() && self.settings.nats.is_none());
        heeded.filter_map(|(name, location)| {
            let unknown = router.check(name).err().map(|cause| (cause, "correct it".into()));
            let (cause, remedy) = unknown.or_else(|| self.site.config.check.objection_to(name))?;
            let error = ScriptError::new(cause).with_hint(format!("{remedy}, or override it with --force-model"));
            Some(ScriptError { location: Some(location()), ..error })
        })
    }

    pub fn agent_ceiling(&self, router: &Router) -> u64 {
        self.settings.agent_ceiling(!self.settings.dry_run && (self.settings.nats.is_some() || router.metered()))
    }
}
