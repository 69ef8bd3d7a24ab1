//! From TOML to a [`ConfigLayer`], with the line of whatever is wrong.

use std::{collections::BTreeMap, fmt, ops::Range, path::Path};

use fanfold_core::{
    Api, BUILT_IN_PROVIDERS, CheckConfig, Config, Effort, Level, Location, ModelConfig, ProviderConfig, ScriptError,
    TIERS, TierConfig,
};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};
use toml::Spanned;

use super::ConfigLayer;
use crate::names::suggestion;

/// A line with one of these may hold a secret that was put there by mistake, and errors end up in logs.
const SIGNS_OF_A_SECRET: [&str; 8] = ["key", "secret", "password", "auth", "token ", "token=", "@", "?"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    model: Option<Spanned<String>>,
    provider: Option<Spanned<String>>,
    effort: Option<Effort>,
    #[serde(default)]
    tiers: BTreeMap<Spanned<String>, Tier>,
    #[serde(default)]
    providers: BTreeMap<Spanned<String>, ProviderConfig>,
    #[serde(default)]
    models: BTreeMap<Spanned<String>, ModelConfig>,
    searxng_url: Option<Spanned<String>>,
    #[serde(default)]
    check: Check,
    worktree_setup: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Check {
    rules: BTreeMap<Spanned<String>, Level>,
    tiers: Option<Vec<Spanned<String>>>,
}

pub(super) fn read(path: &Path, shown_as: &str, text: &str) -> Result<ConfigLayer, ScriptError> {
    let place = |span: Range<usize>| hide_secret(fanfold_script::locate(shown_as, text, span.start));
    let fault = |span, message: String| ScriptError { location: Some(place(span)), ..ScriptError::new(message) };
    let file: File = toml::from_str(text).map_err(|error| {
        let hint = match error.message() {
            message if message.contains("`api_key`") => "put the key in a variable, and name that with api_key_env",
            _ => "mend the line; `fanfold doctor` shows what the config then means",
        };
        fault(error.span().unwrap_or_default(), error.message().to_owned()).with_hint(hint)
    })?;

    let tiers =
        file.tiers.keys().chain(file.check.tiers.iter().flatten()).map(|name| (name, check_tier(name.get_ref())));
    let providers = file.providers.iter().map(|(name, provider)| (name, check_provider(name.get_ref(), provider)));
    let models = file.models.iter().map(|(name, model)| (name, check_model(model)));
    let search = file.searxng_url.iter().map(|url| (url, check_url("searxng_url", url.get_ref())));
    for (name, verdict) in tiers.chain(providers).chain(models).chain(search) {
        verdict.map_err(|message| fault(name.span(), message))?;
    }

    let located = |name: &Spanned<String>| (name.get_ref().clone(), place(name.span()));
    let of_tiers = file.tiers.iter().filter_map(|(name, tier)| Some((tier.0.model.clone()?, place(name.span()))));
    Ok(ConfigLayer {
        path: path.to_owned(),
        models: file.model.iter().map(located).chain(of_tiers).collect(),
        described: file.models.keys().map(located).collect(),
        rules: file.check.rules.keys().map(located).collect(),
        provider: file.provider.as_ref().map(located),
        config: Config {
            model: file.model.map(Spanned::into_inner),
            provider: file.provider.map(Spanned::into_inner),
            effort: file.effort,
            tiers: file.tiers.into_iter().map(|(name, tier)| (name.into_inner(), tier.0)).collect(),
            providers: without_spans(file.providers),
            models: without_spans(file.models),
            searxng_url: file.searxng_url.map(Spanned::into_inner),
            check: CheckConfig {
                rules: without_spans(file.check.rules),
                tiers: file.check.tiers.map(|tiers| tiers.into_iter().map(Spanned::into_inner).collect()),
            },
            worktree_setup: file.worktree_setup,
        },
    })
}

fn without_spans<T>(table: BTreeMap<Spanned<String>, T>) -> BTreeMap<String, T> {
    table.into_iter().map(|(name, value)| (name.into_inner(), value)).collect()
}

fn hide_secret(mut location: Box<Location>) -> Box<Location> {
    let line = location.snippet.to_lowercase();
    if SIGNS_OF_A_SECRET.iter().any(|sign| line.contains(sign)) {
        let key = location.snippet.split_once('=').filter(|_| !line.starts_with('…')).map_or("", |(key, _)| key);
        location.snippet_offset = location.snippet_offset.min(key.chars().count() as u32 + 2);
        location.snippet = format!("{key}= …");
    }
    location
}

fn check_tier(name: &str) -> Result<(), String> {
    let unknown =
        || format!("there is no tier `{name}`; {}the tiers are {}", suggestion(name, &TIERS), TIERS.join(", "));
    TIERS.contains(&name).then_some(()).ok_or_else(unknown)
}

fn check_provider(name: &str, provider: &ProviderConfig) -> Result<(), String> {
    let ProviderConfig { api, base_url, api_key_env, command, pass_env } = provider;
    let is_variable = |name: &String| {
        !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    };
    let problem = match api {
        _ if name.is_empty() || name.contains('/') || TIERS.contains(&name) => {
            "needs a name with no `/` that is not a tier's"
        }
        _ if !api_key_env.iter().chain(pass_env).all(is_variable) => {
            "needs the names of variables in api_key_env and pass_env, not their values"
        }
        _ if command.as_ref().is_some_and(Vec::is_empty) => "has an empty command",
        Some(Api::Acp) if base_url.is_some() => "is a program, so it takes no base_url",
        Some(Api::Acp) if command.is_none() => r#"needs a command, such as ["my-agent", "--acp"]"#,
        Some(Api::Messages | Api::Responses | Api::Chat) if command.is_some() => {
            "is an HTTP API, so it takes no command"
        }
        _ if BUILT_IN_PROVIDERS.contains(&name) => "",
        None => r#"is not built in, so it needs api = "chat", "responses", "messages" or "acp""#,
        Some(Api::Messages | Api::Responses | Api::Chat) if base_url.is_none() => "needs a base_url",
        Some(_) => "",
    };
    if !problem.is_empty() {
        return Err(format!("the provider `{name}` {problem}"));
    }
    base_url.iter().try_for_each(|url| check_url(&format!("the base_url of `{name}`"), url))
}

fn check_url(what: &str, url: &str) -> Result<(), String> {
    let is_http =
        ["http://", "https://"].iter().any(|scheme| url.strip_prefix(scheme).is_some_and(|rest| !rest.is_empty()));
    is_http.then_some(()).ok_or_else(|| format!("{what} must begin with http:// or https://"))
}

fn check_model(model: &ModelConfig) -> Result<(), String> {
    let prices = [model.input_price, model.output_price, model.cache_read_price];
    Err(match prices {
        _ if prices.iter().flatten().any(|price| !(0.0..=1e6).contains(price)) => {
            "a price is dollars per million tokens, from 0 up"
        }
        [Some(_), None, _] | [None, Some(_), _] | [None, None, Some(_)] => "give input_price and output_price together",
        _ if model.context_tokens == Some(0) || model.output_tokens == Some(0) => {
            "a model's token limits must be above 0"
        }
        _ => return Ok(()),
    }
    .into())
}

/// A model's name, or a table. An untagged enum would say only that neither matched.
struct Tier(TierConfig);

impl<'de> Deserialize<'de> for Tier {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = TierConfig;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a model's name, or a table with model and effort")
            }

            fn visit_str<E>(self, model: &str) -> Result<TierConfig, E> {
                Ok(TierConfig { model: Some(model.to_owned()), effort: None })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<TierConfig, A::Error> {
                TierConfig::deserialize(MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(Visitor).map(Self)
    }
}
