//! From the name that a script wrote to a provider and its model.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use fanfold_core::{Pause, Refusal, excerpt};

use crate::{
    Client, Provider, anthropic,
    catalog::{ANTHROPIC, DEFAULT_MODEL, DEFAULT_TIER, LOCAL, Offer, TIERS},
    client::Line,
    gate::Gate,
};

/// The furthest that a name may be from a tier to be taken for a misspelling of it.
const TYPO_DISTANCE: usize = 2;

pub struct RouterSetup<'a> {
    /// Looks up an environment variable.
    pub env: &'a dyn Fn(&str) -> Option<String>,
    /// For calls that name none.
    pub default_model: Option<String>,
    /// Where tiers resolve, if an earlier leg of the run fixed that.
    pub provider: Option<String>,
    /// Where downloaded models are kept.
    pub cache_dir: PathBuf,
}

/// What a call asks of its model.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// A tier, an id or `provider/model`. `None` is the run's default.
    pub model: Option<&'a str>,
    pub fallback: &'a [String],
    /// Whether the agent has tools, other than the one for a structured answer.
    pub tools: bool,
    pub stall: Option<Duration>,
}

/// Serves one leg of a run: what it learns of a refused key or a spent quota lasts as long as it does.
pub struct Router {
    /// In order of preference.
    sources: Vec<Source>,
    default_model: Option<String>,
    tier_provider: Option<String>,
    lines: Mutex<HashMap<String, Arc<Line>>>,
}

struct Source {
    offer: &'static Offer,
    /// `None` if it is not set up.
    provider: Option<Arc<dyn Provider>>,
}

enum Name<'a> {
    Tier(usize),
    Model(&'a Source, &'a str),
}

impl Router {
    /// Opens no connection and reads no file.
    pub fn new(setup: RouterSetup<'_>) -> Self {
        let sources = vec![
            Source { offer: &ANTHROPIC, provider: anthropic::from_env(setup.env) },
            Source { offer: &LOCAL, provider: local_provider(&setup) },
        ];
        let first = sources.iter().find(|source| source.provider.is_some());
        let tier_provider = setup.provider.or_else(|| first.map(|source| source.offer.name.to_owned()));
        Self { sources, default_model: setup.default_model, tier_provider, lines: Mutex::default() }
    }

    /// Where tiers resolve.
    pub fn provider(&self) -> Option<&str> {
        self.tier_provider.as_deref()
    }

    /// One line for the launch: the default model, and any other provider that was available.
    pub fn describe(&self) -> String {
        let Ok((chosen, id)) = self.locate(None, false) else { return "no model provider is set up".to_owned() };
        let limit = if chosen.offer.tools { "" } else { ", for calls with `tools: []`" };
        let others: Vec<_> =
            self.set_up().map(|source| source.offer.name).filter(|name| *name != chosen.offer.name).collect();
        let others =
            if others.is_empty() { String::new() } else { format!(" (also available: {})", others.join(", ")) };
        format!("{}/{id}{limit}{others}", chosen.offer.name)
    }

    /// Whether calls that name no model cost money.
    pub fn metered(&self) -> bool {
        self.locate(None, false).is_ok_and(|(source, id)| source.offer.model(id).price().is_metered())
    }

    /// Checks that `model` is a name that could be routed, given the provider.
    pub fn check(&self, model: &str) -> Result<(), String> {
        self.parse(model).map(drop)
    }

    /// The model that `wanted` runs on, as `provider/model`. Its fallbacks must be usable too.
    pub fn plan(&self, wanted: Wanted<'_>) -> Result<String, Refusal> {
        let (source, id) = self.locate(wanted.model, wanted.tools)?;
        for name in wanted.fallback {
            self.locate(Some(name), wanted.tools)?;
        }
        Ok(format!("{}/{id}", source.offer.name))
    }

    pub fn client(&self, wanted: Wanted<'_>) -> Result<Client, Refusal> {
        let (source, id) = self.locate(wanted.model, wanted.tools)?;
        let mut lines = vec![self.line(source, id)?];
        for name in wanted.fallback {
            let (source, id) = self.locate(Some(name), wanted.tools)?;
            lines.push(self.line(source, id)?);
        }
        if let Some(understudy) = source.offer.understudy(id) {
            lines.push(self.line(source, understudy)?);
        }
        Ok(Client::new(lines, wanted.stall))
    }

    fn parse<'a>(&'a self, name: &'a str) -> Result<Name<'a>, String> {
        // Claude Code's suffix for a long context, which current models have anyway.
        let name = name.trim().trim_end_matches("[1m]");
        if let Some(tier) = tier_named(if name == "inherit" { DEFAULT_MODEL } else { name }) {
            return Ok(Name::Tier(tier));
        }
        let (provider, id) = name.split_once('/').unwrap_or((name, DEFAULT_MODEL));
        if let Some(source) = self.source(provider).filter(|_| !id.is_empty()) {
            return Ok(Name::Model(source, tier_named(id).map_or(id, |tier| source.offer.tiers[tier])));
        }
        let claims = |source: &&Source| source.offer.id_prefix.is_some_and(|prefix| name.starts_with(prefix));
        match self.sources.iter().find(claims) {
            Some(source) if !name.contains('/') => Ok(Name::Model(source, name)),
            _ => Err(self.unknown(name)),
        }
    }

    fn unknown(&self, name: &str) -> String {
        let name = excerpt(name, 80);
        let distance = |tier: &&str| strsim::osa_distance(&name.to_lowercase(), tier);
        let remedy = match TIERS.into_iter().filter(|tier| distance(tier) <= TYPO_DISTANCE).min_by_key(distance) {
            Some(tier) => format!("did you mean `{tier}`?"),
            None => {
                let providers: Vec<_> = self.sources.iter().map(|source| source.offer.name).collect();
                let (tiers, providers) = (TIERS.join(", "), providers.join(", "));
                format!("name a tier ({tiers}), a `claude-…` id, or `provider/model` (providers: {providers})")
            }
        };
        format!("unknown model `{name}`: {remedy}")
    }

    fn locate<'a>(&'a self, name: Option<&'a str>, tools: bool) -> Result<(&'a Source, &'a str), Refusal> {
        let name = name.filter(|name| *name != "inherit").or(self.default_model.as_deref());
        let (source, id) = match name.map_or(Ok(Name::Tier(DEFAULT_TIER)), |name| self.parse(name)) {
            Err(message) => return Err(Refusal::Unsupported(message)),
            Ok(Name::Model(source, id)) => (source, id),
            Ok(Name::Tier(tier)) => {
                let source = self.tier_source(tools)?;
                (source, source.offer.tiers[tier])
            }
        };
        source.provider()?;
        if tools && !source.offer.tools {
            let provider = source.offer.name;
            return Err(Refusal::Unsupported(format!(
                "`{provider}` models cannot use tools: give the call `tools: []`, or another model"
            )));
        }
        Ok((source, id))
    }

    /// The run's provider. If that has no tools, a call that needs them goes to one set up since, as its pause advised.
    fn tier_source(&self, tools: bool) -> Result<&Source, Refusal> {
        let suits = |source: &&Source| source.offer.tools || !tools;
        let fixed = self.provider().and_then(|name| self.source(name));
        fixed.filter(suits).or_else(|| self.set_up().find(suits)).ok_or_else(|| {
            let ways: Vec<_> = self.sources.iter().filter(suits).map(|source| source.offer.how_to_set_up).collect();
            let lack = match self.set_up().next() {
                Some(source) => format!("a call needs tools, which `{}` models cannot use", source.offer.name),
                None => "no model provider is set up".to_owned(),
            };
            blocked(format!("{lack}. To set up a provider, {}", ways.join("; or ")))
        })
    }

    fn line(&self, source: &Source, id: &str) -> Result<Arc<Line>, Refusal> {
        let provider = source.provider()?;
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        let line = lines.entry(format!("{}/{id}", source.offer.name)).or_insert_with_key(|name| {
            let (model, provider) = (source.offer.model(id), provider.clone());
            Arc::new(Line { name: name.clone(), id: id.to_owned(), model, provider, gate: Gate::new() })
        });
        Ok(line.clone())
    }

    fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.offer.name == name)
    }

    fn set_up(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.provider.is_some())
    }
}

impl Source {
    fn provider(&self) -> Result<&Arc<dyn Provider>, Refusal> {
        let Offer { name, how_to_set_up, .. } = self.offer;
        self.provider.as_ref().ok_or_else(|| blocked(format!("the provider `{name}` is not set up: {how_to_set_up}")))
    }
}

#[cfg(feature = "local-model")]
fn local_provider(setup: &RouterSetup<'_>) -> Option<Arc<dyn Provider>> {
    Some(Arc::new(crate::local::Local::new(setup.cache_dir.clone(), setup.env)))
}

#[cfg(not(feature = "local-model"))]
fn local_provider(_: &RouterSetup<'_>) -> Option<Arc<dyn Provider>> {
    None
}

fn tier_named(name: &str) -> Option<usize> {
    TIERS.iter().position(|tier| tier.eq_ignore_ascii_case(name))
}

fn blocked(message: String) -> Refusal {
    Refusal::Blocked(Pause::Provider { message })
}
