//! One provider as it is on this machine: its offer, config and the environment, put together.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use fanfold_core::{Api, Pause, ProviderConfig, Refusal, TIERS};

use super::{
    Program, ProgramKind, RouterSetup,
    offer::{Access, CLAUDE_TIERS, GATEWAY_TOKEN, LOCAL_MODEL, OFFERS, OLLAMA, OPENROUTER, Offer, Service},
    program,
};
use crate::{
    Provider, anthropic,
    catalog::{self, EVERY_EFFORT, Efforts, Model, SELF_HOSTED, UP_TO_HIGH, Vendor},
    http::{Address, Credential, Setting, is_loopback},
    openai::{chat, responses},
};

/// What `fanfold doctor` says of a provider. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderStatus {
    pub name: String,
    /// Nothing is known to be missing. No server was contacted and no program was run to find that out.
    pub ready: bool,
    /// What was looked for, and whether it is there.
    pub found: String,
    /// Completes "To set it up, …".
    pub how_to_set_up: String,
}

pub struct Source {
    pub name: String,
    offer: Option<&'static Offer>,
    /// `None` if it is not set up.
    means: Option<Means>,
    /// Its address is malformed. That must stop the run, rather than send its work to the next provider.
    misaddressed: bool,
    hosting: Hosting,
    /// It is a vendor's own API, which has a web search. Other servers that speak the same format have none.
    pub searches: bool,
    /// Its program is only where agents could change it.
    pub passed_over: Option<PathBuf>,
    found: String,
    pub how_to_set_up: String,
}

#[derive(Clone)]
pub enum Means {
    Api(Arc<dyn Provider>),
    Program(Arc<Program>),
}

/// What to assume of a model that is not known.
#[derive(Clone, Copy, PartialEq)]
enum Hosting {
    Paid,
    /// A server on this machine, which may yet be a gateway to a vendor.
    Loopback,
    Agent,
    InProcess,
}

/// The built-in providers in order of preference, then those from config.
pub fn all(setup: &RouterSetup<'_>) -> Vec<Source> {
    let (providers, plain) = (&setup.config.providers, ProviderConfig::default());
    let built_in = OFFERS.iter().map(|offer| (offer.name, Some(offer), providers.get(offer.name).unwrap_or(&plain)));
    let added = providers.iter().filter(|(name, _)| OFFERS.iter().all(|offer| offer.name != *name));
    let added = added.map(|(name, config)| (name.as_str(), None, config));
    built_in.chain(added).map(|(name, offer, config)| Source::new(name, offer, config, setup)).collect()
}

impl Source {
    fn new(name: &str, offer: Option<&'static Offer>, config: &ProviderConfig, setup: &RouterSetup<'_>) -> Self {
        let how_to_set_up = offer.map_or("", |offer| offer.how_to_set_up).to_owned();
        let (name, found) = (name.to_owned(), String::new());
        let mut source = Self {
            name,
            offer,
            means: None,
            misaddressed: false,
            hosting: Hosting::Paid,
            searches: false,
            passed_over: None,
            found,
            how_to_set_up,
        };
        match (config.api, offer.map(|offer| offer.access)) {
            (Some(Api::Acp), _) => source.find_program(ProgramKind::Acp, "", config, setup),
            (api, Some(Access::Http(service))) => {
                source.searches = service.api != Api::Chat && api.is_none_or(|api| api == service.api);
                source.find_service(Service { api: api.unwrap_or(service.api), ..service }, config, setup);
            }
            (None, Some(Access::Program(kind, program))) => source.find_program(kind, program, config, setup),
            (None, Some(Access::InProcess)) => source.find_in_process(setup),
            (api, _) => {
                let api = api.unwrap_or(Api::Chat);
                source.offer = None;
                source.find_service(Service { api, base_url: "", base_url_variable: None, keys: &[] }, config, setup);
            }
        }
        source
    }

    fn find_service(&mut self, service: Service, config: &ProviderConfig, setup: &RouterSetup<'_>) {
        let variable = |name: &str| {
            let value = (setup.env)(name)?.trim().to_owned();
            (!value.is_empty()).then(|| Setting { name: name.to_owned(), value })
        };
        let in_config = || format!("base_url under [providers.{}]", self.name);
        let configured = config.base_url.clone().map(|value| Setting { name: in_config(), value });
        let chosen = configured.or_else(|| variable(service.base_url_variable?));
        let keys = config.api_key_env.as_deref().map_or_else(|| service.keys.to_vec(), |name| vec![name]);
        let is_shown = chosen.is_some() || keys.is_empty();
        let mut base_url = chosen.unwrap_or_else(|| Setting {
            name: service.base_url_variable.map_or_else(in_config, str::to_owned),
            value: service.base_url.to_owned(),
        });
        if self.name == OLLAMA {
            base_url.value = chat::ollama_base_url(&base_url.value);
        }
        if self.offer.is_none() {
            self.how_to_set_up = format!("give {}", base_url.name);
        }
        let key = keys.iter().find_map(|name| variable(name));
        let Some(url) = base_url.url() else {
            self.misaddressed = key.is_some() || keys.is_empty();
            self.found = format!("{} is not a URL", base_url.name);
            self.how_to_set_up =
                format!("correct {}, which must be a URL that begins with https:// or http://", base_url.name);
            return;
        };
        if let Some(name) = &config.api_key_env {
            self.how_to_set_up = format!("set {name}");
        }
        if self.offer.is_none() && is_loopback(&url) {
            self.hosting = Hosting::Loopback;
        }
        let origin = url.origin().ascii_serialization();
        self.found = match (&key, keys.last()) {
            (None, Some(name)) => return self.found = format!("{name} is not set"),
            (None, None) => format!("{origin}, with no key"),
            (Some(key), _) if is_shown => format!("{} is set, for {origin}", key.name),
            (Some(key), _) => format!("{} is set", key.name),
        };
        let credential = key.map(|key| match service.api {
            Api::Messages if key.name != GATEWAY_TOKEN => Credential { key, header: "x-api-key", scheme: "" },
            _ => Credential { key, header: "authorization", scheme: "Bearer " },
        });
        let address = Address { name: base_url.name, url, credential };
        self.means = Some(Means::Api(match service.api {
            Api::Messages => anthropic::provider(address),
            Api::Responses => responses::provider(address),
            Api::Chat | Api::Acp => chat::provider(&self.name, address),
        }));
    }

    fn find_program(&mut self, kind: ProgramKind, usual: &str, config: &ProviderConfig, setup: &RouterSetup<'_>) {
        let given = config.command.as_deref().and_then(<[String]>::split_first);
        let (name, arguments) = given.map_or((usual, &[][..]), |(name, arguments)| (name.as_str(), arguments));
        if kind == ProgramKind::Acp {
            (self.offer, self.hosting) = (None, Hosting::Agent);
        }
        if name != usual || self.offer.is_none() {
            self.how_to_set_up = format!("install `{name}`, or correct `command` under [providers.{}]", self.name);
        }
        let path = match program::find(name, &(setup.env)("PATH").unwrap_or_default(), &setup.writable) {
            Ok(path) => path,
            Err(None) => return self.found = format!("`{name}` was not found"),
            Err(Some(path)) => {
                self.found = format!("{} is not used, since agents could change it", path.display());
                self.how_to_set_up = format!(
                    "work in a folder that does not hold {}, which agents could change, or give that path as `command` \
                     under [providers.{}]",
                    path.display(),
                    self.name
                );
                return self.passed_over = Some(path);
            }
        };
        self.found = path.display().to_string();
        let command = [path.into_os_string()].into_iter().chain(arguments.iter().map(OsString::from)).collect();
        let pass_env = config.pass_env.iter().chain(&config.api_key_env).cloned().collect();
        self.means = Some(Means::Program(Arc::new(Program { kind, command, pass_env })));
    }

    fn find_in_process(&mut self, setup: &RouterSetup<'_>) {
        (self.hosting, self.means) = (Hosting::InProcess, local_provider(setup).map(Means::Api));
        self.found = if self.is_ready() { "part of this build" } else { "not part of this build" }.to_owned();
    }

    /// Whether the user has set it up, or has tried to.
    pub fn is_ready(&self) -> bool {
        self.means.is_some() || self.misaddressed
    }

    pub fn means(&self) -> Result<&Means, Refusal> {
        let Self { name, how_to_set_up, .. } = self;
        self.means.as_ref().ok_or_else(|| blocked(format!("the provider `{name}` is not set up: {how_to_set_up}")))
    }

    pub fn status(&self) -> ProviderStatus {
        let (name, found, how_to_set_up) = (self.name.clone(), self.found.clone(), self.how_to_set_up.clone());
        ProviderStatus { name, ready: self.means.is_some(), found, how_to_set_up }
    }

    pub fn is_built_in(&self) -> bool {
        self.offer.is_some()
    }

    /// Whether its models can call tools, other than to give a structured answer.
    pub fn has_tools(&self) -> bool {
        self.hosting != Hosting::InProcess
    }

    /// Whether it has a range of models for the tiers to name.
    pub fn is_tiered(&self) -> bool {
        self.has_tools() && self.tiers().is_some()
    }

    pub fn tiers(&self) -> Option<[&'static str; 4]> {
        self.offer?.tiers
    }

    /// The model for a tier. An ACP agent has its own default, whose id is empty.
    pub fn tier(&self, tier: usize) -> Option<&'static str> {
        self.tiers().map(|tiers| tiers[tier]).or((self.hosting == Hosting::Agent).then_some(""))
    }

    pub fn vendor(&self) -> Option<&'static Vendor> {
        self.offer?.vendor
    }

    /// What is known or assumed of a model here, before config has its say.
    pub fn model(&self, id: &str) -> Model {
        let alias = TIERS.iter().position(|tier| *tier == id).filter(|_| self.tiers() == Some(TIERS));
        let known = || catalog::find(alias.map_or(id, |tier| CLAUDE_TIERS[tier]));
        let taking = |efforts| Model { efforts: Efforts::of(efforts), ..SELF_HOSTED };
        match (self.hosting, self.name.as_str()) {
            (Hosting::InProcess, _) => {
                Model { context_tokens: LOCAL_MODEL.1.into(), output_tokens: Some(LOCAL_MODEL.1), ..SELF_HOSTED }
            }
            (_, OLLAMA) => SELF_HOSTED,
            (Hosting::Loopback, _) => known().unwrap_or(SELF_HOSTED),
            (Hosting::Agent, _) => known().unwrap_or_else(|| taking(EVERY_EFFORT).unpriced(id)),
            // It ignores an effort that a model does not take.
            (_, OPENROUTER) if id.ends_with(":free") => taking(UP_TO_HIGH),
            (_, OPENROUTER) => known().unwrap_or_else(|| taking(UP_TO_HIGH).unpriced(id)),
            (Hosting::Paid, _) => {
                known().or_else(|| Some(self.vendor()?.unlisted(id))).unwrap_or_else(|| SELF_HOSTED.unpriced(id))
            }
        }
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

pub fn blocked(message: String) -> Refusal {
    Refusal::Blocked(Pause::Provider { message })
}
