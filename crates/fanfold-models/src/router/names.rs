//! What a name means: a tier, a vendor's id, a provider, or `provider/model`.

use fanfold_core::{Refusal, TIERS, excerpt};

use super::{
    Router,
    source::{Source, blocked},
};

/// For a call that names no model, in a run that names none.
pub const DEFAULT_MODEL: &str = TIERS[DEFAULT_TIER];
const DEFAULT_TIER: usize = 1;
const OPUS: usize = 2;
const FABLE: usize = 3;
/// The furthest that a name may be from another to be taken for a misspelling of it.
const TYPO_DISTANCE: usize = 2;
/// More than any real name has. Keeps a prompt that was given as a model from flooding messages.
const NAME_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub source: &'a Source,
    pub id: &'a str,
    /// The tier by which it was asked for.
    pub tier: Option<usize>,
}

enum Name<'a> {
    Tier(usize),
    Model(Choice<'a>),
}

impl Choice<'_> {
    /// `provider/model`, or the provider alone for an agent's own default.
    pub fn name(&self) -> String {
        if self.id.is_empty() { self.source.name.clone() } else { format!("{}/{}", self.source.name, self.id) }
    }
}

impl Router {
    /// Checks that `model` is a name that could be routed, given the provider.
    pub fn check(&self, model: &str) -> Result<(), String> {
        self.parse(model, DEFAULT_TIER).map(drop)
    }

    /// Checks a key of `[models]`. A price that silently applied to nothing would leave a paid model counted as free.
    pub fn check_described(&self, name: &str) -> Result<(), String> {
        match self.parse(name, DEFAULT_TIER)? {
            Name::Model(choice) if choice.name() == name || choice.id == name => Ok(()),
            _ => Err(format!("`{name}` in [models] must be `provider/model` or a vendor's id")),
        }
    }

    pub fn check_provider(&self, name: &str) -> Result<(), String> {
        self.source(name).map(drop).ok_or_else(|| self.unknown_provider(name))
    }

    /// Where tiers are to resolve, if nothing has fixed that.
    pub(super) fn first_provider(&self) -> Option<&Source> {
        let default = || self.concrete_default().map(|choice| choice.source).filter(|source| source.is_ready());
        let in_process = || self.ready().find(|source| source.tiers().is_some());
        self.ready().find(|source| source.is_tiered()).or_else(default).or_else(in_process)
    }

    /// A model that is set up and suits the call. `None` is the run's default.
    pub(super) fn choose<'a>(&'a self, name: Option<&'a str>, tools: bool) -> Result<Choice<'a>, Refusal> {
        let name = name.filter(|name| *name != "inherit").unwrap_or(self.default_name());
        let choice = match self.resolve(name).map_err(Refusal::Unsupported)? {
            Name::Model(choice) => choice,
            Name::Tier(tier) => self.tier(tier, tools)?,
        };
        choice.source.means()?;
        if tools && !choice.source.has_tools() {
            let provider = &choice.source.name;
            return Err(Refusal::Unsupported(format!(
                "`{provider}` models cannot use tools: give the call `tools: []`, or another model"
            )));
        }
        Ok(choice)
    }

    /// The model that stands in for `choice` unasked. Many accounts have no access to `fable`.
    pub(super) fn understudy<'a>(&'a self, choice: Choice<'a>, tools: bool) -> Option<Choice<'a>> {
        if choice.tier == Some(FABLE) && self.configured_tier(FABLE).is_some() {
            return self.choose(Some(TIERS[OPUS]), tools).ok();
        }
        let tiers = choice.source.tiers().filter(|tiers| tiers[FABLE] == choice.id)?;
        Some(Choice { id: tiers[OPUS], tier: choice.tier.filter(|tier| *tier == FABLE).and(Some(OPUS)), ..choice })
    }

    /// Whether a tier that config does not name runs on the default model, for want of a provider.
    pub(super) fn tiers_borrow_default(&self) -> bool {
        let has_tiers = self.provider().and_then(|name| self.source(name)).is_some_and(Source::is_tiered);
        !has_tiers && self.concrete_default().is_some() && (0..TIERS.len()).any(|n| self.configured_tier(n).is_none())
    }

    fn tier(&self, tier: usize, tools: bool) -> Result<Choice<'_>, Refusal> {
        if let Some(default) = self.concrete_default().filter(|_| self.tiers_borrow_default()) {
            return Ok(Choice { tier: Some(tier), ..default });
        }
        let fixed = self.provider().map(|name| self.source(name).ok_or_else(|| blocked(self.unknown_provider(name))));
        let fixed = fixed.transpose()?;
        if let Some(Source { name, .. }) = fixed.filter(|source| source.tier(tier).is_none()) {
            return Err(blocked(format!(
                "`{name}` has no tiers: give `--model {name}/NAME`, or name its models under [tiers] in config"
            )));
        }
        // If the run's provider has no tools, a call that needs them goes to one set up since, as its pause advised.
        let suits = |source: &&Source| source.has_tools() || !tools;
        let mut sources = fixed.into_iter().chain(self.ready().filter(|source| source.is_tiered())).filter(suits);
        sources.find_map(|source| Some(Choice { source, id: source.tier(tier)?, tier: Some(tier) })).ok_or_else(|| {
            let ways = self.sources.iter().filter(|source| source.is_built_in()).filter(suits);
            let ways: Vec<_> = ways.map(|source| source.how_to_set_up.as_str()).collect();
            let lack = match fixed {
                Some(source) => format!("a call needs tools, which `{}` models cannot use", source.name),
                None => "no model provider is set up".to_owned(),
            };
            blocked(format!("{lack}. Do one of these, and check it with `fanfold doctor`:\n- {}", ways.join("\n- ")))
        })
    }

    fn default_name(&self) -> &str {
        self.default_model.as_deref().or(self.config.model.as_deref()).unwrap_or(DEFAULT_MODEL)
    }

    /// The run's default model, unless it is a tier that needs a provider.
    fn concrete_default(&self) -> Option<Choice<'_>> {
        let name = self.force_model.as_deref().unwrap_or(self.default_name());
        if let Ok(Name::Model(choice)) = self.resolve(name) { Some(choice) } else { None }
    }

    fn configured_tier(&self, tier: usize) -> Option<&str> {
        self.config.tiers.get(TIERS[tier])?.model.as_deref()
    }

    /// Applies `[tiers]`, once: a tier that is named there is the provider's own.
    fn resolve<'a>(&'a self, name: &'a str) -> Result<Name<'a>, String> {
        let parsed = self.parse(name, DEFAULT_TIER)?;
        let Name::Tier(tier) = parsed else { return Ok(parsed) };
        Ok(match self.configured_tier(tier).map_or(Ok(parsed), |name| self.parse(name, tier))? {
            Name::Model(choice) => Name::Model(Choice { tier: Some(tier), ..choice }),
            other => other,
        })
    }

    /// A provider alone means its model for `implied_tier`.
    fn parse<'a>(&'a self, name: &'a str, implied_tier: usize) -> Result<Name<'a>, String> {
        // Claude Code's suffix for a long context, which current models have anyway.
        let name = name.trim().trim_end_matches("[1m]");
        if name.len() > NAME_CHARACTERS || name.contains(char::is_control) {
            return Err(self.unknown_model(name));
        }
        if let Some(tier) = tier_named(if name == "inherit" { DEFAULT_MODEL } else { name }) {
            return Ok(Name::Tier(tier));
        }
        if let Some(source) = self.source(name) {
            let id = source.tier(implied_tier).ok_or_else(|| lacks_model(name))?;
            return Ok(Name::Model(Choice { source, id, tier: Some(implied_tier) }));
        }
        let Some((provider, id)) = name.split_once('/') else {
            let source = self.claimant(name).ok_or_else(|| self.unknown_model(name))?;
            return Ok(Name::Model(Choice { source, id: name, tier: None }));
        };
        let source = self.source(provider).ok_or_else(|| self.unknown_provider(provider))?;
        match (source.tiers(), tier_named(id), nearest(id, TIERS)) {
            _ if id.is_empty() || id.starts_with('-') => Err(lacks_model(provider)),
            (Some(tiers), Some(tier), _) => Ok(Name::Model(Choice { source, id: tiers[tier], tier: Some(tier) })),
            (Some(_), None, Some(tier)) => Err(format!("unknown model `{name}`: did you mean `{provider}/{tier}`?")),
            _ => Ok(Name::Model(Choice { source, id, tier: None })),
        }
    }

    /// Of the providers that serve a vendor's id: the run's own, else the first that is set up, else the vendor's API.
    fn claimant(&self, id: &str) -> Option<&Source> {
        let serves = |source: &&Source| source.vendor().is_some_and(|vendor| id.starts_with(vendor.prefix));
        let fixed = self.provider().and_then(|name| self.source(name));
        fixed.into_iter().chain(self.ready()).chain(&self.sources).find(serves)
    }

    fn unknown_model(&self, name: &str) -> String {
        let name = excerpt(name, 80);
        let remedy = match nearest(&name, TIERS.into_iter().chain(self.provider_names())) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!(
                "name a tier ({}), a `claude-…`, `gpt-…` or `gemini-…` id, or `provider/model` (providers: {})",
                TIERS.join(", "),
                self.provider_names().collect::<Vec<_>>().join(", ")
            ),
        };
        format!("unknown model `{name}`: {remedy}")
    }

    fn unknown_provider(&self, name: &str) -> String {
        let name = excerpt(name, 80);
        let remedy = match nearest(&name, self.provider_names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => {
                let providers = self.provider_names().collect::<Vec<_>>().join(", ");
                format!("name one of {providers}, or add [providers.{name}] to config")
            }
        };
        format!("unknown provider `{name}`: {remedy}")
    }

    fn provider_names(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| source.name.as_str())
    }
}

fn lacks_model(provider: &str) -> String {
    format!("name a model of `{provider}`, as `{provider}/NAME`")
}

fn tier_named(name: &str) -> Option<usize> {
    TIERS.iter().position(|tier| tier.eq_ignore_ascii_case(name))
}

fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&name, known), known));
    distances.filter(|(distance, _)| *distance <= TYPO_DISTANCE).min().map(|(_, known)| known)
}
