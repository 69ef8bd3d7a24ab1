//! From the name that a script wrote to a provider and its model.

mod names;
mod offer;
mod program;
mod source;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use fanfold_core::{Bill, Config, Effort, ModelConfig, Refusal, TIERS, Usage};

use self::{
    names::Choice,
    source::{Means, Source},
};
pub use self::{
    names::DEFAULT_MODEL,
    program::{Program, ProgramKind},
    source::ProviderStatus,
};
use crate::{
    Client, Provider,
    catalog::Model,
    client::{Candidate, Line},
    gate::Gate,
};

pub struct RouterSetup<'a> {
    /// Looks up an environment variable.
    pub env: &'a dyn Fn(&str) -> Option<String>,
    pub config: &'a Config,
    /// `--force-model`: for every call, whatever it names.
    pub force_model: Option<String>,
    /// `--model`: for calls that name none.
    pub default_model: Option<String>,
    /// `--effort`: for calls that name none.
    pub effort: Option<Effort>,
    /// Where tiers resolve, if an earlier leg of the run fixed that.
    pub provider: Option<String>,
    /// Where downloaded models are kept.
    pub cache_dir: PathBuf,
    /// Where agents may write. A program that is found there is not used.
    pub writable: Vec<PathBuf>,
}

/// What a call asks of its model.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// As the call or its definition names it. `None` is the run's default.
    pub model: Option<&'a str>,
    /// As the call or its definition names it.
    pub effort: Option<Effort>,
    pub fallback: &'a [String],
    /// The name of the route to begin at, such as a job's plan. Those before it are left out.
    pub planned: Option<&'a str>,
    /// Whether the agent has tools, other than the one for a structured answer.
    pub tools: bool,
    pub stall: Option<Duration>,
}

/// One way to get a call done.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// `provider/model`, or the provider alone when `id` is empty.
    pub name: String,
    /// The provider's own name for the model. Empty for an ACP agent's own default.
    pub id: String,
    /// One that the model takes.
    pub effort: Option<Effort>,
    /// `None` for a model that [`Router::client`] serves.
    pub program: Option<Program>,
}

/// Serves one leg of a run: what it learns of a refused key or a spent quota lasts as long as it does.
pub struct Router {
    /// In order of preference.
    sources: Vec<Source>,
    config: Config,
    force_model: Option<String>,
    default_model: Option<String>,
    effort: Option<Effort>,
    tier_provider: Option<String>,
    lines: Mutex<HashMap<String, Arc<Line>>>,
}

impl Router {
    /// Opens no connection and reads no file. It only looks for programs.
    pub fn new(setup: RouterSetup<'_>) -> Self {
        let mut router = Self {
            sources: source::all(&setup),
            config: setup.config.clone(),
            force_model: setup.force_model,
            default_model: setup.default_model,
            effort: setup.effort,
            tier_provider: setup.provider.or_else(|| setup.config.provider.clone()),
            lines: Mutex::default(),
        };
        if router.tier_provider.is_none() {
            router.tier_provider = router.first_provider().map(|source| source.name.clone());
        }
        router
    }

    /// Where tiers resolve.
    pub fn provider(&self) -> Option<&str> {
        self.tier_provider.as_deref()
    }

    /// Another provider for the tiers, if they resolve on `name` and one is set up.
    pub fn provider_besides(&self, name: &str) -> Option<&str> {
        let other = self.ready().find(|source| source.is_tiered() && source.name != name)?;
        (self.provider() == Some(name)).then_some(&other.name)
    }

    /// One line for the launch: the default model, and any other provider that tiers could have resolved on.
    pub fn describe(&self) -> String {
        let Ok(chosen) = self.first_choice(Wanted::default()) else { return "no model provider is set up".to_owned() };
        let mut line = chosen.name();
        let tier_provider = self.provider().filter(|name| *name != chosen.source.name && self.config.tiers.is_empty());
        if !chosen.source.has_tools() {
            line += ", for calls with `tools: []`";
        } else if self.force_model.is_some() {
            return line + ", for every call";
        } else if self.tiers_borrow_default() {
            line += ", also for tiers that no provider serves";
        } else if let Some(name) = tier_provider {
            line += &format!(", with tiers on {name}");
        }
        let preferred = self.sources.iter().take_while(|source| source.name != chosen.source.name);
        for path in preferred.filter_map(|source| source.passed_over.as_ref()) {
            line += &format!(", and not {}, which agents could change", path.display());
        }
        let others = self.ready().filter(|source| source.tiers().is_some()).map(|source| source.name.as_str());
        let others: Vec<_> =
            others.filter(|name| *name != chosen.source.name && Some(*name) != tier_provider).collect();
        if others.is_empty() { line } else { format!("{line} (also available: {})", others.join(", ")) }
    }

    /// Every provider, in order of preference.
    pub fn survey(&self) -> Vec<ProviderStatus> {
        self.sources.iter().map(Source::status).collect()
    }

    /// Whether calls that name no model cost money.
    pub fn metered(&self) -> bool {
        self.first_choice(Wanted::default()).is_ok_and(|choice| self.model(choice).price.is_metered())
    }

    /// Whether an agent would begin on a model's API or an ACP agent that has no web search. The arguments are as in [`Wanted`].
    pub fn lacks_search(&self, model: Option<&str>, planned: Option<&str>) -> bool {
        let choices = self.choices(Wanted { model, planned, tools: true, ..Wanted::default() });
        choices.is_ok_and(|all| match all[0].source.means() {
            Ok(Means::Api(_)) => !all[0].source.searches,
            Ok(Means::Program(program)) => program.kind == ProgramKind::Acp,
            Err(_) => false,
        })
    }

    /// The name of the route that `wanted` begins on. Its fallbacks must be usable too.
    pub fn plan(&self, wanted: Wanted<'_>) -> Result<String, Refusal> {
        Ok(self.choices(wanted)?[0].name())
    }

    /// The chosen model, then its fallbacks and its understudy. Never empty.
    pub fn routes(&self, wanted: Wanted<'_>) -> Result<Vec<Route>, Refusal> {
        let route = |choice: Choice<'_>| {
            let program = match choice.source.means()? {
                Means::Program(program) => Some(Program::clone(program)),
                Means::Api(_) => None,
            };
            let effort = self.effort(choice, &self.model(choice), wanted.effort);
            Ok(Route { name: choice.name(), id: choice.id.to_owned(), effort, program })
        };
        self.choices(wanted)?.into_iter().map(route).collect()
    }

    /// Serves the leading routes that are not programs. If a program follows them, the client does not wait for a quota
    /// or sit out a long outage, and ends in [`fanfold_core::Halt::Blocked`].
    pub fn client(&self, wanted: Wanted<'_>) -> Result<Client, Refusal> {
        let choices = self.choices(wanted)?;
        let mut candidates = Vec::new();
        for choice in &choices {
            let Means::Api(provider) = choice.source.means()? else { break };
            let line = self.line(*choice, provider);
            candidates.push(Candidate { effort: self.effort(*choice, &line.model, wanted.effort), line });
        }
        if candidates.is_empty() {
            return Err(Refusal::Unsupported(format!("`{}` is a program, not a model's API", choices[0].name())));
        }
        let hands_over = candidates.len() < choices.len();
        Ok(Client::new(candidates, wanted.stall, hands_over))
    }

    /// Prices what a program used on a route. `served` is the id of the model that answered, or empty if it did not say.
    pub fn bill(&self, route: &str, served: &str, usage: Usage) -> Bill {
        let (provider, id) = route.split_once('/').unwrap_or((route, ""));
        let id = if served.is_empty() { id } else { served };
        let (name, model) = match self.source(provider).map(|source| Choice { source, id, tier: None }) {
            Some(choice) => (choice.name(), self.model(choice)),
            None => (route.to_owned(), crate::catalog::SELF_HOSTED.unpriced(id)),
        };
        let estimated = model.estimated && usage != Usage::default();
        let (cost, cache_saving) = (model.price.of(usage), model.cache_saving(usage));
        Bill { model: name, usage, cost, cache_saving, estimated, ..Bill::default() }
    }

    fn first_choice<'a>(&'a self, wanted: Wanted<'a>) -> Result<Choice<'a>, Refusal> {
        self.choose(self.force_model.as_deref().or(wanted.model), wanted.tools)
    }

    fn choices<'a>(&'a self, wanted: Wanted<'a>) -> Result<Vec<Choice<'a>>, Refusal> {
        let named = wanted.model.into_iter().chain(wanted.fallback.iter().map(String::as_str));
        let mut heeded = named.filter(|_| self.force_model.is_none());
        if let Some((cause, remedy)) = heeded.find_map(|name| self.config.check.objection_to(name)) {
            return Err(Refusal::Unsupported(format!("{cause}: {remedy}")));
        }
        let first = self.first_choice(wanted)?;
        let fallback = if self.force_model.is_some() { &[] } else { wanted.fallback };
        let fallback = fallback.iter().map(|name| self.choose(Some(name), wanted.tools));
        let mut choices = vec![first];
        for choice in fallback.chain(self.understudy(first, wanted.tools).map(Ok)) {
            let choice = choice?;
            if !choices.iter().any(|other| other.id == choice.id && other.source.name == choice.source.name) {
                choices.push(choice);
            }
        }
        if let Some(planned) = wanted.planned {
            match choices.iter().position(|choice| choice.name() == planned) {
                Some(position) => drop(choices.drain(..position)),
                // It was planned on a machine where names mean something else.
                None => choices[0] = Choice { tier: first.tier, ..self.choose(Some(planned), wanted.tools)? },
            }
        }
        Ok(choices)
    }

    fn effort(&self, choice: Choice<'_>, model: &Model, named: Option<Effort>) -> Option<Effort> {
        let of_model = || self.model_configs(choice).filter_map(|config| config.effort).last();
        let of_tier = || self.config.tiers.get(TIERS[choice.tier?])?.effort;
        model.efforts.nearest(named.or(self.effort).or_else(of_model).or_else(of_tier).or(self.config.effort)?)
    }

    fn model(&self, choice: Choice<'_>) -> Model {
        let known = Model { searches: choice.source.searches, ..choice.source.model(choice.id) };
        self.model_configs(choice).fold(known, Model::configured)
    }

    /// The more particular comes last.
    fn model_configs(&self, choice: Choice<'_>) -> impl Iterator<Item = &ModelConfig> {
        let models = &self.config.models;
        // At a gateway an id can look like another provider's `provider/model`.
        let by_id = models.get(choice.id).filter(|_| !choice.id.contains('/'));
        by_id.into_iter().chain(if models.is_empty() { None } else { models.get(&choice.name()) })
    }

    fn line(&self, choice: Choice<'_>, provider: &Arc<dyn Provider>) -> Arc<Line> {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        let line = lines.entry(choice.name()).or_insert_with_key(|name| {
            let (id, model, provider) = (choice.id.to_owned(), self.model(choice), provider.clone());
            Arc::new(Line { name: name.clone(), id, model, provider, gate: Gate::new() })
        });
        line.clone()
    }

    fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }

    fn ready(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.is_ready())
    }
}
