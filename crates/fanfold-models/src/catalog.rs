//! Providers and their models, as data.

use fanfold_core::Effort::{self, High, Low, Max, Medium, Xhigh};

use crate::price::{Price, Rates};

/// The names by which a script asks for a class of model, on whatever provider is set up.
pub const TIERS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];
/// For a call that names no model, in a run that names none.
pub const DEFAULT_MODEL: &str = TIERS[DEFAULT_TIER];
pub const DEFAULT_TIER: usize = 1;
const OPUS: usize = 2;
const FABLE: usize = 3;

/// What one provider offers.
pub struct Offer {
    pub name: &'static str,
    /// A model's id that begins with this needs no `provider/` before it.
    pub id_prefix: Option<&'static str>,
    /// The model for each of [`TIERS`].
    pub tiers: [&'static str; 4],
    pub models: &'static [(&'static str, Model)],
    /// What is assumed of a model that is not listed.
    pub unlisted: Model,
    /// Whether its models can call tools, other than to give a structured answer.
    pub tools: bool,
    /// Completes "To set up a provider, …".
    pub how_to_set_up: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub listed_price: Option<Price>,
    pub context_tokens: u64,
    pub output_tokens: u32,
    /// In rising order.
    pub efforts: &'static [Effort],
    /// It decides for itself how much to think.
    pub adaptive_thinking: bool,
}

const EVERY_EFFORT: &[Effort] = &[Low, Medium, High, Xhigh, Max];

const fn claude(input: f64, output: f64, cache_read: f64) -> Model {
    Model {
        listed_price: Some(Price::flat(input, output, cache_read)),
        context_tokens: 1_000_000,
        output_tokens: 128_000,
        efforts: EVERY_EFFORT,
        adaptive_thinking: true,
    }
}

const fn claude_4_6(input: f64, output: f64, cache_read: f64) -> Model {
    Model { efforts: &[Low, Medium, High, Max], ..claude(input, output, cache_read) }
}

const fn claude_4_5(input: f64, output: f64, cache_read: f64, efforts: &'static [Effort]) -> Model {
    let model = claude(input, output, cache_read);
    Model { context_tokens: 200_000, output_tokens: 64_000, efforts, adaptive_thinking: false, ..model }
}

const HAIKU_5_5: Price =
    Price { long_prompt: Some((100_000, Rates::per_million(0.5, 2.5, 0.05))), ..Price::flat(0.1, 0.5, 0.01) };

pub const ANTHROPIC: Offer = Offer {
    name: "anthropic",
    id_prefix: Some("claude-"),
    tiers: ["claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2"],
    models: &[
        ("claude-fable-5-2", claude(8.0, 40.0, 0.2)),
        ("claude-fable-5-1", claude(10.0, 50.0, 0.25)),
        ("claude-fable-5", claude(10.0, 50.0, 1.0)),
        // Cache reads of the 5.6 models are put at a tenth of input, the most that any model charges.
        ("claude-opus-5-6", claude(4.0, 20.0, 0.4)),
        ("claude-opus-5-5", claude(4.0, 20.0, 0.2)),
        ("claude-opus-5", claude(5.0, 25.0, 0.5)),
        ("claude-opus-4-8", claude(5.0, 25.0, 0.5)),
        ("claude-opus-4-7", claude(5.0, 25.0, 0.5)),
        ("claude-opus-4-6", claude_4_6(5.0, 25.0, 0.5)),
        ("claude-opus-4-5", claude_4_5(5.0, 25.0, 0.5, &[Low, Medium, High])),
        ("claude-sonnet-5-6", claude(2.0, 10.0, 0.2)),
        ("claude-sonnet-5-5", claude(2.0, 10.0, 0.1)),
        ("claude-sonnet-5", claude(2.0, 10.0, 0.2)),
        ("claude-sonnet-4-6", claude_4_6(3.0, 15.0, 0.3)),
        ("claude-sonnet-4-5", claude_4_5(3.0, 15.0, 0.3, &[])),
        ("claude-haiku-5-5", Model { listed_price: Some(HAIKU_5_5), ..claude(0.0, 0.0, 0.0) }),
        ("claude-haiku-4-5", claude_4_5(1.0, 5.0, 0.1, &[])),
    ],
    // Likeliest to be newer than this table.
    unlisted: Model { listed_price: None, ..claude(0.0, 0.0, 0.0) },
    tools: true,
    how_to_set_up: "set ANTHROPIC_API_KEY (or, for a gateway, ANTHROPIC_BASE_URL and ANTHROPIC_AUTH_TOKEN)",
};

#[cfg(feature = "local-model")]
const LOCAL_MODEL: (&str, u32) = (crate::local::DEFAULT_MODEL, crate::local::CONTEXT_TOKENS);
/// Without the feature the provider is never set up, and is known only so that naming it gets a helpful answer.
#[cfg(not(feature = "local-model"))]
const LOCAL_MODEL: (&str, u32) = ("", 0);

pub const LOCAL: Offer = Offer {
    name: "local",
    id_prefix: None,
    tiers: [LOCAL_MODEL.0; 4],
    models: &[],
    unlisted: Model {
        listed_price: Some(Price::FREE),
        context_tokens: LOCAL_MODEL.1 as u64,
        output_tokens: LOCAL_MODEL.1,
        efforts: &[],
        adaptive_thinking: false,
    },
    tools: false,
    how_to_set_up: "install fanfold with `--features local-model`, which needs no key and serves `tools: []` calls",
};

/// What a model with no known price counts at, so that a ceiling errs on the safe side.
const DEAREST: Price = {
    let (mut rates, mut index) = (Price::FREE.rates, 0);
    while index < ANTHROPIC.models.len() {
        if let Some(price) = ANTHROPIC.models[index].1.listed_price {
            rates = rates.dearest(price.rates);
        }
        index += 1;
    }
    Price { rates, long_prompt: None }
};

impl Offer {
    pub fn model(&self, id: &str) -> Model {
        let is_date = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
        let undated = id.rsplit_once('-').filter(|(_, last)| is_date(last)).map_or(id, |(name, _)| name);
        self.models.iter().find(|(name, _)| *name == undated).map_or(self.unlisted, |(_, model)| *model)
    }

    /// The model that stands in for `id` unasked. Many accounts have no access to `fable`.
    pub fn understudy(&self, id: &str) -> Option<&'static str> {
        (id == self.tiers[FABLE] && id != self.tiers[OPUS]).then_some(self.tiers[OPUS])
    }
}

impl Model {
    pub fn price(&self) -> Price {
        self.listed_price.unwrap_or(DEAREST)
    }

    /// The highest effort that the model has, up to `wanted`.
    pub fn effort(&self, wanted: Effort) -> Option<Effort> {
        self.efforts.iter().copied().rfind(|effort| *effort <= wanted)
    }
}
