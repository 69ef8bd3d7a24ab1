//! What is known of models, as data: prices, limits and efforts.

use fanfold_core::{
    Effort::{self, High, Low, Max, Medium, Xhigh},
    ModelConfig, Usage,
};

use crate::price::{Price, Rates};

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub price: Price,
    /// The price is not known, and is the dearest that it is likely to be.
    pub estimated: bool,
    /// The longest prompt.
    pub context_tokens: u64,
    /// The longest reply, if that is known.
    pub output_tokens: Option<u32>,
    pub efforts: Efforts,
    /// It decides for itself how much to think.
    pub thinks: bool,
    /// It is known to take OpenAI's cache breakpoints, which older models refuse.
    pub cache_marks: bool,
    /// Its provider searches the web for it.
    pub searches: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Efforts([bool; EVERY_EFFORT.len()]);

/// A maker of models.
pub struct Vendor {
    /// How its ids begin.
    pub prefix: &'static str,
    pub models: &'static [(&'static str, Model)],
    /// What is assumed of its models that are not listed, which are likeliest to be newer than the list.
    unlisted: Model,
}

pub const EVERY_EFFORT: &[Effort] = &[Low, Medium, High, Xhigh, Max];
pub const UP_TO_HIGH: &[Effort] = &[Low, Medium, High];
const UP_TO_XHIGH: &[Effort] = &[Low, Medium, High, Xhigh];

/// A model of which nothing is known, on the user's own hardware.
pub const SELF_HOSTED: Model = Model {
    price: Price::FREE,
    estimated: false,
    context_tokens: 128_000,
    output_tokens: None,
    efforts: Efforts::of(&[]),
    thinks: false,
    cache_marks: false,
    searches: false,
};

const fn model(price: Price, context_tokens: u64, output_tokens: u32, efforts: &[Effort]) -> Model {
    let (output_tokens, efforts) = (Some(output_tokens), Efforts::of(efforts));
    Model { price, context_tokens, output_tokens, efforts, thinks: true, ..SELF_HOSTED }
}

const fn claude(input: f64, output: f64, cache_read: f64) -> Model {
    model(Price::flat(input, output, cache_read), 1_000_000, 128_000, EVERY_EFFORT)
}

const fn claude_4_6(input: f64, output: f64, cache_read: f64) -> Model {
    Model { efforts: Efforts::of(&[Low, Medium, High, Max]), ..claude(input, output, cache_read) }
}

const fn claude_4_5(input: f64, output: f64, cache_read: f64, efforts: &[Effort]) -> Model {
    Model { thinks: false, ..model(Price::flat(input, output, cache_read), 200_000, 64_000, efforts) }
}

/// A prompt longer than `threshold` costs twice as much, and its reply half as much again.
const fn stepped(threshold: u64, input: f64, output: f64, cache_read: f64) -> Price {
    let long = Rates::per_million(input * 2.0, output * 1.5, cache_read * 2.0);
    Price { long_prompt: Some((threshold, long)), ..Price::flat(input, output, cache_read) }
}

const fn gpt(input: f64, output: f64, cache_read: f64, efforts: &[Effort]) -> Model {
    Model { cache_marks: true, ..gpt_5_4(input, output, cache_read, efforts) }
}

const fn gpt_5_4(input: f64, output: f64, cache_read: f64, efforts: &[Effort]) -> Model {
    model(stepped(272_000, input, output, cache_read), 922_000, 128_000, efforts)
}

const fn gpt_5(input: f64, output: f64, cache_read: f64, efforts: &[Effort]) -> Model {
    model(Price::flat(input, output, cache_read), 272_000, 128_000, efforts)
}

const fn gpt_4(input: f64, output: f64, cache_read: f64, context_tokens: u64, output_tokens: u32) -> Model {
    Model { thinks: false, ..model(Price::flat(input, output, cache_read), context_tokens, output_tokens, &[]) }
}

const fn gemini(input: f64, output: f64, cache_read: f64) -> Model {
    model(Price::flat(input, output, cache_read), 1_048_576, 65_536, UP_TO_HIGH)
}

const HAIKU_5_5: Price =
    Price { long_prompt: Some((100_000, Rates::per_million(0.5, 2.5, 0.05))), ..Price::flat(0.1, 0.5, 0.01) };

pub const ANTHROPIC: Vendor = Vendor {
    prefix: "claude-",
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
        ("claude-opus-4-5", claude_4_5(5.0, 25.0, 0.5, UP_TO_HIGH)),
        ("claude-sonnet-5-6", claude(2.0, 10.0, 0.2)),
        ("claude-sonnet-5-5", claude(2.0, 10.0, 0.1)),
        ("claude-sonnet-5", claude(2.0, 10.0, 0.2)),
        ("claude-sonnet-4-6", claude_4_6(3.0, 15.0, 0.3)),
        ("claude-sonnet-4-5", claude_4_5(3.0, 15.0, 0.3, &[])),
        ("claude-haiku-5-5", Model { price: HAIKU_5_5, ..claude(0.0, 0.0, 0.0) }),
        ("claude-haiku-4-5", claude_4_5(1.0, 5.0, 0.1, &[])),
    ],
    unlisted: claude(0.0, 0.0, 0.0),
};

pub const OPENAI: Vendor = Vendor {
    prefix: "gpt-",
    models: &[
        ("gpt-6.3-astra", gpt(8.0, 40.0, 0.4, EVERY_EFFORT)),
        ("gpt-6.2-astra", gpt(8.0, 40.0, 0.4, EVERY_EFFORT)),
        ("gpt-6-astra", gpt(10.0, 50.0, 1.0, EVERY_EFFORT)),
        ("gpt-6.2-sol", gpt(2.0, 10.0, 0.1, EVERY_EFFORT)),
        ("gpt-6.1-sol", gpt(2.0, 10.0, 0.1, EVERY_EFFORT)),
        ("gpt-6-sol", gpt(2.0, 10.0, 0.2, EVERY_EFFORT)),
        ("gpt-6.1-terra", gpt(1.0, 5.0, 0.05, EVERY_EFFORT)),
        ("gpt-6-luna", gpt(0.1, 0.5, 0.01, EVERY_EFFORT)),
        ("gpt-6-cyber", gpt(20.0, 100.0, 2.0, UP_TO_XHIGH)),
        ("gpt-5.6-sol", gpt(5.0, 30.0, 0.5, EVERY_EFFORT)),
        ("gpt-5.6-terra", gpt(2.0, 12.0, 0.2, EVERY_EFFORT)),
        ("gpt-5.6-luna", gpt(0.2, 1.2, 0.02, EVERY_EFFORT)),
        ("gpt-5.5", gpt_5_4(5.0, 30.0, 0.5, UP_TO_XHIGH)),
        ("gpt-5.5-pro", gpt_5_4(30.0, 180.0, 30.0, &[Medium, High, Xhigh])),
        ("gpt-5.4", gpt_5_4(2.5, 15.0, 0.25, UP_TO_XHIGH)),
        ("gpt-5.4-pro", gpt_5_4(30.0, 180.0, 30.0, &[Medium, High, Xhigh])),
        ("gpt-5.4-mini", gpt_5(0.75, 4.5, 0.075, UP_TO_XHIGH)),
        ("gpt-5.4-nano", gpt_5(0.2, 1.25, 0.02, UP_TO_XHIGH)),
        ("gpt-5.3-codex", gpt_5(1.75, 14.0, 0.175, UP_TO_XHIGH)),
        ("gpt-5.2", gpt_5(1.75, 14.0, 0.175, UP_TO_XHIGH)),
        ("gpt-5.1", gpt_5(1.25, 10.0, 0.125, UP_TO_HIGH)),
        ("gpt-5", gpt_5(1.25, 10.0, 0.125, UP_TO_HIGH)),
        ("gpt-5-mini", gpt_5(0.25, 2.0, 0.025, UP_TO_HIGH)),
        ("gpt-5-nano", gpt_5(0.05, 0.4, 0.005, UP_TO_HIGH)),
        ("gpt-4.1", gpt_4(2.0, 8.0, 0.5, 1_047_576, 32_768)),
        ("gpt-4.1-mini", gpt_4(0.4, 1.6, 0.1, 1_047_576, 32_768)),
        ("gpt-4o", gpt_4(2.5, 10.0, 1.25, 128_000, 16_384)),
        ("gpt-4o-mini", gpt_4(0.15, 0.6, 0.075, 128_000, 16_384)),
    ],
    unlisted: gpt_5_4(0.0, 0.0, 0.0, EVERY_EFFORT),
};

pub const GOOGLE: Vendor = Vendor {
    prefix: "gemini-",
    models: &[
        ("gemini-4-carbon", gemini(4.0, 20.0, 0.2)),
        ("gemini-4-neon", gemini(3.0, 15.0, 0.15)),
        ("gemini-4-hydrogen", gemini(1.5, 7.5, 0.075)),
        ("gemini-3.8-flash", gemini(1.5, 7.5, 0.15)),
        ("gemini-3.5-flash", gemini(1.5, 9.0, 0.15)),
        ("gemini-3.5-flash-lite", gemini(0.3, 2.5, 0.03)),
        ("gemini-3.1-pro-preview", Model { price: stepped(200_000, 2.0, 12.0, 0.2), ..gemini(0.0, 0.0, 0.0) }),
        ("gemini-3.1-flash-lite", gemini(0.25, 1.5, 0.025)),
    ],
    unlisted: gemini(0.0, 0.0, 0.0),
};

pub const VENDORS: [&Vendor; 3] = [&ANTHROPIC, &OPENAI, &GOOGLE];

/// A vendor's model, by its id there or at a gateway, as in `anthropic/claude-opus-5.5`.
pub fn find(id: &str) -> Option<Model> {
    let vendor = VENDORS.into_iter().find(|vendor| vendor.made(id))?;
    let id = bare(id).trim_end_matches("[1m]");
    let is_named = |name: &str| {
        let undotted = |byte| if byte == b'.' { b'-' } else { byte };
        id.split_at_checked(name.len()).is_some_and(|(start, rest)| {
            start.bytes().map(undotted).eq(name.bytes().map(undotted)) && (rest.is_empty() || is_date_suffix(rest))
        })
    };
    let listed = vendor.models.iter().find(|(name, _)| is_named(name));
    Some(listed.map_or_else(|| vendor.unlisted(id), |(_, model)| *model))
}

impl Model {
    /// How many dollars more these tokens would cost with no cache. A price that is a guess claims no saving.
    pub fn cache_saving(&self, usage: Usage) -> f64 {
        let uncached =
            Usage { input_tokens: usage.prompt_tokens(), output_tokens: usage.output_tokens, ..Usage::default() };
        let (without, with) = (self.price.of(uncached), self.price.of(usage));
        if self.estimated { 0.0 } else { (without.nanos() as f64 - with.nanos() as f64) / 1e9 }
    }
}

fn bare(id: &str) -> &str {
    id.rsplit_once('/').map_or(id, |(_, id)| id)
}

/// As in `-20251001` and `-2026-04-23`.
fn is_date_suffix(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    text.starts_with('-') && digits == 8 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
}

impl Vendor {
    /// OpenAI's open weights do not count, since they are served and priced by others.
    pub fn made(&self, id: &str) -> bool {
        bare(id).starts_with(self.prefix) && !bare(id).starts_with("gpt-oss")
    }

    pub fn unlisted(&self, id: &str) -> Model {
        self.unlisted.unpriced(id)
    }
}

impl Model {
    /// Counts it at the dearest known price, so that a ceiling errs on the safe side. OpenAI's special editions cost
    /// several times what any other model does, so they are compared only with each other.
    pub fn unpriced(self, id: &str) -> Self {
        let is_special = |id: &str| id.contains("gpt-") && (id.contains("-pro") || id.contains("-cyber"));
        let listed = VENDORS.into_iter().flat_map(|vendor| vendor.models);
        let alike = listed.filter(|(name, _)| is_special(name) == is_special(id)).map(|(_, model)| model.price);
        Self { price: alike.max_by_key(Price::rank).unwrap_or(self.price), estimated: true, ..self }
    }

    pub fn configured(mut self, config: &ModelConfig) -> Self {
        if let (Some(input), Some(output)) = (config.input_price, config.output_price) {
            self.price = Price::flat(input, output, config.cache_read_price.unwrap_or(input));
            self.estimated = false;
        }
        if let Some(context) = config.context_tokens {
            self.context_tokens = context;
            // Some servers refuse a request whose prompt and longest reply could not both fit.
            self.output_tokens = self.output_tokens.or(u32::try_from(context / 5).ok());
        }
        self.output_tokens = config.output_tokens.or(self.output_tokens);
        self.efforts = config.efforts.as_deref().map_or(self.efforts, Efforts::of);
        self
    }
}

impl Efforts {
    pub const fn of(mut efforts: &[Effort]) -> Self {
        let mut has = [false; EVERY_EFFORT.len()];
        while let [effort, rest @ ..] = efforts {
            has[*effort as usize] = true;
            efforts = rest;
        }
        Self(has)
    }

    /// The highest that is no more than `wanted`, or else the lowest.
    pub fn nearest(self, wanted: Effort) -> Option<Effort> {
        let mut efforts = EVERY_EFFORT.iter().copied().filter(|effort| self.0[*effort as usize]);
        efforts.clone().rfind(|effort| *effort <= wanted).or_else(|| efforts.next())
    }
}
